"""The study as seen by algorithms: NumPy arrays of unit coordinates and losses to minimise."""

from tunekit.history.curves import Cohort
from tunekit.history.history import History, TrialView
from tunekit.history.index import TrialIndex
from tunekit.history.ranking import EliteSet, TrainingSubset, rank_rows
from tunekit.history.results import Results, Status
from tunekit.history.scale import Array, Indices, Mask, Scale
from tunekit.history.search_space import EncodedSpace
from tunekit.history.sources import Source

__all__ = [
    "Array",
    "Cohort",
    "EliteSet",
    "EncodedSpace",
    "History",
    "Indices",
    "Mask",
    "Results",
    "Scale",
    "Source",
    "Status",
    "TrainingSubset",
    "TrialIndex",
    "TrialView",
    "rank_rows",
]

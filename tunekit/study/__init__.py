"""Studies, and the functions that create, load, copy and delete them."""

from tunekit.analysis.confirmation import Confirmation
from tunekit.analysis.forecast import Forecast
from tunekit.study.callbacks import MaxTrialsCallback
from tunekit.study.catalog import (
    StudySummary,
    copy_study,
    create_study,
    delete_study,
    get_all_study_names,
    get_all_study_summaries,
    load_study,
)
from tunekit.study.direction import StudyDirection
from tunekit.study.study import Study

__all__ = [
    "Confirmation",
    "Forecast",
    "MaxTrialsCallback",
    "Study",
    "StudyDirection",
    "StudySummary",
    "copy_study",
    "create_study",
    "delete_study",
    "get_all_study_names",
    "get_all_study_summaries",
    "load_study",
]

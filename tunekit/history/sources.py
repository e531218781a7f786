"""Fixed-size summaries of the source studies used for transfer learning."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Source(NamedTuple):
    name: str
    study_id: int
    #: The parameters of a subset of the study's trials, best first.
    params: Sequence[Mapping[str, Any]]
    #: For each of `params`, the fraction of better trials. Independent of scale and direction.
    quantiles: Sequence[float]
    #: Distinguishes copies of a database, which share a `study_id`. 0 in format 0002.
    last_trial_uid: int = 0

    @property
    def param_names(self) -> set[str]:
        return {name for params in self.params for name in params}

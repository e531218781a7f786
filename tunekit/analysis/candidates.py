"""The results that `confirm` can repeat, grouped with their repeats."""

import math
from collections.abc import Container
from typing import NamedTuple

from tunekit.core.params import Space
from tunekit.core.records import Record
from tunekit.history import History, Status

#: The objective is noiseless if there are this many repeats and all reproduced their result. A
#: discrete-valued objective, such as accuracy, often does so by chance and needs more.
_N_EXACT, _N_EXACT_IF_DISCRETE = 4, 6
#: A candidate is excluded once both this number and this fraction of its repeats gave no result.
_MAX_FAILURES, _MAX_FAILED_FRACTION = 2, 1 / 3


class Candidate(NamedTuple):
    original: Record
    #: The finished repeats, including those that gave no result.
    repeats: list[Record]

    @property
    def runs(self) -> list[Record]:
        """The repeats with a finite, feasible result."""
        return [r for r in self.repeats if math.isfinite(r.value) and r.is_feasible]

    @property
    def is_excluded(self) -> bool:
        n_failed = len(self.repeats) - len(self.runs)
        is_unreliable = n_failed >= max(_MAX_FAILURES, _MAX_FAILED_FRACTION * len(self.repeats))
        return is_unreliable or any(map(is_rejected_repeat, self.repeats))

    @property
    def has_varied(self) -> bool:
        records = self.runs if self.original.is_corrected else [*self.runs, self.original]
        return not all(math.isclose(record.value, records[0].value) for record in records)


def is_rejected_repeat(repeat: Record) -> bool:
    """Return whether `require` rejected `repeat`, which format 0002 stored as a failed trial."""
    return repeat.error is not None and repeat.error.type == "RuleNotMet"


def list_candidates(history: History, excluded_uids: Container[int] = ()) -> list[Candidate]:
    """Return the feasible results that the current objective can repeat, best original first."""
    results, sign = history.results, history.signs[0]
    feasible = [results.records[row] for row in (results.statuses == Status.FEASIBLE).nonzero()[0]]
    originals = (r for r in feasible if not r.repeat_of and r.uid not in excluded_uids)
    by_uid = {record.uid: Candidate(record, []) for record in originals}
    outdated: set[Space] = set()
    for record in history.finished:
        if record.repeat_of and record.repeat_of.uid in by_uid:
            original, repeats = by_uid[record.repeat_of.uid]
            repeats.append(record)
            names, expected = record.params.keys(), original.params.keys()
            if record.values and (expected - names or names - expected - record.defaults.keys()):
                outdated.add(original.space)  # The original ran an older objective.
    current = [c for c in by_uid.values() if not (outdated and c.original.space in outdated)]
    eligible = (c for c in current if not (c.repeats and c.is_excluded))
    return sorted(eligible, key=lambda c: sign * c.original.value)


def has_shown_noise(candidates: list[Candidate]) -> bool:
    return any(candidate.has_varied for candidate in candidates if candidate.repeats)


def is_noiseless(candidates: list[Candidate]) -> bool:
    """Return whether enough repeats, including one of the best candidate, show no noise."""
    is_discrete = len({candidate.original.value for candidate in candidates}) < len(candidates)
    n_runs = sum(len(candidate.runs) for candidate in candidates)
    has_enough_runs = n_runs >= (_N_EXACT_IF_DISCRETE if is_discrete else _N_EXACT)
    return has_enough_runs and bool(candidates[0].runs) and not has_shown_noise(candidates)

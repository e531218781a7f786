"""Duplicate detection for `enqueue_trial(skip_if_exists=True)`, in amortised constant time."""

from collections.abc import Hashable, Mapping
from typing import Any

from tunekit.core.records import DISCARDED
from tunekit.history import TrialIndex


class KnownValues:
    """The parameter sets of enqueued and finished trials. It is stored in the history's cache."""

    def __init__(self) -> None:
        self._keys: set[Hashable] = set()
        self._n_records = self._n_finished = 0

    def has_params(self, params: Mapping[str, Any], index: TrialIndex) -> bool:
        new = (r for r in index.trials[self._n_records :] if r.state is not DISCARDED)
        self._keys.update(_make_key(record.queued) for record in new if record.queued is not None)
        self._keys.update(_make_key(record.params) for record in index.finished[self._n_finished :])
        self._n_records, self._n_finished = len(index.trials), len(index.finished)
        key = _make_key(params)
        return key in self._keys or any(_make_key(r.params) == key for r in index.unfinished)


def _make_key(value: Any) -> Hashable:
    """Return a hashable key that equates 1 with 1.0 and NaN with NaN, but not 1 with True."""
    if isinstance(value, Mapping):
        return frozenset((_make_key(name), _make_key(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return type(value), *map(_make_key, value)
    return (repr(value),) if isinstance(value, bool) or value != value else value

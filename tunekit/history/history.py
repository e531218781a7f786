"""The read-only views that samplers and pruners receive: the study, and the running trial."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from threading import RLock
from typing import Any, NamedTuple

from tunekit.core.curve import NO_REPORTS, Curve
from tunekit.core.params import Param, Space
from tunekit.core.records import NO_ENTRIES, Case, Record, Rejection
from tunekit.history.budget import CostTracker
from tunekit.history.columns import Columns
from tunekit.history.curves import Curves
from tunekit.history.index import TrialIndex
from tunekit.history.results import Results
from tunekit.history.sources import Source
from tunekit.utils.values import get_identity_key


class Cache:
    """Working state of samplers and pruners. It is discarded when the index is rebuilt."""

    def __init__(self) -> None:
        self.lock = RLock()
        self._columns: Columns | None = None
        self._by_columns: dict[Hashable, Any] = {}
        self._column_independent: dict[Hashable, Any] = {}

    def get_entries(self, columns: Columns | None) -> dict[Hashable, Any]:
        """Return the entries for `columns`, or the column-independent entries if it is None."""
        if columns is None:
            return self._column_independent
        if columns is not self._columns and columns != self._columns:
            self._by_columns = {}
        self._columns = columns
        return self._by_columns


class History:
    """A read-only view of a study, fully determined by the stored records and the seed.

    Samplers and pruners receive one, and `Study.history` returns one.

    Args:
        index: The study's records.
        seed: The sampler's seed if it has one, and otherwise the study's.
        sources: The source studies for transfer learning.
        cache: The store for the entries of `cached`.
        asking: The number and parameters of the trial being sampled.
        priors: The built-in priors that the sampler uses, by name.
    """

    __slots__ = ("_asking", "_cache", "_columns", "_index", "_results", "priors", "seed", "sources")

    def __init__(
        self,
        index: TrialIndex,
        seed: int,
        sources: Sequence[Source],
        cache: Cache,
        asking: tuple[int, Space] | None = None,
        priors: Mapping[str, Any] = NO_ENTRIES,
    ) -> None:
        self.seed, self.sources, self.priors = seed, sources, priors
        self._index, self._cache, self._asking = index, cache, asking
        self._columns: Columns | None = None
        self._results: Results | None = None

    @property
    def signs(self) -> Sequence[float]:
        """For each objective, 1 if it is minimised and -1 if it is maximised."""
        return self._index.signs

    @property
    def records(self) -> Sequence[Record]:
        """All trials, ordered by number."""
        return self._index.trials

    @property
    def finished(self) -> Sequence[Record]:
        """The finished trials in finish order, excluding `abandoned`."""
        return self._index.finished

    @property
    def running(self) -> Sequence[Record]:
        """The running trials, ordered by number."""
        return [record for _, record in sorted(self._index.running.items())]

    @property
    def abandoned(self) -> Sequence[Record]:
        """The trials that failed from repeated worker deaths or retries, ordered by number."""
        return [record for _, record in sorted(self._index.abandoned.items())]

    @property
    def under_way(self) -> Iterable[Record]:
        """The started trials that can still get a result, in arbitrary order."""
        return self._index.unfinished

    @property
    def change_log(self) -> Sequence[int]:
        """The number of each trial as it changed. Use it only to update a `cached` entry."""
        return self._index.change_log

    @property
    def rejections(self) -> Sequence[Rejection]:
        """The draws that `Trial.require` rejected in finished trials, in finish order."""
        return self._index.rejections

    @property
    def unsettled_rejections(self) -> Sequence[Rejection]:
        """The rejected draws of unfinished trials, in arbitrary order."""
        records = *self._index.unfinished, *self._index.vacant.values()
        return [rejection for record in records for rejection in record.rejections]

    @property
    def n_complete(self) -> int:
        """The number of `COMPLETE` trials."""
        return self._index.n_complete

    @property
    def has_set_costs(self) -> bool:
        """Whether a finished trial called `set_cost`."""
        return self._index.costs.has_declared_costs

    @property
    def costs(self) -> CostTracker:
        """The tracker that computes trial costs in the study's unit."""
        return self._index.costs

    @property
    def defaults(self) -> Mapping[str, Any]:
        """The latest `default` of each parameter that has one."""
        return self._index.defaults

    @property
    def has_prior_knowledge(self) -> bool:
        """Whether the study has defaults, source studies or built-in priors."""
        return bool(self.sources or self.priors or self.defaults)

    @property
    def knowledge_key(self) -> Hashable:
        """A key for `cached` that changes with the defaults and the built-in priors."""
        return get_identity_key(self.defaults), *sorted(self.priors)

    @property
    def front(self) -> Sequence[int]:
        """The indexes in `finished` of the feasible, non-dominated results."""
        return self._index.front

    @property
    def curves(self) -> Curves:
        """The finished trials' reports, by step."""
        return self._index.curves

    @property
    def columns(self) -> Columns:
        """The column layout, which converts records to unit coordinates."""
        if self._columns is None:
            with self._cache.lock:
                self._columns = self._index.get_columns(self._asking)
        return self._columns

    @property
    def params(self) -> Sequence[Param]:
        """The parameter of each column."""
        return self.columns.params

    @property
    def results(self) -> Results:
        """The finished trials as arrays."""
        if self._results is None:
            with self._cache.lock:
                results = self.cached(Results, lambda _: Results(len(self.params), self.signs))
                results.update(self._index.finished, self.columns, self.curves)
                self._results = results
        return self._results

    def get_unused_record(self) -> Record:
        """Return the record for a new trial.

        Returns:
            An empty record with the lowest unused trial number.
        """
        return self._index.get_unused_record()

    def cached[T](self, key: Hashable, build: Callable[[History], T], by_columns: bool = True) -> T:
        """Return the cached entry for `key`, building it if necessary.

        Use this only as an optimisation. The entry must be a function of the history alone, or a
        resumed study would differ from an uninterrupted one. The cache is cleared when a finished
        trial changes.

        Args:
            key: The cache key. Use the sampler itself if the entry depends on its settings.
            build: Builds the entry from this history on a cache miss.
            by_columns: Whether to invalidate the entry when the columns change.

        Returns:
            The entry.
        """
        entries = self._cache.get_entries(self.columns if by_columns else None)
        if key not in entries:
            entries[key] = build(self)
        entry: T = entries[key]
        return entry


class TrialView(NamedTuple):
    """A read-only view of the running trial, for samplers and pruners."""

    number: int
    #: The codes of the parameters suggested so far, in suggestion order.
    codes: Mapping[Param, float]
    #: Excludes NaNs unless the latest report is NaN. Multiply by `get_report_sign` for losses.
    reports: Curve = NO_REPORTS
    #: The last step at which the pruner decided not to prune.
    cleared_step: int = -1
    #: Whether any of the trial's values come from `enqueue_trial`.
    is_queued: bool = False
    #: Whether the run has a `total_cost`.
    is_budgeted: bool = False
    #: The last step at which the pruner decided to prune, if the objective continued anyway.
    stopped_step: int = -1
    #: The most recent draws that `require` rejected, and the total count.
    rejections: Sequence[Rejection] = ()
    n_rejections: int = 0
    #: The number of suggested parameters omitted from `codes` because they cannot affect this draw.
    n_left_out: int = 0
    #: 1 if a framework declared that lower reports are better, -1 if higher, and otherwise 0.
    report_sign: int = 0
    #: The values from `report_case`. `reports` then has the mean after each number of cases.
    case_values: Mapping[Case, float] = NO_ENTRIES
    #: The fraction of `high` that `suggest_fidelity` gives this trial.
    fidelity: float = 1.0

    def get_report_sign(self, history: History) -> float:
        """Return the factor that converts a report to a loss.

        Args:
            history: The study's history.

        Returns:
            The sign declared by a framework callback, or else the first objective's sign.
        """
        return self.report_sign or history.signs[0]

    @property
    def n_settled(self) -> int:
        """The number of parameters suggested so far."""
        return len(self.codes) + self.n_left_out

    @property
    def settled(self) -> dict[Param, float]:
        """The unit coordinates of the parameters suggested so far."""
        return {p: p.distribution.to_unit(p.distribution.decode(c)) for p, c in self.codes.items()}

    @property
    def step(self) -> int:
        """The highest reported step. Pruners are called only after the first report."""
        return self.reports.steps[-1]

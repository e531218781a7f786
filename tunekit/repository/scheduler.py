"""Chooses the next trial, and calls the sampler and the pruner."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

from tunekit.core import transitions
from tunekit.core.params import Param, Space, is_discrete, require_param_count
from tunekit.core.records import NO_ENTRIES, RUNNING, Lease, Record
from tunekit.exceptions import SearchExhausted
from tunekit.history import History, Source, TrialIndex, TrialView
from tunekit.history.history import Cache
from tunekit.models.priors.libraries import select_built_in_priors
from tunekit.pruners import BasePruner
from tunekit.repository.collisions import CollisionCheck
from tunekit.repository.proposer import Proposer, require_shared_params
from tunekit.repository.repository import StudyRepository
from tunekit.samplers import BaseSampler, RandomSampler
from tunekit.samplers.fidelity import is_tried_at_low_fidelity

_N_RECENT_REJECTIONS = 50
#: A sampler whose last proposal took longer runs without the study lock, at the cost of a commit.
_MAX_LOCKED_SECONDS = 0.003


class TrialSelector(Protocol):
    """Selects trials instead of the queue and the sampler. `Study.confirm` uses one."""

    def select_trial(self, history: History) -> Record:
        """Return the waiting or new record to start, or raise `SearchExhausted`."""

    def exclude_candidate(self, repeat: Record, reason: str) -> None:
        """Record that the objective could not run the selected trial `repeat`."""


class Scheduler:
    """Starts trials and calls the algorithms. Thread-safe: calls hold the replica's lock."""

    def __init__(
        self,
        repository: StudyRepository,
        seed: int,
        sources: Sequence[Source],
        sampler: BaseSampler,
        pruner: BasePruner,
    ) -> None:
        self._repository, self._replica = repository, repository.replica
        self._study_seed, self._sources = seed, sources
        self.sampler, self.pruner = sampler, pruner

    @property
    def sampler(self) -> BaseSampler:
        return self._proposer.sampler

    @sampler.setter
    def sampler(self, sampler: BaseSampler) -> None:
        seed = self._study_seed if sampler.seed is None else int(sampler.seed)
        self._proposer = Proposer(sampler, seed)
        self._proposal_seconds = math.inf

    def __reduce__(self) -> tuple[Any, ...]:
        study = self._repository, self._study_seed, self._sources
        return Scheduler, (*study, self.sampler, self.pruner)

    def read_history(self) -> History:
        """Return an up-to-date snapshot of the study that later changes do not affect."""
        index = self._repository.read(TrialIndex.copy)
        return self._view_history(index, cache=Cache())

    def _view_history(
        self,
        index: TrialIndex,
        asking: tuple[int, Space] | None = None,
        new_priors: Mapping[str, Any] = NO_ENTRIES,
        cache: Cache | None = None,
    ) -> History:
        priors = {**new_priors, **index.priors} if self.sampler.use_priors else NO_ENTRIES
        if priors and index.curves.has_unequal_lengths:
            # A prior favours slow learners. In a hand-written range they cost more than they gain.
            priors = select_built_in_priors(priors)
        cache = cache or self._replica.cache
        return History(index, self._proposer.seed, self._sources, cache, asking, priors)

    def sample_params(
        self, new_priors: Mapping[str, Any], param: Param, trial: TrialView
    ) -> dict[Param, float]:
        """Return unit coordinates for `param`, and for any others that are drawn with it."""

        def draw_point(index: TrialIndex) -> dict[Param, float]:
            view = self._proposer.omit_unused_codes(param, trial, index)
            space = (*view.codes, param)
            # A rejected draw reveals the next parameters, even in a first trial.
            if view.rejections:
                names = {item.name for item in space}
                others = [item for item in view.rejections[-1].space if item.name not in names]
                space += tuple(other for other in others if not index.has_finished_with(other.name))
            asking = view.number, space
            if (
                view.n_left_out
                and len(index.running) > 1
                and not index.has_finished_with(param.name)
            ):
                # The other first trials have as many columns, and no result to learn from.
                priors = {**new_priors, **index.priors}
                history = self._view_history(TrialIndex(index.signs), asking, priors, Cache())
            else:
                history = self._view_history(index, asking, new_priors)
            require_param_count(max(len(history.params), view.n_settled + 1))
            return self._proposer.draw_point(param, view, history)

        return self._replica.read_cached(draw_point)

    def should_prune(self, trial: TrialView, is_latest_nan: bool) -> bool:
        predicate = self.pruner.should_prune_nan if is_latest_nan else self.pruner.should_prune
        return self._replica.read_cached(lambda index: predicate(trial, self._view_history(index)))

    def start_trials(
        self,
        count: int = 1,
        lease: Lease | None = None,
        can_start: Callable[[TrialIndex], bool] | None = None,
        prepare_record: Callable[[Record], Record] | None = None,
        is_budgeted: bool = False,
        selector: TrialSelector | None = None,
        is_remote: bool = False,
    ) -> Sequence[Record]:
        """Start up to `count` trials while `can_start` holds, applying `prepare_record` to each.

        `is_remote` says that another process will read the started trial from the storage.
        """
        is_reserved = False

        def build_records(index: TrialIndex) -> list[Record]:
            nonlocal is_reserved
            started: list[Record] = []
            while len(started) < count:
                if started:
                    self._replica.preview_record(started[-1])
                if can_start is not None and not can_start(index):
                    break
                history = self._view_history(index)
                try:
                    record = selector.select_trial(history) if selector else index.get_next_record()
                    record, needs_plan = self._start_record(
                        record, index, history, lease, is_budgeted
                    )
                    is_reserved = needs_plan and self._should_unlock(index, lease, is_remote)
                    if needs_plan and not is_reserved:
                        record = self._plan_trial(record, history)
                except SearchExhausted:
                    if not started:
                        raise
                    break
                started.append(prepare_record(record) if prepare_record else record)
            return started

        self.sampler.prepare()
        started = self._write_records(build_records)
        if is_reserved and started:
            return self._plan_without_lock(started[0], is_remote)
        return started

    def _write_records(self, build: Callable[[TrialIndex], list[Record]]) -> Sequence[Record]:
        return self._replica.write_records(partial(self._replica.read_cached, build))

    def _start_record(
        self,
        record: Record,
        index: TrialIndex,
        history: History,
        lease: Lease | None,
        is_budgeted: bool,
    ) -> tuple[Record, bool]:
        """Return the started `record`, and whether the sampler must plan its point."""
        if record.start_time is not None:
            return transitions.restart_trial(record, lease, time.time()), False
        sampler, is_repeat = self.sampler, record.repeat_of is not None
        assigned = {} if is_repeat else sampler.assign(record.queued or {}, history)
        is_sampled = not assigned and not record.queued and not is_repeat
        if self._sources:
            require_shared_params(history, self._sources)
        record = transitions.start_trial(
            record,
            lease,
            time.time(),
            n_finished_at_start=len(index.finished),
            is_budgeted=is_budgeted,
            is_baseline=is_sampled and not index.has_sampled and sampler.is_model_based,
            assigned=assigned,
            planned_fidelity=sampler.choose_fidelity(history, is_budgeted) if is_sampled else 1,
        )
        # Other workers need not see a random point, but planning it saves a second sampler call.
        is_planned = sampler.is_adaptive or type(sampler) is RandomSampler
        return record, is_sampled and is_planned and bool(history.params)

    def _should_unlock(self, index: TrialIndex, lease: Lease | None, is_remote: bool) -> bool:
        """Return whether to propose without the study lock, which other workers need."""
        if lease is None or self._proposal_seconds < _MAX_LOCKED_SECONDS:
            return False
        n_own = sum(record.lease == lease for record in index.running.values())
        # A trial in this process would lock the study for its result, then wait for the replica.
        return index.n_leased > n_own and (is_remote or not n_own)

    def _plan_trial(self, record: Record, history: History) -> Record:
        start, fidelity = time.perf_counter(), record.planned_fidelity
        view = TrialView(record.number, {}, is_budgeted=record.is_budgeted, fidelity=fidelity)
        plan = self._proposer.plan_point(view, history)
        if fidelity < 1 and is_tried_at_low_fidelity(plan, history):
            fidelity = 1  # In a small discrete space, a second cheap run would teach nothing.
        self._proposal_seconds = time.perf_counter() - start
        return record._replace(
            plan=plan, planned_fidelity=fidelity, n_finished_at_start=len(history.finished)
        )

    def _plan_without_lock(self, reserved: Record, is_remote: bool) -> Sequence[Record]:
        """Plan a started trial on the replica, and store it. After a collision, plan it again."""

        def plan_trial(index: TrialIndex) -> tuple[Record, CollisionCheck | None]:
            planned = self._plan_trial(reserved, history := self._view_history(index))
            must_store = self.sampler.avoids_running_trials(history, planned.is_budgeted)
            must_store |= is_remote or is_discrete(planned.plan)
            if must_store:
                return planned, CollisionCheck(planned, history, index.vacant.values())
            self._proposal_seconds = math.inf  # With no extra commit, always avoid the lock.
            return planned, None

        def build_records(check: CollisionCheck, index: TrialIndex) -> list[Record]:
            stored, history = self._repository.get_record(reserved.key), self._view_history(index)
            if stored.state is not RUNNING or stored.lease != reserved.lease:
                return []
            is_valid = stored.number == reserved.number and not check.has_collision(history)
            return [planned if is_valid else self._plan_trial(stored, history)]

        try:
            planned, check = self._replica.read_cached(plan_trial)
            return self._write_records(partial(build_records, check)) if check else [planned]
        except SearchExhausted:
            keys = [(reserved.key, reserved.lease)]
            self._repository.update_running(keys, transitions.vacate_trial)
            raise

    def assign_next_point(self, record: Record, on_assigned: Callable[[Record], None]) -> bool:
        """Reserve another grid point for a running trial whose last point was rejected.

        If none is left, vacate the trial and return False. `on_assigned` runs before the commit,
        so that an interrupt leaves the caller with either the old point or the new one.
        """

        def build_records(index: TrialIndex) -> list[Record]:
            stored = self._repository.get_record(record.key)
            if stored.state is not RUNNING or stored.lease != record.lease:
                return []
            current = record._replace(number=stored.number)
            # Other workers have read the older rejections, and storing all would be quadratic.
            recent = current._replace(rejections=record.rejections[-_N_RECENT_REJECTIONS:])
            self._replica.preview_record(vacant := transitions.vacate_trial(recent))
            try:
                assigned = self.sampler.assign(record.queued or {}, self._view_history(index))
            except SearchExhausted:
                return [vacant, transitions.vacate_trial(current)]
            on_assigned(current._replace(assigned=assigned))
            return [vacant, recent._replace(assigned=assigned)]

        written = self._write_records(build_records)
        return bool(written) and written[-1].state is RUNNING

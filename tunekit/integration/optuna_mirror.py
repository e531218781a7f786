"""An in-memory tunekit study that follows an Optuna study, with the same trial numbers."""

import time
from bisect import bisect_right
from dataclasses import dataclass
from itertools import islice
from typing import Any
from zlib import crc32

from tunekit.core import transitions
from tunekit.core.curve import Curve
from tunekit.core.params import Param, Space, intern_space
from tunekit.core.records import COMPLETE, RUNNING, WAITING, Record, TrialState
from tunekit.distributions import CategoricalDistribution
from tunekit.history import History
from tunekit.integration.optuna import convert_distribution
from tunekit.integration.scratch import create_scratch_study
from tunekit.samplers import BaseSampler
from tunekit.trial import Trial
from tunekit.trial.attempt import Attempt
from tunekit.trial.attempt_state import EventType
from tunekit.trial.reports import check_report
from tunekit.trial.resolver import ParamResolver
from tunekit.trial.trial import get_attempt


@dataclass(frozen=True)
class _FixedSelector:
    """Makes the scheduler start `record`, because Optuna assigns the trial numbers."""

    record: Record

    def select_trial(self, history: History) -> Record:
        return self.record

    def exclude_candidate(self, repeat: Record, reason: str) -> None:
        raise NotImplementedError("An Optuna study has no repeats.")


class StudyMirror:
    """Not thread-safe. It keeps no reference to the Optuna study, so each method takes it."""

    def __init__(self, source: Any, sampler: BaseSampler | None, seed: int | None) -> None:
        if seed is None:  # Differs between studies, but is equal in all workers of one study.
            start_times = [trial.datetime_start for trial in source.get_trials(deepcopy=False)[:1]]
            seed = crc32(ascii((source.study_name, start_times)).encode())
        directions = [direction.name.lower() for direction in source.directions]
        self._study = create_scratch_study(directions, sampler, seed)
        self._handle = self._study.handle
        #: The unfinished trials that this process samples or prunes, by number.
        self._local_trials: dict[int, Trial] = {}
        self._n_read = 0
        #: For each unfinished trial that has been read, the number of its mirrored parameters.
        self._param_counts: dict[int, int] = {}
        self._end_times: list[float] = []
        #: The latest Optuna distribution of each name, and its conversion.
        self._params: dict[str, tuple[Any, Param]] = {}
        self._known_spaces: set[Space] = set()

    def sample_value(self, source: Any, trial: Any, name: str, distribution: Any) -> Any:
        if (local := self._local_trials.get(trial.number)) is None:
            self._synchronize_trials(source)
            selector = _FixedSelector(Record(trial.number, WAITING, queued=_get_queued(trial)))
            (record,) = self._handle.scheduler.start_trials(selector=selector)
            local = self._add_local_trial(record)
        # Optuna does not call the sampler for enqueued values or for single-valued ranges.
        suggestions = get_attempt(local).state.suggestions
        for param, code in self._encode_params(trial, len(suggestions.suggested)).items():
            suggestions.presets[param.name] = param.distribution.decode(code)
            local.suggest(param)
        param = self._convert_param(name, distribution)
        return distribution.to_external_repr(param.distribution.encode(local.suggest(param)))

    def should_prune(self, source: Any, trial: Any) -> bool:
        self._synchronize_trials(source)
        if (local := self._local_trials.get(trial.number)) is None:
            local = self._add_local_trial(Record(trial.number, RUNNING, queued=_get_queued(trial)))
        attempt = get_attempt(local)
        state = attempt.state
        for param, code in self._encode_params(trial, len(state.suggestions.suggested)).items():
            attempt.apply_event((EventType.VALUE, param, code))
        n_reports = len(state.reports.curve.steps)
        for step, value in islice(trial.intermediate_values.items(), n_reports, None):
            attempt.apply_event((EventType.REPORT, *check_report(value, step, None)))
        return local.should_prune()

    def _add_local_trial(self, record: Record) -> Trial:
        trial = self._local_trials[record.number] = Trial(
            self._study, Attempt(self._handle, record)
        )
        return trial

    def _synchronize_trials(self, source: Any) -> None:
        """Mirror the trials that are new or were unfinished. Finished trials are immutable."""
        trials = source.get_trials(deepcopy=False)
        counts = self._param_counts | dict.fromkeys(range(self._n_read, len(trials)), 0)
        finished = [trials[number] for number in counts if trials[number].state.is_finished()]
        finished.sort(key=lambda trial: trial.datetime_complete)
        records = []
        for trial in finished:
            records.append(self._convert_finished(trial))
            del counts[trial.number]
        for number, count in counts.items():
            trial = trials[number]
            is_remote = trial.state.name == "RUNNING" and number not in self._local_trials
            if is_remote and len(trial.params) > count:
                records.append(self._convert_trial(trial))
                counts[number] = len(records[-1].space)
        if records:
            self._handle.repository.replica.write_records(lambda: records)
        self._param_counts, self._n_read = counts, len(trials)
        for trial in finished:
            self._local_trials.pop(trial.number, None)

    def _convert_finished(self, trial: Any) -> Record:
        record = self._convert_trial(trial)._replace(
            reports=Curve.from_dict(trial.intermediate_values), constraints=trial.constraints
        )
        state = TrialState[trial.state.name]
        # Optuna sets a pruned trial's value to its last intermediate value.
        outcome = transitions.Outcome(state, tuple(trial.values) if state is COMPLETE else None)
        self._end_times.append(trial.datetime_complete.timestamp())
        return transitions.finish_trial(record, outcome, self._end_times[-1])

    def _convert_trial(self, trial: Any) -> Record:
        """Return a running record with the parameters of `trial`."""
        codes = self._encode_params(trial)
        space = intern_space(tuple(codes))
        if local := self._local_trials.get(trial.number):
            record = get_attempt(local).to_record()
            return record._replace(space=space, codes=tuple(codes.values()))
        start_time = trial.datetime_start.timestamp() if trial.datetime_start else time.time()
        record = transitions.start_trial(
            Record(trial.number, WAITING, queued=_get_queued(trial)),
            None,
            start_time,
            n_finished_at_start=bisect_right(self._end_times, start_time),
            space=space,
            codes=tuple(codes.values()),
        )
        if space not in self._known_spaces:
            # Replay the suggestions, so that the study gets what it derives from parameter names.
            self._known_spaces.add(space)
            attempt = Attempt(self._handle, record)
            ParamResolver(attempt).suggest_unsaved(space)
            record = attempt.to_record()
        return record

    def _encode_params(self, trial: Any, start: int = 0) -> dict[Param, float]:
        """Return the codes of the parameters of `trial`, from index `start` on."""
        codes = {}
        for name, value in list(trial.params.items())[start:]:
            distribution = trial.distributions[name]
            param = self._convert_param(name, distribution)
            code = distribution.to_internal_repr(value)
            is_choice = isinstance(param.distribution, CategoricalDistribution)
            codes[param] = int(code) if is_choice else param.distribution.encode(code)
        return codes

    def _convert_param(self, name: str, distribution: Any) -> Param:
        if name not in self._params or self._params[name][0] != distribution:
            try:
                converted = convert_distribution(distribution)
            except TypeError:  # Optuna accepts any object as a choice.
                converted = CategoricalDistribution(range(len(distribution.choices)))
            self._params[name] = distribution, Param(name, converted)
        return self._params[name][1]


def _get_queued(trial: Any) -> dict[str, Any] | None:
    return dict(trial.system_attrs.get("fixed_params", {})) or None

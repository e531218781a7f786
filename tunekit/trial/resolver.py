"""Resolves an attempt's parameter values, and resamples them when they are rejected or stale."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

from tunekit.core import transitions
from tunekit.core.params import Param
from tunekit.core.records import COMPLETE
from tunekit.distributions import FidelityDistribution
from tunekit.exceptions import DrawRejected, RuleNotMet, SearchExhausted
from tunekit.history import TrialIndex
from tunekit.models.priors.libraries import load_prior, match_name, recognize_library
from tunekit.trial import rejection
from tunekit.trial.attempt import Attempt, AttemptStatus
from tunekit.trial.attempt_state import EventType
from tunekit.trial.base import NO_DEFAULT, check_default
from tunekit.utils.values import format_value

#: After this many collisions with other workers, assume that no untried valid point is left.
_MAX_COLLISIONS = 10
#: Recognition considers only the latest names, so that its time is linear in their number.
_MAX_PRIOR_NAMES = 30


class ParamResolver:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._repository, self._scheduler = attempt.handle.repository, attempt.handle.scheduler
        #: Whether a discrete point was drawn without the study lock, and so may be a duplicate.
        self._is_unclaimed = False
        self._n_collisions = 0
        self._has_earlier_values = bool(
            attempt.state.base.interruptions or attempt.state.base.repeat_of
        )
        #: The suggested names that a built-in prior covers. None once a built-in space is used.
        self._prior_names: dict[str, None] | None = {}

    def suggest_code(self, param: Param, default: Any) -> float:
        attempt = self._attempt
        if attempt.status is AttemptStatus.VACATED:
            raise SearchExhausted(attempt.vacate_reason)
        if attempt.status is AttemptStatus.RESTARTING:
            attempt.status = AttemptStatus.RUNNING
        if param.name in attempt.state.suggestions.suggested:
            return attempt.state.suggestions.get_code(param)
        if self._has_earlier_values or default is not NO_DEFAULT or match_name(param.name):
            attempt.call_blocking(self._prepare_suggestion, param, default)
        if (code := attempt.assign_code(param)) is None:
            attempt.call_blocking(self._draw_value, param)
            return attempt.state.suggestions.get_code(param)
        attempt.saves.mark_suggested(len(attempt.state.suggestions.codes))
        return code

    def _prepare_suggestion(self, param: Param, default: Any) -> None:
        attempt = self._attempt
        self._recognize_names((param,))
        if default is not NO_DEFAULT:
            self._apply_default(param, default)
        if attempt.state.base.repeat_of and attempt.lease:
            self._require_repeatable(param)
        if attempt.own_events is not None and self._invalidates_state(param):
            self._reset_stale_state(param)

    def suggest_unsaved(self, params: Sequence[Param]) -> None:
        """Suggest `params` without saving, within the transaction that starts the trial."""
        self._recognize_names(params)
        for param in params:
            self._assign_or_draw(param)

    def _recognize_names(self, params: Sequence[Param]) -> None:
        for param in params:
            if self._prior_names is not None and match_name(param.name):
                self._prior_names[param.name] = None
                if match := recognize_library(tuple(self._prior_names)[-_MAX_PRIOR_NAMES:]):
                    self.adopt_prior(*match)

    def adopt_prior(
        self, library: str, prefix: str, constants: Mapping[str, Any] | None = None
    ) -> None:
        """Copy a built-in prior into the trial, unless the study has it. See `load_prior`."""
        attempt, key = self._attempt, prefix + library
        if constants is not None:
            self._prior_names = None
        if not self._scheduler.sampler.use_priors or key in attempt.state.get_field("priors"):
            return
        if not self._repository.read_cached(lambda index: key in index.priors):
            with attempt.lock:
                attempt.apply_event((EventType.PRIOR, key, load_prior(library, prefix, constants)))

    def _assign_or_draw(self, param: Param) -> bool:
        """Assign a value to `param`. Return whether that required a call to the sampler."""
        attempt = self._attempt
        with self._repository.replica.lock, attempt.lock:
            if attempt.assign_code(param) is not None:
                return False
            sample = partial(self._scheduler.sample_params, attempt.state.get_field("priors"))
            plan = attempt.state.suggestions.draw_plan(param, sample)
            attempt.apply_event((EventType.PLAN, plan))
            return attempt.assign_code(param) is not None

    def _draw_value(self, param: Param) -> None:
        attempt, has_drawn = self._attempt, False

        def draw_under_lock() -> None:
            nonlocal has_drawn
            if has_drawn:  # The write is being retried, and the study may have changed.
                attempt.state.suggestions.remove_value(param.name)
            has_drawn = self._assign_or_draw(param)

        with attempt.pause_timeout():
            if self._may_collide(param):
                self._scheduler.sampler.prepare()
                attempt.save_record(draw_under_lock)
            else:
                self._assign_or_draw(param)
                attempt.saves.mark_changed(len(attempt.state.suggestions.codes))

    def _may_collide(self, param: Param) -> bool:
        """Return whether another worker could draw the same point concurrently."""
        sampler, state = self._scheduler.sampler, self._attempt.state
        if not sampler.is_adaptive or not state.suggestions.is_small_with(param):
            return False
        # Rejections are not written, so a redrawn point is claimed when `require` accepts it.
        is_redraw = state.base.n_rejections > 0 and not sampler.is_exhaustive
        self._is_unclaimed = is_redraw and self._attempt.lease is not None
        return not self._is_unclaimed

    def _apply_default(self, param: Param, default: Any) -> None:
        """Record `default`. Use it in the baseline, a repeat, or the first trial with `param`."""
        attempt, name = self._attempt, param.name
        base, suggestions = attempt.state.base, attempt.state.suggestions
        try:
            value = check_default(param, default)
        except ValueError:  # The range may depend on another value.
            if base.is_baseline and name not in suggestions.presets | suggestions.inherited:
                raise
            return

        def is_new_param(index: TrialIndex) -> bool:
            if not index.finished or index.has_finished_with(name) or base.n_rejections:
                return False
            return not any(name in r.defaults for r in index.running.values() if r.uid != base.uid)

        read, is_model_based = self._repository.read_cached, self._scheduler.sampler.is_model_based
        is_used = base.is_baseline or bool(base.repeat_of) or self._is_added_param(param)
        is_used = is_used or (is_model_based and read(is_new_param))
        if is_used or read(lambda index: index.is_default_new(name, value)):
            with attempt.lock:
                attempt.apply_event((EventType.DEFAULT, name, value))
                if is_used:
                    suggestions.presets.setdefault(name, value)

    def _require_repeatable(self, param: Param) -> None:
        presets = self._attempt.state.suggestions.presets
        if isinstance(param.distribution, FidelityDistribution):
            presets[param.name] = param.distribution.high
        if param.name not in presets:
            self._vacate_trial(f"{param.name!r} is a new parameter with no default")
        value, distribution = presets[param.name], param.distribution
        if not distribution.contains(value):
            self._vacate_trial(f"{param.name}={format_value(value)} is outside {distribution}")

    def _vacate_trial(self, reason: str) -> NoReturn:
        if self._attempt.state.base.is_requeued:  # Vacating it would erase its earlier result.
            raise RuleNotMet(f"The requeued trial cannot run again: {reason.rstrip('.')}.")
        self._attempt.status, self._attempt.vacate_reason = AttemptStatus.VACATED, reason
        raise SearchExhausted(reason)

    def _invalidates_state(self, param: Param) -> bool:
        suggestions = self._attempt.state.suggestions
        is_sampled = param.name not in suggestions.presets
        return suggestions.is_invalidated(param) or (is_sampled and self._is_added_param(param))

    def _is_added_param(self, param: Param) -> bool:
        """Return whether `param` was added to the objective after an earlier attempt trained."""
        attempt = self._attempt
        base, suggestions = attempt.state.base, attempt.state.suggestions
        if attempt.own_events is None or not base.space:
            return False
        if param.name in suggestions.inherited or param in suggestions.plan:
            return False
        if base.directory and not attempt.has_used_directory and not base.n_rejections:
            return True  # The earlier attempt accessed its directory without suggesting `param`.

        def is_space_complete(index: TrialIndex) -> bool:
            spaces = (record.space for record in index.finished if record.state is COMPLETE)
            return base.space in spaces and not index.has_finished_with(param.name)

        has_trained = bool(base.directory or base.reports.steps)
        return has_trained and self._repository.read_cached(is_space_complete)

    def _reset_stale_state(self, param: Param) -> None:
        """Discard `param` and the output of earlier attempts, but keep the other values."""
        attempt = self._attempt
        with attempt.lock:
            attempt.state.suggestions.remove_value(param.name)
            old, events = attempt.to_record(), attempt.own_events or ()
            record = transitions.prepare_rerun(old, has_same_values=False)
            record = record._replace(space=old.space, codes=old.codes, assigned=old.assigned)
            attempt.replace_state(record)
            if attempt.lease:  # The objective may have read the old files or attributes.
                raise DrawRejected(f"Parameter {param.name!r} changed, so the trial restarts.")
            attempt.status = AttemptStatus.RUNNING
            for event in events:
                attempt.apply_event(event)

    def reject_values(self) -> NoReturn:
        attempt, is_grid = self._attempt, self._scheduler.sampler.is_exhaustive
        if attempt.status is AttemptStatus.VACATED:
            raise SearchExhausted(attempt.vacate_reason)
        if attempt.state.base.repeat_of and attempt.lease:
            self._vacate_trial("its values violate a require() constraint")
        if attempt.state.base.is_requeued and attempt.state.base.space:
            self._vacate_trial("its values violate a require() constraint")
        with attempt.lock:
            suggestions = attempt.state.suggestions
            codes = {param: suggestions.codes[param] for param in suggestions.suggested.values()}
            record = rejection.reject_values(attempt.to_record(), codes, is_grid)
        if not is_grid:
            attempt.replace_state(record)
        else:
            with attempt.pause_timeout():
                has_point = self._scheduler.assign_next_point(record, attempt.replace_state)
            attempt.saves.mark_saved()
            if not has_point:
                self._vacate_trial("All remaining grid points violate a require() constraint.")
        raise DrawRejected("The values violate a require() constraint. Suggest them again.")

    def claim_values(self) -> None:
        """Reserve the accepted values. Raise `DrawRejected` if another worker has them too."""
        attempt = self._attempt
        if not self._is_unclaimed or not rejection.has_discrete_point(attempt.to_record()):
            return
        self._is_unclaimed = False

        def clear_if_duplicate() -> None:
            record, read = attempt.to_record(), self._repository.read_cached
            if read(lambda index: rejection.has_concurrent_duplicate(index, record)):
                self._n_collisions += 1
                attempt.replace_state(rejection.clear_values(record))

        if self._n_collisions < _MAX_COLLISIONS:
            with attempt.pause_timeout():
                attempt.save_record(clear_if_duplicate)
        if attempt.status is AttemptStatus.RESTARTING:
            raise DrawRejected("Another worker is running these values. Suggest them again.")

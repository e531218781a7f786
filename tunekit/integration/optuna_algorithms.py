"""tunekit's default sampler and pruner, for use inside an Optuna study."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from tunekit.integration.optuna_mirror import StudyMirror
from tunekit.integration.reporter import explain_missing_import
from tunekit.samplers import AutoSampler, BaseSampler
from tunekit.utils.threads import create_fork_safe_lock
from tunekit.utils.validation import require_integer

with explain_missing_import("Optuna", "optuna"):
    import optuna


class _MirrorCache:
    """One mirror for each Optuna study object. Pickling drops them, as they can be rebuilt."""

    def __init__(self, sampler: BaseSampler | None = None, seed: int | None = None) -> None:
        self._sampler, self._seed = sampler, seed
        self._lock = create_fork_safe_lock()
        self._mirrors: WeakKeyDictionary[Any, StudyMirror] = WeakKeyDictionary()

    @contextmanager
    def lock_mirror(self, study: Any) -> Iterator[StudyMirror]:
        with self._lock:
            if study not in self._mirrors:
                self._mirrors[study] = StudyMirror(study, self._sampler, self._seed)
            yield self._mirrors[study]

    def __reduce__(self) -> tuple[Any, ...]:
        return _MirrorCache, (self._sampler, self._seed)


class OptunaSampler(optuna.samplers.BaseSampler):  # type: ignore[misc]
    """An Optuna sampler that runs `AutoSampler`.

    It supports conditional spaces, `trial.set_constraint` and several objectives, and learns from
    pruned, failed and running trials. It writes nothing to the study's storage.

    Args:
        seed: Makes the search reproducible. By default, it is derived from the study's name and
            start time.

    Examples:
        >>> import optuna, tunekit
        >>> study = optuna.create_study(sampler=tunekit.integration.OptunaSampler(seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, 20)
        >>> round(study.best_params["x"])
        2
    """

    def __init__(self, seed: int | None = None) -> None:
        require_integer("seed", seed, 0, optional=True)
        self._mirrors = _MirrorCache(AutoSampler(), seed)

    def infer_relative_search_space(self, study: Any, trial: Any) -> dict[str, Any]:
        """Return no parameters, because Optuna's relative sampling excludes conditional ones."""
        return {}

    def sample_relative(self, study: Any, trial: Any, search_space: Any) -> dict[str, Any]:
        """Return no values, because the relative search space is empty."""
        return {}

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: Any
    ) -> Any:
        """Return one value of the point that is sampled jointly at the trial's first suggestion."""
        # HyperbandPruner passes a temporary view of one bracket, which wraps the whole study.
        study = getattr(study, "_study", study)
        with self._mirrors.lock_mirror(study) as mirror:
            return mirror.sample_value(study, trial, param_name, param_distribution)


class OptunaPruner(optuna.pruners.BasePruner):  # type: ignore[misc]
    """An Optuna pruner that runs `AutoPruner`. It works with any sampler."""

    def __init__(self) -> None:
        self._mirrors = _MirrorCache()

    def prune(self, study: Any, trial: Any) -> bool:
        """Return whether `trial` is unlikely to beat the best trial of `study`."""
        with self._mirrors.lock_mirror(study) as mirror:
            return mirror.should_prune(study, trial)

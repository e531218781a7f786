"""Study setup, result selection and refitting, shared by `SearchCV` and `HalvingSearchCV`."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.callback import with_callbacks
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state, indexable

from tunekit import logging, samplers
from tunekit.pruners import NopPruner
from tunekit.sklearn import metadata
from tunekit.sklearn.built_in import find_built_in_space
from tunekit.sklearn.delegation import DelegatingEstimator
from tunekit.sklearn.fingerprint import compute_fingerprint
from tunekit.sklearn.folds import Split, Task, clone_with_params, fit_estimator, notify_callbacks
from tunekit.sklearn.results import build_cv_results, list_metrics, report_failures
from tunekit.sklearn.runner import Candidate, Runner
from tunekit.sklearn.space import Space
from tunekit.study import Study, create_study
from tunekit.utils.validation import require_one_of

# All grid points are enqueued in advance, so the sampler is never called.
_SAMPLERS = samplers.SAMPLERS_BY_NAME | {"grid": samplers.RandomSampler}
#: Parameters excluded from the fingerprint because they do not change a candidate's fold scores.
_UNHASHED_PARAMS = {
    "storage",
    "study_name",
    "n_jobs",
    "pre_dispatch",
    "verbose",
    "n_trials",
    "timeout",
    "refit",
    "cv",
    "total_cost",
    "learn_from",
}


class _SecretURL(str):
    """A URL whose repr hides the password, as scikit-learn prints an estimator's parameters."""

    def __repr__(self) -> str:
        return repr(f"{self.partition('://')[0]}://***")


class BaseSearch(DelegatingEstimator, ABC):
    def __setattr__(self, name: str, value: Any) -> None:
        if name == "storage" and type(value) is str and re.search("://.*(:.*@|password=)", value):
            value = _SecretURL(value)
        super().__setattr__(name, value)

    @abstractmethod
    def _optimize_study(
        self, runner: Runner, space: Space, task: Task, splits: list[Split]
    ) -> list[Candidate]:
        """Run the candidates, and return them in the order of `cv_results_`."""

    def _finish_results(self, results: dict[str, Any]) -> Any:
        """Add any extra columns to `results` and return the rows eligible to be the best."""
        return np.arange(len(results["params"]))

    @with_callbacks  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search and refit the best candidate.

        Args:
            X: The training data.
            y: The targets, or None for unsupervised learning.
            **params: `groups` for the splitter, and parameters for the estimator's `fit`.

        Returns:
            The fitted search.

        Raises:
            ValueError: A parameter is invalid, or every fit failed.
        """
        if self.error_score != "raise" and not isinstance(self.error_score, Real):
            raise ValueError(f"error_score must be 'raise' or a number; got {self.error_score!r}.")
        routed = metadata.route_metadata(self, "fit", params)
        self._check_refit(list(routed.scorers), metadata.has_named_metrics(self.scoring))
        X, y = indexable(X, y)
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(cv.split(X, y, **routed.splitter))
        if not splits:
            raise ValueError(
                f"No fits were performed because cv has no splits; got cv={self.cv!r}."
            )
        spec = self.param_distributions
        spec = find_built_in_space(self.estimator) if spec is None else spec
        space = Space(spec, self.estimator.get_params())
        scoring = routed.scorers, routed.estimator, self.error_score, self.return_train_score
        caller = self if hasattr(self, "_skl_callbacks") else None
        task = Task(clone(self.estimator), X, y, *scoring, caller, routed.callbacks)
        root = caller and self._init_callback_context(max_subtasks=1 + bool(self.refit))
        with notify_callbacks(root, self, None, (X, y), routed.callbacks):
            context = root and root.subcontext(
                "search", max_subtasks=None, sequential_subtasks=False
            )
            with _suppress_trial_log(), self._open_study(task, splits, params) as study:
                self.study_ = study
                options = self.n_jobs, self.pre_dispatch, self.verbose
                runner = Runner(study, space, task, self._metric, *options, context)
                with notify_callbacks(context, self, None, (None, None), {}):
                    candidates = self._optimize_study(runner, space, task, splits)
            report_failures(candidates)
            self._set_results(candidates, task, len(splits))
            if self.refit:
                self._refit_best(task, root and root.subcontext("refit-with-best-params"))
        return self

    def score(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Score the best estimator with `scoring`, or with its `score` method if that is None."""
        best = self._get_best_estimator("score")
        scorers = metadata.route_metadata(self, "score", params).scorers
        scorer, score_params = scorers.get(self._metric) or next(iter(scorers.values()))
        score = scorer(best, X, y, **score_params)
        return score.get(self._metric, score) if isinstance(score, dict) else score

    def get_metadata_routing(self) -> Any:
        return self._add_callback_routing(metadata.build_router(self))

    @property
    def _metric(self) -> str:
        return self.refit if isinstance(self.refit, str) else metadata.SINGLE_METRIC

    def _check_refit(self, metrics: Sequence[str], is_multimetric: bool) -> None:
        if is_multimetric and self.refit and not callable(self.refit) and self.refit not in metrics:
            raise ValueError(
                f"With multiple metrics, refit must be one of {metrics}, a callable or False; "
                f"got refit={self.refit!r}."
            )

    def _open_study(self, task: Task, splits: list[Split], params: dict[str, Any]) -> Study:
        sampler = "auto" if self.sampler is None else self.sampler
        if not isinstance(sampler, samplers.BaseSampler):
            require_one_of("sampler", sampler, _SAMPLERS)
            sampler = _SAMPLERS[sampler]()
        name = self.study_name or type(self.estimator).__name__
        if self.storage is not None:
            # Fits on other data or folds, as in nested cross-validation, must not share trials.
            own_params = self.get_params(deep=False)
            settings = {k: v for k, v in own_params.items() if k not in _UNHASHED_PARAMS}
            settings["estimator"] = task.estimator
            digest = compute_fingerprint(settings, self._metric, task.X, task.y, splits, params)
            name += f"-{digest}"
        seed = self.random_state
        is_seed = seed is None or isinstance(seed, Integral)
        return create_study(
            storage=self.storage,
            study_name=name,
            sampler=sampler,
            pruner=getattr(self, "pruner", None) or NopPruner(),
            direction="maximize",
            seed=seed if is_seed else int(check_random_state(seed).randint(2**31)),
            learn_from=getattr(self, "learn_from", None),
            load_if_exists=True,
        )

    def _enqueue_grid(self, runner: Runner, space: Space, requested: float) -> int:
        """Enqueue the grid points, if any, and return the total number of candidates."""
        if self.sampler == "grid" and not space.is_grid:
            raise ValueError('sampler="grid" requires only lists of values in param_distributions.')
        count = int(min(requested, space.size, 2**62))
        if self.sampler == "grid":
            runner.enqueue_points(space.iterate_grid_points(range(count)))
        elif self.sampler == "random" and space.is_grid and space.size <= 1_000_000:
            order = np.random.default_rng(self.study_.history.seed).permutation(int(space.size))
            runner.enqueue_points(space.iterate_grid_points(order[: min(count, 100_000)].tolist()))
        return count

    def _set_results(self, candidates: list[Candidate], task: Task, n_folds: int) -> None:
        is_named = metadata.has_named_metrics(self.scoring)
        metrics = list(task.scorers) if is_named else list_metrics(candidates) or list(task.scorers)
        self.multimetric_ = is_named or metrics != [metadata.SINGLE_METRIC]
        self._check_refit(metrics, self.multimetric_)
        scorers = {name: scorer for name, (scorer, _) in task.scorers.items()}
        self.scorer_ = scorers if is_named else scorers[metadata.SINGLE_METRIC]
        self.n_splits_ = n_folds
        subsets = ["test", "train"] if self.return_train_score else ["test"]
        results = build_cv_results(candidates, n_folds, metrics, subsets, self.error_score)
        self.cv_results_ = results
        eligible = self._finish_results(results)
        if callable(self.refit):
            self.best_index_ = self.refit(results)
            if not isinstance(self.best_index_, Integral):
                raise TypeError(f"refit must return an integer; got {self.best_index_!r}.")
            if not 0 <= int(self.best_index_) < len(candidates):
                raise IndexError(f"refit returned an out-of-range index; got {self.best_index_}.")
        elif self.refit or not self.multimetric_:
            metric = self.refit if self.multimetric_ else metadata.SINGLE_METRIC
            self.best_index_ = eligible[results[f"rank_test_{metric}"][eligible].argmin()]
            self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        else:
            return
        self.best_params_ = results["params"][self.best_index_]

    def _refit_best(self, task: Task, context: Any) -> None:
        best, start = clone_with_params(task.estimator, self.best_params_), time.perf_counter()
        with notify_callbacks(context, self, best, (task.X, task.y), task.callback_params):
            fit_estimator(best, task.X, task.y, task.fit_params)
        self.best_estimator_, self.refit_time_ = best, time.perf_counter() - start


_is_fitting = ContextVar("is_fitting", default=False)
logging.get_logger("tunekit.study").addFilter(lambda _: not _is_fitting.get())


@contextmanager
def _suppress_trial_log() -> Iterator[None]:
    """Suppress the per-trial log messages. Estimators report through `verbose` and warnings."""
    token = _is_fitting.set(True)
    try:
        yield
    finally:
        _is_fitting.reset(token)

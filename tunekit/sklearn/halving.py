"""Synchronous successive halving."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.multiclass import check_classification_targets

from tunekit.core.params import Param
from tunekit.distributions import FidelityDistribution
from tunekit.sklearn.base import BaseSearch
from tunekit.sklearn.folds import Split, Task, count_samples
from tunekit.sklearn.runner import Candidate, Runner
from tunekit.sklearn.space import Space
from tunekit.utils.validation import require_number

_SAMPLES = "n_samples"


class HalvingSearchCV(BaseSearch):
    """Successive halving: each round evaluates the best candidates with a larger resource.

    It replaces `HalvingGridSearchCV` and `HalvingRandomSearchCV` and has the same fitted
    attributes. `study_` has a trial for each row of `cv_results_`, with the resource as its
    fidelity. The sampler chooses the candidates of the first round.

    Args:
        estimator: The scikit-learn estimator to tune.
        param_distributions: A dict or a list of dicts of lists, SciPy distributions, objects with
            `rvs` and tunekit's distributions; or a function from a trial to parameters. Defaults to
            the estimator's built-in space from `tunekit.spaces`.
        sampler: A sampler, or "grid", "random", "qmc", "tpe", "cmaes" or "gp".
        n_candidates: The number of candidates in the first round. "exhaust" uses enough for the
            last round to reach `max_resources`.
        factor: Each round keeps 1 / `factor` of the candidates and multiplies the resource by it.
        resource: "n_samples", or the name of an integer parameter of the estimator.
        min_resources: "smallest", "exhaust" or a number. Defaults to "exhaust" if `n_candidates`
            is a number or `sampler` is "grid", and to "smallest" otherwise.
        max_resources: The maximum resource per candidate. "auto" is the number of samples.
        aggressive_elimination: Whether to repeat the first round's resource until few enough
            candidates remain for the last round.
        storage: The storage for the study, which lets an interrupted `fit` resume.
        study_name: The prefix of the study name. A digest of the data and settings is appended.
        random_state: The seed of the search.
        scoring: The metric or metrics, in any form that scikit-learn accepts.
        refit: Whether to refit the best candidate on all data, or a metric name or callable that
            selects the candidate to refit.
        cv: The number of folds, a splitter, or the splits.
        error_score: The score of a failed fit, or "raise".
        return_train_score: Whether `cv_results_` also has the scores on the training folds.
        n_jobs: The number of parallel fits, as in joblib.
        pre_dispatch: The number of fits dispatched in advance, as in joblib.
        verbose: If positive, print a line for each candidate.
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any = None,
        *,
        sampler: Any = None,
        n_candidates: int | str = "exhaust",
        factor: float = 3,
        resource: str = _SAMPLES,
        min_resources: int | str | None = None,
        max_resources: int | str = "auto",
        aggressive_elimination: bool = False,
        storage: Any = None,
        study_name: str | None = None,
        random_state: Any = None,
        scoring: Any = None,
        refit: Any = True,
        cv: Any = 5,
        error_score: Any = math.nan,
        return_train_score: bool = True,
        n_jobs: int | None = None,
        pre_dispatch: int | str = "2*n_jobs",
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.param_distributions = param_distributions
        self.sampler = sampler
        self.n_candidates = n_candidates
        self.factor = factor
        self.resource = resource
        self.min_resources = min_resources
        self.max_resources = max_resources
        self.aggressive_elimination = aggressive_elimination
        self.storage = storage
        self.study_name = study_name
        self.random_state = random_state
        self.scoring = scoring
        self.refit = refit
        self.cv = cv
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.n_jobs = n_jobs
        self.pre_dispatch = pre_dispatch
        self.verbose = verbose

    def _optimize_study(
        self, runner: Runner, space: Space, task: Task, splits: list[Split]
    ) -> list[Candidate]:
        self._check_settings(space)
        self._set_bounds(task, len(splits))
        requested: Any = self.n_candidates
        if requested == "exhaust":
            max_ratio = self.max_resources_ // self.min_resources_
            requested = math.inf if self.sampler == "grid" else max_ratio
        count = self._enqueue_grid(runner, space, requested)
        self.n_resources_, self.n_candidates_ = self._build_schedule(count), []
        candidates: list[Candidate] = []
        promoted: list[Candidate] = []
        fidelity = FidelityDistribution(self.n_resources_[0], self.n_resources_[-1])
        for amount in self.n_resources_:
            runner.fidelity = Param(self.resource, fidelity), amount
            if promoted:
                points = [item.trial.params | {self.resource: amount} for item in promoted]
                runner.enqueue_points(points, len(candidates))
            numbers = range(len(candidates), len(candidates) + (len(promoted) or count))
            if self.resource == _SAMPLES:
                round_splits, extra = self._subsample_splits(splits, amount, task), {}
            else:
                round_splits, extra = splits, {self.resource: amount}
            evaluated = runner.run_candidates(numbers, round_splits, extra)
            _require_scores(evaluated, self.resource, amount)
            scores = [-math.inf if c.trial.value is None else c.trial.value for c in evaluated]
            best = np.argsort(scores)[-math.ceil(len(evaluated) / self.factor) :]
            promoted = [evaluated[index] for index in best]
            candidates += evaluated
            self.n_candidates_.append(len(evaluated))
        self.n_remaining_candidates_ = len(promoted)
        return candidates

    def _finish_results(self, results: dict[str, Any]) -> Any:
        results["iter"] = np.repeat(range(self.n_iterations_), self.n_candidates_)
        results["n_resources"] = np.repeat(self.n_resources_, self.n_candidates_)
        self.all_cv_results_ = {k: v for k, v in results.items() if not k.startswith("rank_")}
        return np.flatnonzero(results["iter"] == self.n_iterations_ - 1)

    @property
    def _has_candidate_count(self) -> bool:
        return self.sampler == "grid" or self.n_candidates != "exhaust"

    def _check_settings(self, space: Space) -> None:
        require_number("factor", self.factor, 1.01)
        keywords: dict[str, list[str | None]] = {
            "n_candidates": ["exhaust"],
            "min_resources": [None, "smallest", "exhaust"],
            "max_resources": ["auto"],
        }
        for name, allowed in keywords.items():
            value: Any = getattr(self, name)
            is_integer = isinstance(value, Integral) and not isinstance(value, bool)
            if value not in allowed and not (is_integer and value >= 1):
                raise ValueError(
                    f"{name} must be a positive integer or one of {allowed}; got {name}={value!r}."
                )
        if self.min_resources == "exhaust" and not self._has_candidate_count:
            raise ValueError("n_candidates and min_resources cannot both be 'exhaust'.")
        if self.resource == _SAMPLES:
            return
        if self.resource not in self.estimator.get_params():
            raise ValueError(f"resource={self.resource!r} is not a parameter of {self.estimator}.")
        if self.resource in space.keys:
            raise ValueError(f"resource={self.resource!r} must not be in param_distributions.")
        if self.max_resources == "auto":
            raise ValueError(f"max_resources='auto' is invalid with resource={self.resource!r}.")

    def _set_bounds(self, task: Task, n_folds: int) -> None:
        n_samples = count_samples(task.X)
        high: Any = n_samples if self.max_resources == "auto" else self.max_resources
        low: Any = self.min_resources
        if low in (None, "smallest", "exhaust"):
            low = 2 * n_folds if self.resource == _SAMPLES else 1
            if self.resource == _SAMPLES and is_classifier(self.estimator):
                check_classification_targets(task.y)
                low *= len(np.unique(task.y))
        if low > high:
            raise ValueError(f"min_resources_={low} is greater than max_resources_={high}.")
        if self.resource == _SAMPLES and high > (n_samples or 0):
            raise ValueError(f"max_resources={high} is greater than {n_samples=}.")
        self.min_resources_, self.max_resources_ = low, high

    def _build_schedule(self, n_candidates: int) -> list[int]:
        """Return the resource amount for each round."""
        factor, max_amount = self.factor, self.max_resources_
        required = self.n_required_iterations_ = 1 + int(math.log(n_candidates, factor))
        # `_check_settings` has rejected "exhaust" without a candidate count.
        if self.min_resources in ("exhaust", None) and self._has_candidate_count:
            self.min_resources_ = max(self.min_resources_, max_amount // factor ** (required - 1))
        max_ratio = max_amount // self.min_resources_
        possible = self.n_possible_iterations_ = 1 + int(math.log(max_ratio, factor))
        self.n_iterations_ = required if self.aggressive_elimination else min(required, possible)
        # Aggressive elimination repeats the first amount until few enough candidates are left.
        shift = possible - required if self.aggressive_elimination else 0
        powers = [max(0, index + shift) for index in range(self.n_iterations_)]
        return [min(int(self.min_resources_ * factor**power), max_amount) for power in powers]

    def _subsample_splits(self, splits: list[Split], amount: int, task: Task) -> list[Split]:
        fraction, seed = amount / (count_samples(task.X) or 1), self.study_.history.seed
        y = np.asarray(task.y)
        has_classes = is_classifier(self.estimator) and y.size == len(y)
        classes = np.unique(y.ravel(), return_inverse=True)[1] if has_classes else None

        def subsample_rows(rows: Any) -> Any:
            # Many metrics are undefined for a single row.
            count = max(2, int(fraction * len(rows)))
            rows = np.random.RandomState(seed).permutation(rows)
            # Use scikit-learn's unstratified sample, unless a missing class would break scoring.
            if classes is None or set(classes[rows[:count]]) == set(classes[rows]):
                return rows[:count]
            return _sample_stratified(rows, classes[rows], count)

        return [(subsample_rows(train), subsample_rows(test)) for train, test in splits]


def _sample_stratified(rows: Any, classes: Any, count: int) -> Any:
    """Return a stratified sample of `count` of the `rows`, with at least one from each class."""
    positions = np.empty(len(rows))
    for item in (labels := np.unique(classes)):
        size = np.sum(classes == item)
        positions[classes == item] = np.arange(size) / size
    return rows[np.sort(positions.argsort(kind="stable")[: max(count, len(labels))])]


def _require_scores(candidates: list[Candidate], resource: str, amount: int) -> None:
    """Raise `ValueError` if no candidate has a score, as promotion would then be arbitrary."""
    folds = [fold for candidate in candidates for fold in candidate.folds]
    errors = [fold.get("fit_error") or fold.get("score_error") for fold in folds]
    if all(errors) or all(candidate.trial.value is None for candidate in candidates):
        cause = next(filter(None, errors), "Every candidate scored NaN on at least one fold.")
        raise ValueError(
            f"No candidate could be scored with {resource}={amount}. If that is too small, "
            f"increase min_resources.\n{cause}"
        )

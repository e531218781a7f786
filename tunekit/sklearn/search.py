"""Grid, random and model-based search."""

import math
from typing import Any

from tunekit.sklearn.base import BaseSearch
from tunekit.sklearn.folds import Split, Task
from tunekit.sklearn.runner import Candidate, Runner
from tunekit.sklearn.space import Space
from tunekit.utils.validation import require_integer, require_number

_DEFAULT_TRIALS = 50


class SearchCV(BaseSearch):
    """A cross-validated search that replaces `GridSearchCV` and `RandomizedSearchCV`.

    It has the same fitted attributes as those classes, and the study in `study_`. The estimator's
    current parameter values are evaluated first, if they are within the search space.

    Args:
        estimator: The scikit-learn estimator to tune.
        param_distributions: A dict or a list of dicts of lists, SciPy distributions, objects with
            `rvs` and tunekit's distributions; or a function from a trial to parameters. Defaults to
            the estimator's built-in space from `tunekit.spaces`.
        sampler: A sampler, or "grid", "random", "qmc", "tpe", "cmaes" or "gp".
        n_trials: The number of candidates. Defaults to 50, or to no limit with "grid", `timeout`
            or `total_cost`.
        timeout: Seconds after which no more candidates start.
        total_cost: Seconds of fitting and scoring, over all jobs and resumes, after which no more
            candidates start. The sampler then prefers faster candidates.
        learn_from: Earlier studies to guide the search, such as other searches' `study_`.
        pruner: Stops poor candidates after a few folds.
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

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.svm import SVC
        >>> from tunekit.sklearn import SearchCV
        >>> search = SearchCV(SVC(), {"C": [0.001, 1.0]}, sampler="grid")
        >>> search.fit(*load_iris(return_X_y=True)).best_params_
        {'C': 1.0}
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any = None,
        *,
        sampler: Any = None,
        n_trials: int | None = None,
        timeout: float | None = None,
        total_cost: float | None = None,
        learn_from: Any = None,
        pruner: Any = None,
        storage: Any = None,
        study_name: str | None = None,
        random_state: Any = None,
        scoring: Any = None,
        refit: Any = True,
        cv: Any = None,
        error_score: Any = math.nan,
        return_train_score: bool = False,
        n_jobs: int | None = None,
        pre_dispatch: int | str = "2*n_jobs",
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.param_distributions = param_distributions
        self.sampler = sampler
        self.n_trials = n_trials
        self.timeout = timeout
        self.total_cost = total_cost
        self.learn_from = learn_from
        self.pruner = pruner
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
        require_integer("n_trials", self.n_trials, 1, optional=True)
        require_number("timeout", self.timeout, 0, optional=True)
        require_number("total_cost", self.total_cost, 0, optional=True)
        is_unlimited = self.sampler == "grid" or (self.timeout, self.total_cost) != (None, None)
        requested = self.n_trials or (math.inf if is_unlimited else _DEFAULT_TRIALS)
        numbers = range(self._enqueue_grid(runner, space, requested))
        return runner.run_candidates(numbers, splits, {}, self.timeout, self.total_cost)

"""Evaluation of candidates as trials of a study."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from tunekit.core.params import Param
from tunekit.exceptions import DrawRejected, SearchExhausted
from tunekit.history import TrialIndex
from tunekit.pruners import AutoPruner, NopPruner, WilcoxonPruner
from tunekit.sklearn.folds import FoldResult, Split, Task
from tunekit.sklearn.space import Space
from tunekit.study import Study
from tunekit.trial import FrozenTrial, Trial, TrialState, create_trial
from tunekit.trial.trial import suggest_preset


class Candidate(NamedTuple):
    trial: Any
    params: dict[str, Any]
    #: The results of the evaluated folds. A pruned candidate has fewer than the total.
    folds: list[FoldResult]


class Runner:
    def __init__(
        self,
        study: Study,
        space: Space,
        task: Task,
        metric: Any,
        n_jobs: int | None,
        pre_dispatch: int | str,
        verbose: int,
        context: Any,
    ) -> None:
        """Create a runner. `context` is the search's scikit-learn `CallbackContext`, or None."""
        self._study, self._space, self._task = study, space, task
        self._metric = metric
        self._n_jobs, self._pre_dispatch = n_jobs, pre_dispatch
        self._context, self._task_ids = context, count()
        self._verbose = verbose
        self._records_costs = False
        #: A fidelity and its amount, which each trial records.
        self.fidelity: tuple[Param, int] | None = None
        self._has_pruner = not isinstance(study.pruner, NopPruner)

    def enqueue_points(self, points: Iterable[Mapping[str, Any]], first_number: int = 0) -> None:
        """Enqueue `points` as trials from `first_number` on, except those of an earlier fit."""
        missing = islice(points, self._study.count_trials() - first_number, None)
        self._study.add_trials(create_trial(state=TrialState.WAITING, params=p) for p in missing)

    def run_candidates(
        self,
        numbers: range,
        splits: Sequence[Split],
        extra: Mapping[str, Any],
        timeout: float | None = None,
        total_cost: float | None = None,
    ) -> list[Candidate]:
        """Run the trials in `numbers`, passing `extra` parameters to the estimator."""
        study, deadline = self._study, math.inf if timeout is None else time.monotonic() + timeout
        n_started = study.count_trials() - study.count_trials([TrialState.WAITING])
        batch_size = self._get_batch_size(len(splits), (timeout, total_cost) != (None, None))
        self._records_costs = total_cost is not None
        can_stream = getattr(get_active_backend()[0], "supports_return_generator", False)
        return_as = "generator" if can_stream else "list"
        parallel = Parallel(self._n_jobs, pre_dispatch=self._pre_dispatch, return_as=return_as)
        with parallel, suppress(SearchExhausted):
            # An interrupted fit leaves its last batch running.
            batch = [t for t in study.running_trials() if t.number in numbers]
            while batch or n_started < numbers.stop:
                if not batch:
                    if total_cost is not None and self._get_spent_cost() >= total_cost:
                        break
                    batch = study.ask_batch(min(batch_size, numbers.stop - n_started))
                    n_started = max(n_started, *(trial.number + 1 for trial in batch))
                self._evaluate_batch(parallel, batch, splits, extra)
                batch = []
                if time.monotonic() > deadline:
                    break
        trials = [t for t in study.trials if t.number in numbers and t.state.is_finished()]
        return [Candidate(t, self._get_params(t, extra), t.user_attrs["folds"]) for t in trials]

    def _get_spent_cost(self) -> float:
        return self._study.handle.flush().read(TrialIndex.compute_spent)

    def _get_batch_size(self, n_folds: int, has_deadline: bool) -> int:
        """Return a batch size that occupies all workers. Adaptive samplers get the smallest."""
        n_workers = int(effective_n_jobs(self._n_jobs))
        if self._has_pruner or n_workers == 1:
            return n_workers
        is_non_adaptive = not self._study.sampler.is_adaptive and not has_deadline
        return 32 * n_workers if is_non_adaptive else math.ceil(n_workers / n_folds)

    def _get_params(self, trial: Trial | FrozenTrial, extra: Mapping[str, Any]) -> dict[str, Any]:
        return {**self._space.suggest_candidate(trial), **extra}

    def _sample_params(self, trial: Trial, extra: Mapping[str, Any]) -> dict[str, Any]:
        while True:
            with suppress(DrawRejected):
                params = self._get_params(trial, extra)
                if self.fidelity:
                    suggest_preset(trial, *self.fidelity)
                return params

    def _create_fit_context(self) -> Any:
        parent = self._context
        return parent and parent.subcontext("candidate-split-evaluation", next(self._task_ids))

    def _evaluate_batch(
        self, parallel: Any, trials: list[Trial], splits: Sequence[Split], extra: Mapping[str, Any]
    ) -> None:
        batch = [Candidate(trial, self._sample_params(trial, extra), []) for trial in trials]
        for stage in [[split] for split in splits] if self._has_pruner else [splits]:
            evaluate = delayed(self._task.evaluate_fold)
            fits = [(c.params, split, self._create_fit_context()) for c in batch for split in stage]
            results = iter(parallel(evaluate(*fit) for fit in fits))
            unfinished = []
            for candidate in batch:
                candidate.folds.extend(islice(results, len(stage)))
                if self._report_folds(candidate, len(splits)):
                    unfinished.append(candidate)
            list(results)  # joblib accepts no new tasks until the generator is exhausted.
            batch = unfinished

    def _report_folds(self, candidate: Candidate, n_folds: int) -> bool:
        """Report the evaluated folds and return whether `candidate` needs more.

        If it does not, finish its trial.
        """
        trial, scores = candidate.trial, [self._get_score(fold) for fold in candidate.folds]
        mean, has_all_folds = float(np.mean(scores)), len(scores) == n_folds
        if self._has_pruner:
            if isinstance(pruner := self._study.pruner, AutoPruner):
                trial.report_case(scores[-1], len(scores))
            else:  # A paired test compares individual folds. Other pruners compare running means.
                trial.report(
                    scores[-1] if isinstance(pruner, WilcoxonPruner) else mean, len(scores)
                )
            if not has_all_folds and not trial.should_prune():
                return True
        if self._records_costs:
            seconds = sum(fold["fit_time"] + fold["score_time"] for fold in candidate.folds)
            trial.set_cost(max(seconds, 1e-6))
        trial.set_user_attr("folds", candidate.folds)
        if has_all_folds or math.isnan(mean):
            self._study.tell(trial, mean, skip_if_finished=True)
        else:
            self._study.tell(trial, state=TrialState.PRUNED, skip_if_finished=True)
        if self._verbose:
            print(f"[{trial.number}] {mean:.4f} over {len(scores)} folds: {candidate.params}")
        return False

    def _get_score(self, fold: FoldResult) -> float:
        """Return the score to optimise: the metric named by `refit`, or else the first metric."""
        scores = fold["test"]
        if scores and not ("score_error" in fold and self._metric not in scores):
            return float(scores.get(self._metric, next(iter(scores.values()))))
        return float(self._task.error_score)

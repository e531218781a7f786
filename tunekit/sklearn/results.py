"""Construction of `cv_results_` in scikit-learn's format."""

import warnings
from collections import Counter
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from tunekit.sklearn.runner import Candidate


def list_metrics(candidates: Sequence[Candidate]) -> list[str]:
    return list({name: 0 for item in candidates for fold in item.folds for name in fold["test"]})


def build_cv_results(
    candidates: Sequence[Candidate],
    n_folds: int,
    metrics: Sequence[str],
    subsets: Sequence[str],
    error_score: Any,
) -> dict[str, Any]:
    """Return `cv_results_`. Folds skipped by pruning are NaN, so a pruned candidate ranks last."""

    def collect_by_fold(get_value: Any) -> Any:
        table = np.full((len(candidates), n_folds), np.nan)
        for row, candidate in enumerate(candidates):
            table[row, : len(candidate.folds)] = [get_value(fold) for fold in candidate.folds]
        return table

    results: dict[str, Any] = {}
    for key in ("fit_time", "score_time"):
        times = collect_by_fold(lambda fold, key=key: fold[key])
        results[f"mean_{key}"], results[f"std_{key}"] = np.nanmean(times, 1), np.nanstd(times, 1)
    for name in {name: 0 for candidate in candidates for name in candidate.params}:
        results[f"param_{name}"] = _build_masked_column(candidates, name)
    results["params"] = [candidate.params for candidate in candidates]
    for metric in metrics:
        for subset in subsets:
            scores = collect_by_fold(lambda fold, s=subset, m=metric: fold[s].get(m, error_score))
            results |= {f"split{i}_{subset}_{metric}": scores[:, i] for i in range(n_folds)}
            with np.errstate(invalid="ignore"):
                means, stds = scores.mean(axis=1), scores.std(axis=1)
            results[f"mean_{subset}_{metric}"], results[f"std_{subset}_{metric}"] = means, stds
            if subset == "test":
                ranks = rankdata(-np.where(np.isnan(means), -np.inf, means), method="min")
                results[f"rank_test_{metric}"] = ranks.astype(np.int32)
    return results


def _build_masked_column(candidates: Sequence[Candidate], name: str) -> Any:
    values = {row: c.params[name] for row, c in enumerate(candidates) if name in c.params}
    is_numeric = all(isinstance(value, Number | np.bool_) for value in values.values())
    dtype = np.array(list(values.values())).dtype if is_numeric else object
    column: Any = np.ma.MaskedArray(np.zeros(len(candidates), dtype), mask=True)
    for row, value in values.items():
        column[row] = value
    return column


def report_failures(candidates: Sequence[Candidate]) -> None:
    folds = [fold for candidate in candidates for fold in candidate.folds]
    failures = Counter(fold["fit_error"] for fold in folds if "fit_error" in fold)
    details = "\n".join(f"{n} failed with:\n{text}" for text, n in failures.most_common(5))
    hint = "Pass error_score='raise' to stop at the first error."
    if failures.total() == len(folds):
        raise ValueError(f"All the {len(folds)} fits failed. {hint}\n{details}")
    if failures:
        message = f"{failures.total()} fits failed out of {len(folds)}. {hint}\n{details}"
        warnings.warn(message, FitFailedWarning, stacklevel=3)
    if error := next((fold["score_error"] for fold in folds if "score_error" in fold), None):
        warnings.warn(f"Scoring failed, so error_score is used. {hint}\n{error}", stacklevel=3)

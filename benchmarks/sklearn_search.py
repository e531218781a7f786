"""Compare `SearchCV` with scikit-learn's search estimators on its bundled datasets.

python -m benchmarks.sklearn_search fits    fits to reach RandomizedSearchCV's 100-candidate score
python -m benchmarks.sklearn_search grid    grid search time when each fit takes 50 ms
"""

import argparse
import tempfile
import time
import warnings

import numpy as np
from scipy.stats import gmean, loguniform, randint, uniform
from sklearn import datasets
from sklearn.base import BaseEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

from benchmarks.efficiency import compute_interquartile_mean
from tunekit.sklearn import SearchCV

SVM_SPACE = {
    "C": loguniform(1e-3, 1e3),
    "gamma": loguniform(1e-5, 10),
    "kernel": ["rbf", "poly", "sigmoid"],
}
TREE_SPACE = {
    "max_depth": randint(1, 20),
    "min_samples_leaf": randint(1, 40),
    "max_features": uniform(0.05, 0.95),
    "ccp_alpha": loguniform(1e-5, 0.1),
    "criterion": ["gini", "entropy"],
}
RIDGE_SPACE = {
    "alpha": loguniform(1e-4, 1e3),
    "gamma": loguniform(1e-5, 10),
    "kernel": ["rbf", "laplacian"],
}
TASKS = [
    ("breast_cancer", SVC(max_iter=5000), SVM_SPACE),
    ("wine", SVC(max_iter=5000), SVM_SPACE),
    ("digits", DecisionTreeClassifier(random_state=0), TREE_SPACE),
    ("diabetes", SVR(max_iter=5000), {**SVM_SPACE, "epsilon": loguniform(1e-3, 3)}),
    ("diabetes", KernelRidge(), RIDGE_SPACE),
]


def compute_best_scores(search, X, y) -> np.ndarray:
    return np.fmax.accumulate(search.fit(X, y).cv_results_["mean_test_score"])


def compare_fits(n_seeds: int) -> None:
    ratios = []
    for name, model, space in TASKS:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        X, y = scale(X), scale(y) if name == "diabetes" else y
        sklearn_curves, tunekit_curves = [], []
        for seed in range(n_seeds):
            options = {
                "cv": KFold(3, shuffle=True, random_state=0),
                "random_state": seed,
                "refit": False,
            }
            sklearn_curves.append(
                compute_best_scores(RandomizedSearchCV(model, space, n_iter=100, **options), X, y)
            )
            tunekit_curves.append(
                compute_best_scores(SearchCV(model, space, n_trials=60, **options), X, y)
            )
        target = compute_interquartile_mean(np.array(sklearn_curves))[-1]
        has_reached = compute_interquartile_mean(np.array(tunekit_curves)) >= target - 1e-12
        candidate_count = has_reached.argmax() + 1 if has_reached.any() else 100
        ratios.append(min(100 / candidate_count, 10))  # Clip so that no outlier dominates.
        label = f"{name:14} {type(model).__name__:23}"
        print(f"{label} {target:.4f} in {candidate_count:3} candidates: {ratios[-1]:.1f}x")
    print(f"all {gmean(ratios):.1f}x")


class SlowEstimator(BaseEstimator):
    def __init__(self, a=0, b=0):
        self.a, self.b = a, b

    def fit(self, X, y):
        time.sleep(0.05)
        return self

    def score(self, X, y):
        return self.a - self.b


def compare_grid() -> None:
    data = datasets.load_iris(return_X_y=True)
    arguments = (SlowEstimator(), {"a": range(6), "b": range(4)})

    def measure_fit_seconds(search) -> float:
        start = time.perf_counter()
        search.fit(*data)
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as temporary_directory:
        # Warm up: import modules and start joblib's workers.
        measure_fit_seconds(
            SearchCV(
                SlowEstimator(), {"a": [0]}, n_jobs=2, storage=f"{temporary_directory}/warm.db"
            )
        )
        for n_jobs in (1, 2):
            sklearn_seconds = measure_fit_seconds(GridSearchCV(*arguments, n_jobs=n_jobs))
            for storage in (None, f"{temporary_directory}/{n_jobs}.db"):
                search = SearchCV(*arguments, sampler="grid", n_jobs=n_jobs, storage=storage)
                ratio = measure_fit_seconds(search) / sklearn_seconds
                print(f"n_jobs={n_jobs} {'SQLite' if storage else 'memory'}: {ratio:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("comparison", choices=["fits", "grid"])
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.comparison == "fits":
        compare_fits(args.seeds)
    else:
        compare_grid()


if __name__ == "__main__":
    main()

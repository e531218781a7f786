import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import sklearn
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.callback import FitCallback
from sklearn.datasets import load_iris, make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, HalvingGridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

import tunekit
from tests.helpers import get_states, wait_for_output
from tunekit.sklearn import HalvingSearchCV, SearchCV

X, y = load_iris(return_X_y=True)
WEIGHTS, GROUPS = np.random.default_rng(0).random(150), np.arange(150) % 7


class RecordingEstimator(BaseEstimator):
    """Has its best score at x=3 and records `x` in `fits` on every fit."""

    fits = []  # noqa: RUF012
    interrupt_at = None

    def __init__(self, x=0.0, other=None):
        self.x, self.other = x, other

    def fit(self, X, y):
        if len(RecordingEstimator.fits) == RecordingEstimator.interrupt_at:
            RecordingEstimator.interrupt_at = None
            raise KeyboardInterrupt
        RecordingEstimator.fits.append(self.x)
        return self

    def score(self, X, y):
        return -abs(self.x - 3)


@pytest.fixture(autouse=True)
def _clear_recorded_fits():
    RecordingEstimator.fits.clear()


def assert_same_table(actual, expected):
    assert actual.keys() == expected.keys()
    for key, column in expected.items():
        if key.startswith("param"):
            assert np.ma.asarray(actual[key]).tolist() == np.ma.asarray(column).tolist()
        elif not key.endswith("_time"):
            np.testing.assert_allclose(actual[key], column, atol=1e-12, err_msg=key)


def assert_same_results(actual, expected):
    assert_same_table(actual.cv_results_, expected.cv_results_)
    assert (actual.best_index_, actual.best_params_) == (
        expected.best_index_,
        expected.best_params_,
    )


PIPELINE = Pipeline([("prepare", StandardScaler()), ("model", SVC())])
TREE = DecisionTreeClassifier(random_state=0)


@pytest.mark.parametrize(
    ("estimator", "grid", "options", "params"),
    [
        (SVC(), {"C": [10, 0.01, 1, 1], "gamma": np.array([0.1, 1])}, {"n_jobs": 2}, {}),
        (
            SVC(),
            [{"kernel": ["linear"], "C": [1, 2]}, {"C": [3], "gamma": [0.1, "auto"]}, {}],
            {},
            {},
        ),
        (
            PIPELINE,
            {"prepare": [None, PCA(1)], "model__class_weight": [None, {0: 9, 1: 1, 2: 1}]},
            {"scoring": ["accuracy", "f1_macro"], "refit": "f1_macro", "return_train_score": True},
            {},
        ),
        (
            TREE,
            {"max_depth": [1, 2, None]},
            {"cv": GroupKFold(3)},
            {"groups": GROUPS, "sample_weight": WEIGHTS},
        ),
        (TREE, {"max_depth": [-1, 2]}, {"error_score": 0}, {}),
        (TREE, {"max_depth": [-1, 2]}, {"refit": lambda results: 1}, {}),
        (
            TREE,
            {"max_depth": [1, 2]},
            {"scoring": lambda m, X, y: {"a": 1, "b": m.score(X, y)}, "refit": "b"},
            {},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_grid_search_matches_sklearn(estimator, grid, options, params):
    actual = SearchCV(estimator, grid, sampler="grid", **options).fit(X, y, **params)
    expected = GridSearchCV(estimator, grid, **options).fit(X, y, **params)
    assert_same_results(actual, expected)
    assert actual.score(X, y) == expected.score(X, y)
    assert list(actual.predict(X)) == list(expected.predict(X))


def test_precomputed_kernel_is_sliced_on_both_axes():
    arguments = SVC(kernel="precomputed"), {"C": [0.01, 1]}
    actual, expected = SearchCV(*arguments, sampler="grid"), GridSearchCV(*arguments)
    assert_same_results(actual.fit(X @ X.T, y), expected.fit(X @ X.T, y))


def test_metadata_is_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        tree = clone(TREE).set_fit_request(sample_weight="for_fit")
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight=True)
        arguments, options = (tree, {"max_depth": [1, 3]}), {"scoring": scorer, "cv": GroupKFold(3)}
        params = {"for_fit": WEIGHTS, "sample_weight": 1 - WEIGHTS, "groups": GROUPS}
        actual = SearchCV(*arguments, sampler="grid", **options).fit(X, y, **params)
        expected = GridSearchCV(*arguments, **options).fit(X, y, **params)
        assert_same_results(actual, expected)
        assert actual.score(X, y, sample_weight=WEIGHTS) == expected.score(
            X, y, sample_weight=WEIGHTS
        )


@pytest.mark.parametrize(
    ("options", "resources", "candidates"),
    [
        ({"min_resources": 20}, [20, 40, 80], [6, 3, 2]),
        ({}, [250, 500, 1000], [6, 3, 2]),
        ({"min_resources": 20, "max_resources": 40}, [20, 40], [6, 3]),
        ({"max_resources": 40, "aggressive_elimination": True}, [20, 20, 40], [6, 3, 2]),
        ({"resource": "n_estimators", "max_resources": 9}, [2, 4, 8], [6, 3, 2]),
    ],
)
def test_halving_search_matches_sklearn(options, resources, candidates):
    data = make_classification(1000, random_state=0)
    model = RandomForestClassifier(2, random_state=0)
    grid = {"max_depth": [1, 3, None], "min_samples_split": [2, 9]}
    options = {"factor": 2, "random_state": 0, **options}
    actual = HalvingSearchCV(model, grid, sampler="grid", **options).fit(*data)
    assert (actual.n_resources_, actual.n_candidates_) == (resources, candidates)
    expected = HalvingGridSearchCV(model, grid, **options).fit(*data)
    if hasattr(expected, "all_cv_results_"):  # Since 1.10, cv_results_ has only the last round.
        assert_same_table(actual.all_cv_results_, expected.all_cv_results_)
        assert (actual.best_params_, actual.best_score_) == (
            expected.best_params_,
            expected.best_score_,
        )
    else:
        assert_same_results(actual, expected)


def get_failed_checks(search):
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(search, on_fail=None)
    return {result["check_name"] for result in results if result["status"] == "failed"}


@pytest.mark.parametrize(
    ("model", "grid"), [(Ridge(), {"alpha": [0.1, 1]}), (LogisticRegression(), {"alpha": [1, 10]})]
)
@pytest.mark.parametrize(
    ("search_class", "reference_class"),
    [(SearchCV, GridSearchCV), (HalvingSearchCV, HalvingGridSearchCV)],
)
def test_search_passes_same_estimator_checks_as_sklearn(search_class, reference_class, model, grid):
    options = {"cv": 2, "error_score": "raise"}
    allowed_failures = get_failed_checks(reference_class(model, grid, **options))
    assert (
        get_failed_checks(search_class(model, grid, random_state=0, **options)) <= allowed_failures
    )


class DiceDistribution:
    def rvs(self, random_state):
        return random_state.randint(1, 7)


@pytest.mark.parametrize(
    "space",
    [
        {"x": stats.uniform(0, 9), "other": [PCA(), len, {"a": 1}]},
        {"x": stats.loguniform(0.1, 99)},
        {"x": stats.expon(scale=5), "other": stats.poisson(2)},
        {"x": stats.randint(0, 50)},
        {"x": DiceDistribution()},
        [{"x": [-9, 9]}, {"x": tunekit.distributions.FloatDistribution(0, 10)}],
        lambda trial: {"x": trial.suggest_float("half", 0, 4) * 2},
    ],
)
def test_search_finds_optimum_for_every_space_type(space):
    search = SearchCV(RecordingEstimator(), space, n_trials=25, cv=2, random_state=0).fit(X, y)
    assert search.best_params_["x"] == pytest.approx(3, abs=0.2)
    assert search.best_score_ == search.study_.best_value


@pytest.mark.parametrize(
    "sampler", ["random", "qmc", "tpe", "cmaes", "gp", tunekit.samplers.TPESampler()]
)
def test_seeded_search_is_reproducible_and_picklable(sampler):
    search = SearchCV(
        RecordingEstimator(), {"x": stats.norm()}, sampler=sampler, n_trials=9, random_state=1
    )
    first = pickle.loads(pickle.dumps(search.fit(X, y)))
    assert clone(search).fit(X, y).cv_results_["params"] == first.cv_results_["params"]


def test_random_search_over_lists_samples_without_replacement():
    search = SearchCV(RecordingEstimator(), {"x": range(8)}, sampler="random", n_trials=99).fit(
        X, y
    )
    assert sorted(search.cv_results_["param_x"]) == list(range(8))


def test_pruner_skips_folds_and_pruned_candidates_rank_last():
    pruner = tunekit.pruners.MedianPruner(n_startup_trials=2)
    search = SearchCV(RecordingEstimator(), {"x": [1, 2, 9, 3]}, sampler="grid", pruner=pruner).fit(
        X, y
    )
    assert RecordingEstimator.fits.count(9) == 1
    assert list(search.cv_results_["rank_test_score"]) == [3, 2, 4, 1]


@pytest.mark.parametrize(
    "search",
    [
        SearchCV(RecordingEstimator(), {"x": stats.norm()}, n_trials=9, random_state=0),
        SearchCV(RecordingEstimator(), {"x": range(9)}, sampler="grid"),
        HalvingSearchCV(RecordingEstimator(), {"x": stats.norm()}, n_candidates=6, random_state=0),
    ],
)
def test_interrupted_fit_resumes(search, path):
    expected_params = clone(search).fit(X, y).cv_results_["params"]
    n_fits, search = len(RecordingEstimator.fits), clone(search).set_params(storage=path)
    RecordingEstimator.fits.clear()
    RecordingEstimator.interrupt_at = 37
    with pytest.raises(KeyboardInterrupt):
        search.fit(X, y)
    assert clone(search).fit(X, y).cv_results_["params"] == expected_params
    assert len(RecordingEstimator.fits) == n_fits + 2


def test_fingerprint_is_stable_across_processes(spawn, path):
    script = """
        from scipy.stats import loguniform
        from sklearn import datasets, svm
        tunekit.sklearn.SearchCV(
            svm.SVC(), {"C": loguniform(0.1, 9)}, n_trials=int(sys.argv[2]), storage=sys.argv[1],
            scoring=lambda model, X, y: model.score(X, y) in {0.5, 1.0, "a", "b"},
        ).fit(*datasets.load_iris(return_X_y=True, as_frame=True))
    """
    for count in (2, 3):
        wait_for_output(spawn(script, path, count))
    assert get_states(tunekit.load_study(storage=path)) == ["COMPLETE"] * 3


def test_different_data_folds_or_estimator_create_separate_studies(path):
    search = SearchCV(RecordingEstimator(), {"x": [1, 2]}, storage=path, study_name="s")
    cross_val_score(search, X, y, cv=3)
    for changes in [{}, {}, {"cv": 3}, {"estimator__other": 1}, {"scoring": lambda *_: 0}]:
        clone(search).set_params(**changes).fit(X, y)
    assert len(tunekit.get_all_study_names(path)) == 3 + 4


def test_failed_fits_warn_or_raise():
    with pytest.warns(FitFailedWarning, match="5 fits failed out of 10"):
        SearchCV(TREE, {"max_depth": [-1, 2]}).fit(X, y)
    with pytest.raises(ValueError, match="All the 5 fits failed"):
        SearchCV(TREE, {"max_depth": [-1]}).fit(X, y)
    with pytest.raises(ValueError, match="max_depth"):
        SearchCV(TREE, {"max_depth": [-1, 2]}, error_score="raise").fit(X, y)


def test_only_methods_of_estimator_are_delegated():
    search = SearchCV(PCA(), {"n_components": [1, 2]}).fit(X)
    assert search.inverse_transform(search.transform(X)).shape == X.shape
    assert not hasattr(search, "predict")
    assert not hasattr(search.set_params(refit=False), "transform")


def test_changed_function_or_constant_creates_new_study(path):
    source = """
LIMIT = {limit}
def metric(a, b): return float((a {operator} b).mean())
def space(trial): return {{"max_depth": LIMIT}}
"""
    scores = []
    for limit, operator in [(1, "=="), (1, "=="), (1, "!="), (9, "!=")]:
        exec(source.format(limit=limit, operator=operator), namespace := {"__name__": "script"})
        options = {"scoring": make_scorer(namespace["metric"]), "n_trials": 1, "storage": path}
        scores.append(SearchCV(TREE, namespace["space"], **options).fit(X, y).best_score_)
    assert len(set(scores)) == len(tunekit.get_all_study_names(path)) == 3


@pytest.mark.parametrize("search_class", [SearchCV, HalvingSearchCV])
def test_repr_masks_storage_password(search_class):
    url = "postgresql://me:hunter2@127.0.0.1/db"
    search = clone(search_class(TREE, {"max_depth": [1]}, storage=url))
    pipeline = Pipeline([("search", search)])
    assert "hunter2" not in f"{search!r} {pipeline!r} {pipeline._repr_html_()}"
    assert search.storage == url


def test_search_starts_from_estimator_params_and_respects_total_cost():
    X, y = load_iris(return_X_y=True)
    space = {"C": stats.loguniform(1e-3, 1e3), "kernel": ["poly", "rbf"], "degree": [4, 5]}
    first = SearchCV(SVC(C=2.5), space, n_trials=6, random_state=0).fit(X, y)
    assert first.cv_results_["params"][0].items() >= {"C": 2.5, "kernel": "rbf"}.items()
    search = clone(SearchCV(SVC(), space, total_cost=0.2, learn_from=[first.study_])).fit(X, y)
    costs = [trial.cost for trial in search.study_.trials]
    assert sum(costs[:-1]) < 0.2 <= sum(costs)
    assert search.study_.history.sources


@pytest.mark.parametrize("frozen", [False, True])
def test_discrete_distribution_preserves_values_and_types(frozen):
    discrete = stats.rv_discrete(values=([0.1, 0.5, 0.9], [0.3, 0.4, 0.3]))
    space = {"C": discrete() if frozen else discrete, "degree": stats.poisson(2, loc=1)}
    search = SearchCV(SVC(), space, n_trials=15, sampler="random", random_state=0)
    candidates = search.fit(*load_iris(return_X_y=True)).cv_results_["params"]
    assert {params["C"] for params in candidates} == {0.1, 0.5, 0.9}
    assert {type(params["degree"]) for params in candidates} == {int}


def test_halving_handles_rare_class_and_raises_if_no_candidate_is_scored():
    data = make_classification(1000, weights=[0.95], random_state=0)
    space = {"C": stats.loguniform(1e-3, 10)}
    search = HalvingSearchCV(SVC(), space, scoring="roc_auc", random_state=0).fit(*data)
    assert search.n_resources_[0] == 20
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    with pytest.raises(ValueError, match=r"(?s)increase min_resources.*n_neighbors"):
        HalvingSearchCV(KNeighborsClassifier(), {"n_neighbors": stats.randint(30, 99)}).fit(*data)


def test_multiprocessing_backend_works_and_concurrent_fits_leave_logging_enabled(caplog):
    data = load_iris(return_X_y=True)
    with joblib.parallel_config(backend="multiprocessing"):
        assert SearchCV(SVC(), {"C": [1, 2]}, n_jobs=2).fit(*data).best_score_ > 0.9
    with ThreadPoolExecutor(3) as pool:
        searches = [SearchCV(SVC(), {"C": range(1, size)}) for size in (4, 9, 14)]
        list(pool.map(lambda search: search.fit(*data), searches))
    tunekit.create_study().optimize(lambda trial: None, n_trials=1)
    assert "Trial 0 failed" in caplog.text


def test_space_function_resamples_when_require_fails():
    def suggest_params(trial):
        depth, leaf = trial.suggest_int("depth", 1, 9), trial.suggest_int("leaf", 1, 9)
        trial.require(depth > leaf + 3)
        return {"max_depth": depth, "min_samples_leaf": leaf}

    search = SearchCV(DecisionTreeClassifier(), suggest_params, n_trials=6, cv=2).fit(X, y)
    candidates = search.cv_results_["params"]
    assert len(candidates) == 6
    assert all(params["max_depth"] > params["min_samples_leaf"] + 3 for params in candidates)


@pytest.mark.filterwarnings("ignore:.*sample_weight")
def test_nested_search_with_sample_weight_matches_sklearn():
    def fit_nested(create_search):
        inner = create_search(DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3]})
        outer = create_search(inner, {"estimator__min_samples_leaf": [1, 9]})
        outer.fit(X, y, sample_weight=1 + np.arange(len(y)) % 3)
        return outer.cv_results_["mean_test_score"]

    scores = fit_nested(
        lambda *arguments: SearchCV(*arguments, sampler="grid", cv=2, pre_dispatch=1)
    )
    assert scores.tolist() == fit_nested(lambda *arguments: GridSearchCV(*arguments, cv=2)).tolist()


class TaskLogger(FitCallback):
    def __init__(self, path):
        self.path = path

    def on_fit_task_end(self, estimator, context):
        with self.path.open("a") as file:
            print(context.task_name, context.task_id, file=file)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_callbacks_receive_same_tasks_as_in_sklearn(n_jobs, tmp_path):
    def list_tasks(search):
        search.set_callbacks(TaskLogger(path := tmp_path / type(search).__name__)).fit(X, y)
        return sorted(path.read_text().splitlines())

    arguments = DecisionTreeClassifier(), {"max_depth": [1, 3]}
    search = SearchCV(*arguments, sampler="grid", cv=2, n_jobs=n_jobs)
    assert list_tasks(search) == list_tasks(GridSearchCV(*arguments, cv=2))
    assert get_tags(SearchCV(Ridge(solver="svd"), {})).array_api_support


def test_changed_estimator_code_creates_new_study(path):
    def fit_search(source):
        exec(
            f"class Model(Ridge):\n def score(self, X, y): return {source}",
            scope := {"Ridge": Ridge},
        )
        return SearchCV(scope["Model"](), {"alpha": [1]}, storage=path, cv=2).fit(X, y)

    assert [fit_search(source).best_score_ for source in "121"] == [1, 2, 1]
    assert len(tunekit.get_all_study_names(path)) == 2

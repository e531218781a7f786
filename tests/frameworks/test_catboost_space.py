import catboost
import pytest
from sklearn.datasets import load_iris

from tests.libraries import assert_bounds_are_accepted
from tunekit.sklearn import SearchCV

OPTIONS = {"iterations": 2, "verbose": False, "allow_writing_files": False, "thread_count": 1}


@pytest.mark.parametrize("overrides", [{}, {"bootstrap_type": "Bayesian"}, {"max_depth": 3}])
def test_catboost_accepts_bounds_of_its_space(overrides):
    assert_bounds_are_accepted("catboost", catboost.CatBoostRegressor, OPTIONS | overrides)


def test_search_without_space_tunes_multiclass_catboost():
    search = SearchCV(catboost.CatBoostClassifier(**OPTIONS), n_trials=2, cv=2, error_score="raise")
    assert "l2_leaf_reg" in search.fit(*load_iris(return_X_y=True)).best_params_

"""Delegation of `predict` and similar methods to the best estimator."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted


def _create_delegate(name: str) -> Any:
    def is_available(search: DelegatingEstimator) -> bool:
        search._require_refit(name)
        getattr(getattr(search, "best_estimator_", search.estimator), name)
        return True

    def call_best_estimator(self: DelegatingEstimator, X: Any) -> Any:
        return getattr(self._get_best_estimator(name), name)(X)

    call_best_estimator.__name__ = call_best_estimator.__qualname__ = name
    call_best_estimator.__doc__ = f"Call `{name}` of the best estimator."
    decorate: Callable[[Any], Any] = available_if(is_available)
    return decorate(call_best_estimator)


class DelegatingEstimator(MetaEstimatorMixin, CallbackSupportMixin, BaseEstimator):  # type: ignore[misc]
    estimator: Any
    refit: Any

    predict = _create_delegate("predict")
    predict_proba = _create_delegate("predict_proba")
    predict_log_proba = _create_delegate("predict_log_proba")
    decision_function = _create_delegate("decision_function")
    score_samples = _create_delegate("score_samples")
    transform = _create_delegate("transform")
    inverse_transform = _create_delegate("inverse_transform")

    # scikit-learn's NotFittedError is an AttributeError, so `hasattr` works on these.
    @property
    def classes_(self) -> Any:
        return self._get_best_estimator("classes_").classes_

    @property
    def n_features_in_(self) -> Any:
        return self._get_best_estimator("n_features_in_").n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self._get_best_estimator("feature_names_in_").feature_names_in_

    def _get_best_estimator(self, attribute: str) -> Any:
        self._require_refit(attribute)
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _require_refit(self, attribute: str) -> None:
        if not self.refit:
            raise AttributeError(f"{attribute} requires the best estimator; got refit=False.")

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.transformer_tags = inner.transformer_tags
        tags.input_tags.pairwise = inner.input_tags.pairwise
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.array_api_support = inner.array_api_support
        return tags

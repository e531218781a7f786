"""Resumable scikit-learn search estimators that run on a study."""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError:
    raise ImportError("tunekit.sklearn requires scikit-learn: pip install scikit-learn") from None

from tunekit.sklearn.halving import HalvingSearchCV
from tunekit.sklearn.search import SearchCV

__all__ = ["HalvingSearchCV", "SearchCV"]

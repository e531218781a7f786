"""Fitting and scoring one candidate on one fold."""

import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags, indexable  # All documented as public.

#: The training and the test indices.
Split = tuple[Any, Any]
#: Keys: fit_time, score_time, test and train (each by metric), and fit_error or score_error.
FoldResult = dict[str, Any]


def count_samples(data: Any) -> int | None:
    if isinstance(data, str | Mapping):
        return None
    if shape := getattr(data, "shape", None):
        return int(shape[0])
    return len(data) if hasattr(data, "__len__") and not hasattr(data, "shape") else None


def clone_with_params(estimator: Any, params: Mapping[str, Any]) -> Any:
    # The values are cloned too, because fitting would mutate any that are estimators.
    return clone(estimator).set_params(**clone(dict(params), safe=False))


def fit_estimator(estimator: Any, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
    estimator.fit(*([X] if y is None else [X, y]), **fit_params)


@contextmanager
def notify_callbacks(
    context: Any, caller: Any, model: Any, data: Any, metadata: Mapping[str, Any]
) -> Iterator[None]:
    """Call the scikit-learn task begin and end hooks around the block, unless `context` is None."""
    if context is None:
        yield
        return
    arguments = {"estimator": caller, "X": data[0], "y": data[1]}
    with nullcontext() if model is None else context.propagate_callback_context(model):
        context.call_on_fit_task_begin(**arguments, metadata=metadata.get("on_fit_task_begin"))
        try:
            yield
        finally:
            context.call_on_fit_task_end(**arguments, metadata=metadata.get("on_fit_task_end"))


@dataclass(frozen=True)
class Task:
    """The data and settings shared by all candidates."""

    estimator: Any
    X: Any
    y: Any
    #: Each scorer with its metadata, by name.
    scorers: Mapping[str, tuple[Any, Mapping[str, Any]]]
    fit_params: Mapping[str, Any]
    error_score: Any
    return_train_score: bool
    #: The search, if it has callbacks, and their metadata.
    caller: Any = None
    callback_params: Mapping[str, Any] = field(default_factory=dict)

    def evaluate_fold(
        self, params: Mapping[str, Any], split: Split, context: Any = None
    ) -> FoldResult:
        model = clone_with_params(self.estimator, params)
        data = self._select_rows(model, split[0], split[0])
        metadata = {k: self._slice_metadata(v, split[0]) for k, v in self.callback_params.items()}
        with notify_callbacks(context, self.caller, model, data, metadata):
            return self._fit_and_score(model, data, split)

    def _fit_and_score(self, model: Any, data: Any, split: Split) -> FoldResult:
        train, test = split
        result: FoldResult = {"fit_time": 0.0, "score_time": 0.0, "test": {}, "train": {}}
        start = time.perf_counter()
        try:
            fit_estimator(model, data[0], data[1], self._slice_metadata(self.fit_params, train))
        except Exception:
            if self.error_score == "raise":
                raise
            result["fit_error"] = traceback.format_exc()[-4000:]
        result["fit_time"] = time.perf_counter() - start
        if "fit_error" not in result:
            self._score_model(result, "test", model, self._select_rows(model, test, train), test)
            result["score_time"] = time.perf_counter() - start - result["fit_time"]
            if self.return_train_score:
                self._score_model(result, "train", model, data, train)
        return result

    def _score_model(self, result: FoldResult, key: str, model: Any, data: Any, rows: Any) -> None:
        for name, (scorer, metadata) in self.scorers.items():
            arguments = data if data[1] is not None else data[:1]
            try:
                score = scorer(model, *arguments, **self._slice_metadata(metadata, rows))
            except Exception:
                if self.error_score == "raise":
                    raise
                result["score_error"] = traceback.format_exc()[-4000:]
                continue
            for metric, value in (score if isinstance(score, Mapping) else {name: score}).items():
                try:
                    result[key][metric] = float(value)
                except TypeError, ValueError:
                    raise ValueError(f"scoring must return a number; got {value!r}.") from None

    def _select_rows(self, model: Any, rows: Any, train: Any) -> tuple[Any, Any]:
        X = _safe_indexing(self.X, rows)
        if get_tags(model).input_tags.pairwise:
            if np.shape(self.X)[0] != np.shape(self.X)[-1]:
                raise ValueError(
                    f"X should be a square kernel matrix; got shape {np.shape(self.X)}."
                )
            X = _safe_indexing(X, train, axis=1)
        return X, None if self.y is None else _safe_indexing(self.y, rows)

    def _slice_metadata(self, metadata: Mapping[str, Any], rows: Any) -> dict[str, Any]:
        n_samples = count_samples(self.X)
        return {
            key: _safe_indexing(indexable(value)[0], rows) if _has_rows(value, n_samples) else value
            for key, value in metadata.items()
        }


def _has_rows(value: Any, n_samples: int | None) -> bool:
    is_wrapped_array = hasattr(value, "__array__") and not hasattr(value, "__len__")
    return count_samples(np.asarray(value) if is_wrapped_array else value) == n_samples

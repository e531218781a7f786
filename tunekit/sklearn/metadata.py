"""Scorer construction, and routing of `fit` parameters to the estimator, splitter and scorers."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import sklearn
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

SINGLE_METRIC = "score"


class RoutedMetadata(NamedTuple):
    estimator: Mapping[str, Any]
    splitter: Mapping[str, Any]
    #: Each scorer with its metadata, by name.
    scorers: dict[str, tuple[Any, Mapping[str, Any]]]
    #: The callbacks' metadata, by hook name.
    callbacks: Mapping[str, Any]


def has_named_metrics(scoring: Any) -> bool:
    return isinstance(scoring, Mapping | list | tuple | set)


def build_scorers(search: Any) -> dict[str, Any]:
    scoring = search.scoring
    if not has_named_metrics(scoring):
        return {SINGLE_METRIC: check_scoring(search.estimator, scoring)}
    check_scoring(search.estimator, scoring)  # Validates the collection as a whole.
    names = sorted(scoring) if isinstance(scoring, set) else scoring
    named = scoring if isinstance(scoring, Mapping) else {name: name for name in names}
    return {name: check_scoring(search.estimator, item) for name, item in named.items()}


def build_router(search: Any) -> Any:
    router = MetadataRouter(owner=type(search).__name__)
    to_fit = MethodMapping().add(caller="fit", callee="fit")
    router.add(estimator=search.estimator, method_mapping=to_fit)
    router.add(splitter=search.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    to_score = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
    scorers = {f"scorer_{name}": scorer for name, scorer in build_scorers(search).items()}
    return router.add(method_mapping=to_score, **scorers)


def route_metadata(search: Any, method: str, params: dict[str, Any]) -> RoutedMetadata:
    scorers = build_scorers(search)
    if sklearn.get_config()["enable_metadata_routing"] and params:
        routed = process_routing(search, method, **params)
        return RoutedMetadata(
            routed.estimator.get("fit", {}),
            routed.splitter.get("split", {}),
            {name: (scorer, routed[f"scorer_{name}"].score) for name, scorer in scorers.items()},
            routed.get("callback", {}),
        )
    if method == "score" and params:
        raise ValueError(f"score requires enable_metadata_routing=True to accept {list(params)}.")
    fit_params = {key: value for key, value in params.items() if key != "groups"}
    weights = params.get("sample_weight")
    return RoutedMetadata(
        fit_params,
        {"groups": params.get("groups")},
        {name: (scorer, _route_weights(scorer, weights)) for name, scorer in scorers.items()},
        search._get_manual_callback_params(weights),
    )


def _route_weights(scorer: Any, weights: Any) -> dict[str, Any]:
    """Return `weights` as keyword arguments if `scorer` accepts them. Used if routing is off."""
    if weights is None:
        return {}
    if hasattr(scorer, "_accept_sample_weight"):
        accepts_weights = scorer._accept_sample_weight()
    else:
        accepts_weights = "sample_weight" in inspect.signature(scorer).parameters
    if not accepts_weights:
        message = f"{scorer} does not accept sample_weight, so its scores are unweighted."
        warnings.warn(message, stacklevel=4)
    return {"sample_weight": weights} if accepts_weights else {}

"""Conversion of scikit-learn's `param_distributions` to a function of a trial."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tunekit.core.params import Param
from tunekit.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    OrdinalDistribution,
)
from tunekit.space.declared import DeclaredSpace, Dimension
from tunekit.trial import BaseTrial
from tunekit.trial.base import NO_DEFAULT, check_default
from tunekit.utils.values import get_identity_key, to_builtin_types

#: The trial parameter that selects one of several dicts, and a key that no estimator can have.
_SUBSPACE, _SUBSPACE_KEY = "subspace", " "
#: The probability mass excluded from each tail of a distribution that is searched by quantile.
_TAIL_MASS = 1e-3
_N_RVS_SAMPLES = 500


class _ParamMapping(NamedTuple):
    """A trial parameter's distribution and its conversion to the estimator's parameter value."""

    distribution: BaseDistribution
    to_value: Callable[[Any], Any] = lambda value: value
    #: The trial parameter's values in the user's order. Empty if they cannot be enumerated.
    labels: Sequence[Any] = ()
    suffix: str = ""
    #: The inverse of `to_value`.
    from_value: Callable[[Any], Any] = lambda value: value

    def convert_default(self, value: Any) -> Any:
        """Convert the estimator's `value` to a trial value, or to `NO_DEFAULT` if out of range."""
        with suppress(TypeError, ValueError):
            return check_default(Param("", self.distribution), self.from_value(value))
        return NO_DEFAULT


class Space:
    def __init__(self, spec: Any, defaults: Mapping[str, Any] | None = None) -> None:
        """Parse `spec` (`param_distributions`). `defaults` are the estimator's current values."""
        self._function = spec if callable(spec) else None
        dicts = [] if self._function else [spec] if isinstance(spec, Mapping) else spec
        if not isinstance(dicts, Sequence) or not all(isinstance(p, Mapping) for p in dicts):
            raise TypeError(
                "param_distributions must be a dict, a list of dicts or a function of a trial; "
                f"got {spec!r}."
            )
        if not dicts and not self._function:
            raise ValueError(f"param_distributions must not be an empty list; got {spec!r}.")
        self._dicts = [{key: _map_param(key, d[key]) for key in sorted(d)} for d in dicts]
        self._declared = DeclaredSpace(self._list_dimensions(defaults or {}))

    def _list_dimensions(self, defaults: Mapping[str, Any]) -> Iterator[Dimension]:
        if has_choice := len(self._dicts) > 1:
            choices = CategoricalDistribution(range(len(self._dicts)))
            yield Dimension(Param(_SUBSPACE, choices), key=_SUBSPACE_KEY)
        for index, entry in enumerate(self._dicts):
            for key, item in entry.items():
                default = item.convert_default(defaults[key]) if key in defaults else NO_DEFAULT
                param = Param(self._get_param_name(key, index), item.distribution)
                condition = {_SUBSPACE: [index]} if has_choice else {}
                yield Dimension(param, default, condition, key, item.to_value)

    @property
    def keys(self) -> set[str]:
        return {key for entry in self._dicts for key in entry}

    @property
    def size(self) -> float:
        sizes = (math.prod(d.distribution.size for d in entry.values()) for entry in self._dicts)
        return math.inf if self._function else sum(sizes)

    @property
    def is_grid(self) -> bool:
        has_labels = all(d.labels for entry in self._dicts for d in entry.values())
        return has_labels and not self._function

    def suggest_candidate(self, trial: BaseTrial) -> dict[str, Any]:
        """Return the estimator's parameters for `trial`, or the stored ones if it has finished."""
        if self._function:
            params = self._function(trial)
            if not isinstance(params, Mapping):
                raise TypeError(f"param_distributions must return a dict; got {params!r}.")
            return dict(params)
        return {k: v for k, v in self._declared.suggest_values(trial).items() if k != _SUBSPACE_KEY}

    def iterate_grid_points(self, indices: Iterable[int]) -> Iterator[dict[str, Any]]:
        """Yield the trial parameters of the grid points at `indices`, in scikit-learn's order."""
        sizes = (math.prod(len(item.labels) for item in entry.values()) for entry in self._dicts)
        starts = [0, *accumulate(sizes)]
        for index in indices:
            subspace = bisect_right(starts, index) - 1
            entry, index = self._dicts[subspace], index - starts[subspace]
            point = {_SUBSPACE: subspace} if len(self._dicts) > 1 else {}
            for key, item in reversed(entry.items()):
                index, position = divmod(index, len(item.labels))
                point[self._get_param_name(key, subspace)] = item.labels[position]
            yield point

    def _get_param_name(self, key: str, index: int) -> str:
        """Return the trial parameter name for `key` in the dict at `index`.

        Dicts with the same distribution for `key` share one parameter, so the sampler pools them.
        """
        item = self._dicts[index][key]
        is_shared = all(d[key].distribution == item.distribution for d in self._dicts if key in d)
        return key + item.suffix + ("" if is_shared else f" [{index}]")


def _map_param(key: str, spec: Any) -> _ParamMapping:
    if isinstance(spec, BaseDistribution):
        is_listable = spec.size <= 100_000
        labels = [spec.nth(i) for i in range(int(spec.size))] if is_listable else []
        return _ParamMapping(spec, labels=labels)
    if hasattr(spec, "ppf") and hasattr(spec, "support"):
        return _map_quantiles(spec)
    if hasattr(spec, "rvs"):
        state = np.random.RandomState(0)
        samples = [spec.rvs(random_state=state) for _ in range(_N_RVS_SAMPLES)]
        distinct = {get_identity_key(_get_label(value)): value for value in samples}
        return _map_choices(list(distinct.values()))._replace(labels=())
    if isinstance(spec, str | Mapping | set) or not isinstance(spec, Iterable):
        raise TypeError(f"Parameter {key!r} must be a list or a distribution; got {spec!r}.")
    if not (values := list(spec)):
        raise ValueError(f"Parameter {key!r} must have at least one value; got {spec!r}.")
    return _map_choices(values)


def _map_quantiles(frozen: Any) -> _ParamMapping:
    low, high = frozen.support()
    family = getattr(getattr(frozen, "dist", None), "name", "")
    # These three are stored as values instead of quantiles, which is easier to read.
    if family == "randint":
        return _ParamMapping(IntDistribution(int(low), int(high)))
    if family == "uniform":
        return _ParamMapping(FloatDistribution(low, high))
    if family in ("loguniform", "reciprocal") and math.isclose(frozen.median() ** 2, low * high):
        return _ParamMapping(FloatDistribution(low, high, log=True))
    # A discrete distribution's values need not be integers, as with `rv_discrete(values=...)`.
    xk = np.asarray(getattr(getattr(frozen, "dist", frozen), "xk", 0))
    is_integer = hasattr(frozen, "pmf") and xk.dtype.kind in "iu" and frozen.ppf(0.5) % 1 == 0
    cast = int if is_integer else float
    quantiles = FloatDistribution(_TAIL_MASS, 1 - _TAIL_MASS)
    return _ParamMapping(
        quantiles,
        lambda quantile: cast(frozen.ppf(quantile)),
        suffix=" quantile",
        from_value=lambda value: float(frozen.cdf(value)),
    )


def _map_choices(values: list[Any]) -> _ParamMapping:
    by_label: dict[str, Any] = {}
    labels: list[Any] = []
    for value in values:
        label = _get_label(value)
        if get_identity_key(label) in by_label:
            label = f"{label} #{len(labels)}"
        by_label[get_identity_key(label)] = value
        labels.append(label)
    is_ordered = all(isinstance(x, Real) and not isinstance(x, bool) and x == x for x in labels)
    choices = OrdinalDistribution(sorted(labels)) if is_ordered else CategoricalDistribution(labels)
    return _ParamMapping(
        choices, lambda label: by_label[get_identity_key(label)], labels, from_value=_get_label
    )


def _get_label(value: Any) -> Any:
    """Return `value` if it is serialisable, or else a repr that is stable across processes."""
    try:
        return to_builtin_types(value)
    except TypeError:
        return " ".join(re.sub(r" at 0x\w+", "", repr(value), flags=re.IGNORECASE).split())[:200]

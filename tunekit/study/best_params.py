"""The parameters to use in production: the winner's, and defaults for those added since."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tunekit.analysis.confirmation import compute_confirmation
from tunekit.core.params import Param
from tunekit.core.records import COMPLETE, FAIL, Record
from tunekit.distributions import CategoricalDistribution
from tunekit.history import History
from tunekit.space.declared import NO_DEFAULT, DeclaredSpace, is_active
from tunekit.study.stored_space import read_stored_space
from tunekit.study.study import Study


def get_best_params(study: Study) -> tuple[int, bool, dict[str, Any]]:
    """Return the winner's trial number, whether it is confirmed, and its complete parameters."""
    number, history = study.best_trial.number, study.history
    record = history.records[number]
    confirmed = (
        compute_confirmation(history) if any(r.repeat_of for r in history.finished) else None
    )
    if confirmed:  # A repeat also has the parameters that were added before it ran.
        number, record = confirmed.original.number, confirmed.runs[-1]
    space = read_stored_space(study.handle.repository)
    params = _fill_declared(record.params, space) if space else _fill_inferred(record, history)
    return number, confirmed is not None, params


def _fill_declared(params: dict[str, Any], space: DeclaredSpace) -> dict[str, Any]:
    for dimension in space.dimensions:
        name, distribution = dimension.param.name, dimension.param.distribution
        default = distribution.nth(0) if distribution.size == 1 else dimension.default
        if default is not NO_DEFAULT and is_active(dimension.when, params):
            params.setdefault(name, default)
    return params


def _fill_inferred(best: Record, history: History) -> dict[str, Any]:
    """Add each default, unless the trials show that its parameter belongs to another branch."""
    params, defaults = best.params, history.defaults
    if not (missing := defaults.keys() - params.keys()):
        return params
    # A pruned or running trial may lack a parameter only because it has not reached it.
    trials = [(r, r.params) for r in history.records if r.state is not FAIL and r.space]
    names = dict.fromkeys(name for _, values in trials for name in values if name in missing)
    for name in names:
        # A union field is the parent of the names below it, and its branches may share a name.
        parents = [name[:index] for index, character in enumerate(name) if character == "."]
        branch = [
            (record, values)
            for record, values in trials
            if all(values.get(parent) == params.get(parent) for parent in parents)
        ]
        if _is_active_in(params, name, branch):
            own = (r.defaults[name] for r, _ in reversed(branch) if name in r.defaults)
            params[name] = next(own, defaults[name])
    return params


def _is_active_in(
    params: Mapping[str, Any], name: str, trials: Sequence[tuple[Record, Mapping[str, Any]]]
) -> bool:
    """Return whether the current objective would suggest `name`, given `params`."""
    having = [(record, values) for record, values in trials if name in values]
    if not having:
        return False
    first, latest = having[0][0], having[-1][0]
    lacking = [(r, values) for r, values in trials if name not in values and r.state is COMPLETE]
    later = [values for record, values in lacking if record.number > first.number]
    # Without later counterexamples, the earlier trials may simply predate the parameter.
    counterexamples = later or [values for _, values in lacking]
    preceding = latest.space[: [param.name for param in latest.space].index(name)]
    verdicts = []
    for parent in preceding:
        is_categorical = isinstance(parent.distribution, CategoricalDistribution)
        if is_categorical or (later and parent.distribution.size < float("inf")):
            allowed = [values[parent.name] for _, values in having if parent.name in values]
            is_allowed = _create_condition(parent, allowed, counterexamples)
            if is_allowed:
                verdicts.append(parent.name in params and is_allowed(params[parent.name]))
    return all(verdicts) and bool(verdicts or not later)


def _create_condition(
    parent: Param, allowed: Sequence[Any], counterexamples: Sequence[Mapping[str, Any]]
) -> Callable[[Any], bool] | None:
    """Return a condition on `parent` that holds for `allowed` and for no counterexample, if any."""
    to_unit = parent.distribution.to_unit
    units = {to_unit(value) for value in allowed}
    low, high = min(units), max(units)
    conditions: list[Callable[[Any], bool]] = [lambda value: to_unit(value) in units]
    if not isinstance(parent.distribution, CategoricalDistribution):
        conditions = [lambda value: to_unit(value) >= low, lambda value: to_unit(value) <= high]
    others = [values[parent.name] for values in counterexamples if parent.name in values]
    return next((holds for holds in conditions if others and not any(map(holds, others))), None)

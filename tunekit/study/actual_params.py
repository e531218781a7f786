"""Storing the parameter values that were really run, which may be outside their distributions."""

from collections.abc import Iterable, Mapping
from typing import Any

from tunekit.core.params import Param, intern_space
from tunekit.core.records import Record
from tunekit.core.transitions import Amendment, InvalidTransitionError
from tunekit.distributions import ChoiceDistribution, FloatDistribution, OrdinalDistribution
from tunekit.repository import StudyRepository
from tunekit.space.declared import DeclaredSpace, is_active
from tunekit.study.stored_space import read_stored_space
from tunekit.trial.base import check_cost
from tunekit.utils.validation import suggest_similar_name
from tunekit.utils.values import convert_params, get_identity_key

_ANY_NUMBER = FloatDistribution(0, 1)


def get_latest_params(records: Iterable[Record]) -> dict[str, Param]:
    """Return each name's parameter in the last of `records` that has it."""
    spaces = dict.fromkeys(reversed([record.space for record in records]))
    return {param.name: param for space in reversed(spaces) for param in space}


def add_choices(param: Param, values: Iterable[Any]) -> Param:
    """Return `param` with `values` among its choices, because a record stores a choice's index."""
    distribution = param.distribution
    if not isinstance(distribution, ChoiceDistribution):
        return param
    distinct = {get_identity_key(value): value for value in values}.values()
    if not (added := [value for value in distinct if not distribution.contains(value)]):
        return param
    choices = [*distribution.choices, *added]
    is_numeric = all(isinstance(choice, int | float) for choice in choices)
    if isinstance(distribution, OrdinalDistribution) and is_numeric:
        choices.sort(reverse=choices[0] > distribution.choices[-1])
    return Param(param.name, type(distribution)(choices))


def encode_actual_value(param: Param, value: Any) -> float:
    """Return the code of `value`. An integer parameter keeps a fraction."""
    if isinstance(value, float) and not value.is_integer():
        is_choice = isinstance(param.distribution, ChoiceDistribution)
        return (param.distribution if is_choice else _ANY_NUMBER).encode(value)
    return param.distribution.encode(value)


def replace_params(
    record: Record,
    changes: Mapping[str, Any],
    space: DeclaredSpace | None,
    known: Mapping[str, Param],
) -> Record:
    """Return `record` with `changes`. `space` and `known` describe the names that it lacks."""
    dimensions = space.dimensions if space else ()
    params = {**known, **{d.param.name: d.param for d in dimensions}}
    params |= {param.name: param for param in record.space}
    values = record.params | dict(changes)
    changed = set(changes)
    for dimension in dimensions:
        name = dimension.param.name
        if not is_active(dimension.when, values):
            if name in changes:
                raise ValueError(f"parameter {name!r} is active only when {dimension.when}.")
            if name in values and not changed.isdisjoint(dimension.when):
                del values[name]
                changed.add(name)
        elif name not in values and not changed.isdisjoint(dimension.when):
            raise ValueError(f"parameter {name!r} needs a value when {dimension.when}.")
    codes = dict(zip(record.space, record.codes, strict=True))
    encoded = {}
    for name, value in values.items():
        if name not in params:
            raise ValueError(f"there is no parameter {name!r}.{suggest_similar_name(name, params)}")
        if name not in changes:
            encoded[params[name]] = codes[params[name]]
            continue
        try:
            param = add_choices(params[name], [value])
            encoded[param] = encode_actual_value(param, value)
        except ValueError as error:
            raise ValueError(f"parameter {name!r}: {str(error).rstrip('.')}.") from None
    if encoded == codes:
        return record
    new_space = intern_space(tuple(encoded))
    return record._replace(space=new_space, codes=tuple(encoded.values()), is_baseline=False)


def create_amendment(
    repository: StudyRepository, params: Mapping[str, Any] | None, cost: float | None
) -> Amendment:
    """Return a function that applies the `params` and `cost` arguments of `tell` to a record."""
    changes = {} if params is None else convert_params(params)
    amount = None if cost is None else check_cost(cost)
    space = read_stored_space(repository) if changes else None

    def amend_record(record: Record) -> Record:
        if amount is not None:
            record = record._replace(declared_cost=amount)
        if not changes:
            return record
        known = {}
        if changes.keys() - record.params.keys():
            known = repository.read_cached(lambda index: get_latest_params(index.trials))
        try:
            return replace_params(record, changes, space, known)
        except ValueError as error:
            message = f"Invalid params: {error} Trial {record.number} is unchanged."
            raise InvalidTransitionError(message) from None

    return amend_record

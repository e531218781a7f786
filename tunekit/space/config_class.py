"""Search spaces that are declared by the annotations of a dataclass or a pydantic model."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, EnumType
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from tunekit.core.params import Param, require_param_count
from tunekit.distributions import BaseDistribution, CategoricalDistribution, ChoiceDistribution
from tunekit.space.config_fields import (
    ConfigField,
    create_instance,
    is_config_class,
    list_fields,
    split_annotation,
)
from tunekit.space.declared import NO_DEFAULT, DeclaredSpace, Dimension, ParamSource
from tunekit.utils.values import MAX_DEPTH, replace_enum_member

_Conditions = Mapping[str, Sequence[Any]]


class Tunable:
    """Marks a field for `Trial.suggest_config`, as in `Annotated[bool, Tunable]`.

    The field's type lists the choices: a `Literal`, an `Enum`, `bool`, or a union of these, None
    and configuration classes.
    """


class _Value(NamedTuple):
    """A tuned field."""

    param_name: str
    #: The enum member or `_Group` that each label stands for. Other values stand for themselves.
    labels: Mapping[str, Any]


class _Group(NamedTuple):
    """A configuration class, and those of its fields that are tuned or contain tuned fields."""

    cls: type
    children: Mapping[str, tuple[ConfigField, _Value | _Group]]


def suggest_config(trial: ParamSource, cls: type) -> Any:
    if not is_config_class(cls):
        raise TypeError(f"cls must be a dataclass or a pydantic model class; got cls={cls!r:.80}.")
    space, root = _parse_class(cls)
    return _build_value(root, None, space.suggest_values(trial))


@lru_cache(maxsize=256)
def _parse_class(cls: type) -> tuple[DeclaredSpace, _Group]:
    parser = _Parser()
    root = parser.parse_group(cls, None, "", {})
    if not parser.dimensions:
        raise ValueError(
            f"{cls.__name__} has no field to tune. Annotate one with a distribution or with "
            "tunekit.Tunable, as in `lr: Annotated[float, FloatDistribution(0, 1)]`."
        )
    return DeclaredSpace(parser.dimensions), root


def _build_value(node: _Value | _Group, default: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(node, _Value):
        value = values[node.param_name]
        value = node.labels.get(value, value) if isinstance(value, str) else value
        return _build_value(value, default, values) if isinstance(value, _Group) else value
    template = default if type(default) is node.cls else None
    fields = {
        name: _build_value(child, _get_template(field, template), values)
        for name, (field, child) in node.children.items()
    }
    return create_instance(node.cls, template, fields)


def _get_template(field: ConfigField, template: Any) -> Any:
    """Like `_get_default`, but None for `default_factory=cls`, whose derived fields are stale."""
    is_plain = template is None and isinstance(field.create_default, type)
    return None if is_plain else _get_default(field, template)


def _get_default(field: ConfigField, template: Any) -> Any:
    """Return the value of `field` in `template`, the enclosing field's default, or its own."""
    if template is not None:
        return getattr(template, field.name)
    return field.create_default() if field.create_default else NO_DEFAULT


class _Parser:
    def __init__(self) -> None:
        self.dimensions: list[Dimension] = []

    def parse_group(self, cls: type, default: Any, prefix: str, when: _Conditions) -> _Group:
        if prefix.count(".") > MAX_DEPTH:
            raise ValueError(f"{cls.__name__} contains itself, or is over {MAX_DEPTH} levels deep.")
        template, children = default if type(default) is cls else None, {}
        for field in list_fields(cls):
            name = prefix + field.name
            if node := self._parse_field(field, template, name, when):
                children[field.name] = field, node
            elif field.is_required and template is None:
                raise TypeError(f"Field {name!r} of {cls.__name__} needs a default or a range.")
        return _Group(cls, children)

    def _parse_field(
        self, field: ConfigField, template: Any, name: str, when: _Conditions
    ) -> _Value | _Group | None:
        """Return the node of `field`, or None if it keeps its default."""
        marker = _find_marker(field, name)
        if not field.is_init:
            return None
        default = _get_default(field, template)
        if marker is not None:
            return self._parse_tuned_field(field, marker, default, name, when)
        cls = field.annotation if default is NO_DEFAULT else type(default)
        if not is_config_class(cls):
            return None
        group = self.parse_group(cls, default, f"{name}.", when)
        return group if group.children or (field.is_required and template is None) else None

    def _parse_tuned_field(
        self, field: ConfigField, marker: Any, default: Any, name: str, when: _Conditions
    ) -> _Value:
        options = list(_list_options(field.annotation))
        if isinstance(marker, BaseDistribution):
            distribution = marker
            is_choice = isinstance(marker, ChoiceDistribution)
            options = [item for item in options if is_choice and isinstance(item, Enum)]
        else:
            distribution = _create_choices(options, field, name)
        label = type(default).__name__ if is_config_class(type(default)) else default
        # None is the usual placeholder of an optional field, and not a value to start from.
        label = NO_DEFAULT if label is None and not distribution.contains(None) else label
        self.dimensions.append(Dimension(Param(name, distribution), label, when))
        require_param_count(len(self.dimensions))
        labels: dict[str, Any] = {item.name: item for item in options if isinstance(item, Enum)}
        for cls in filter(is_config_class, options):
            condition = {**when, name: [cls.__name__]}
            labels[cls.__name__] = self.parse_group(cls, default, f"{name}.", condition)
        return _Value(name, labels)


def _find_marker(field: ConfigField, name: str) -> Any:
    """Return the distribution or `Tunable` that annotates `field`, or None."""
    if _has_nested_marker(field.annotation):
        raise TypeError(
            f"Field {name!r} has a range inside its type {field.annotation}. "
            "Annotated must be outermost, as in Annotated[float | None, ...]."
        )
    markers = list(filter(_is_marker, field.metadata))
    if not markers:
        return None
    marker = markers[-1]  # An annotation overrides that of a type alias.
    if marker is not Tunable and not isinstance(marker, BaseDistribution | Tunable):
        raise TypeError(f"Field {name!r} requires a tunekit distribution; got {marker!r:.80}.")
    if not field.is_init:
        raise TypeError(f"Field {name!r} cannot be tuned, because it has init=False.")
    return marker


def _is_marker(item: Any) -> bool:
    """Also match a distribution class and Optuna's distributions, which must not be ignored."""
    cls = item if isinstance(item, type) else type(item)
    return issubclass(cls, BaseDistribution | Tunable) or cls.__module__ == "optuna.distributions"


def _has_nested_marker(annotation: Any, ancestors: tuple[Any, ...] = ()) -> bool:
    if annotation in ancestors:  # A recursive type alias.
        return False
    return any(
        any(map(_is_marker, metadata)) or _has_nested_marker(inner, (*ancestors, annotation))
        for inner, metadata in map(split_annotation, get_args(annotation))
    )


def _list_options(hint: Any) -> Iterator[Any]:
    """Yield the values of `hint`. A type that cannot be enumerated is yielded itself."""
    annotation, _ = split_annotation(hint)
    if get_origin(annotation) is Union:
        for member in get_args(annotation):
            yield from _list_options(member)
    elif get_origin(annotation) is Literal:
        yield from get_args(annotation)
    elif isinstance(annotation, EnumType):
        yield from annotation
    elif annotation is bool:
        yield from (False, True)
    else:
        yield None if annotation is type(None) else annotation


def _create_choices(options: Sequence[Any], field: ConfigField, name: str) -> BaseDistribution:
    labels = [o.__name__ if is_config_class(o) else replace_enum_member(o) for o in options]
    if not all(label is None or isinstance(label, str | int | float) for label in labels):
        raise TypeError(
            f"Field {name!r}: Tunable requires a Literal, an Enum, bool or a union of "
            f"configuration classes; got {field.annotation}. Annotate it with a distribution."
        )
    if len(set(map(repr, labels))) < len(labels):
        raise ValueError(f"Field {name!r}: the choices must have distinct names; got {labels}.")
    return CategoricalDistribution(labels)

"""One interface to the fields of dataclasses and pydantic models. pydantic is never imported."""

import dataclasses
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Annotated, Any, NamedTuple, TypeAliasType, get_origin, get_type_hints


class ConfigField(NamedTuple):
    name: str
    #: The type, without `Annotated`.
    annotation: Any
    metadata: tuple[Any, ...]
    #: Returns a new default value. None if there is no default that is known in advance.
    create_default: Callable[[], Any] | None
    is_required: bool
    is_init: bool = True


def is_config_class(cls: object) -> bool:
    return isinstance(cls, type) and (dataclasses.is_dataclass(cls) or _is_pydantic(cls))


def _is_pydantic(cls: type) -> bool:
    return hasattr(cls, "__pydantic_fields__")


def list_fields(cls: Any) -> list[ConfigField]:
    if _is_pydantic(cls):
        if not dataclasses.is_dataclass(cls):
            cls.model_rebuild()  # Resolves forward references.
        return [_convert_pydantic_field(*item) for item in cls.__pydantic_fields__.items()]
    try:
        hints = get_type_hints(cls, include_extras=True)
    except NameError as error:
        raise TypeError(
            f"Cannot resolve the annotations of {cls.__name__}: {error}. "
            "Define or import that name at module level."
        ) from None
    return [_convert_dataclass_field(field, hints[field.name]) for field in dataclasses.fields(cls)]


def _convert_dataclass_field(field: dataclasses.Field[Any], hint: Any) -> ConfigField:
    factory = None if field.default_factory is dataclasses.MISSING else field.default_factory
    if field.default is not dataclasses.MISSING:
        factory = partial(_get_constant, field.default)
    is_required = field.init and factory is None
    return ConfigField(field.name, *split_annotation(hint), factory, is_required, field.init)


def _get_constant(value: Any) -> Any:
    return value


def _convert_pydantic_field(name: str, info: Any) -> ConfigField:
    annotation, metadata = split_annotation(info.annotation)
    is_known = not info.is_required() and not info.default_factory_takes_validated_data
    factory = (info.default_factory or info.get_default) if is_known else None
    return ConfigField(name, annotation, (*metadata, *info.metadata), factory, info.is_required())


def split_annotation(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    """Return the type and the `Annotated` metadata of `hint`, resolving `type` aliases."""
    if isinstance(hint, TypeAliasType):
        return split_annotation(hint.__value__)
    if get_origin(hint) is not Annotated:
        return hint, ()
    annotation, metadata = split_annotation(hint.__origin__)
    return annotation, (*metadata, *hint.__metadata__)


def create_instance(cls: Any, template: Any, values: Mapping[str, Any]) -> Any:
    """Return a `cls` with `values`. Other fields are those of `template`, unless it is None."""
    if dataclasses.is_dataclass(cls):
        return cls(**values) if template is None else dataclasses.replace(template, **values)  # type: ignore[operator]
    names = () if template is None else template.model_fields_set
    inherited = {name: deepcopy(getattr(template, name)) for name in names}
    return cls.model_validate(inherited | dict(values), by_alias=False, by_name=True)

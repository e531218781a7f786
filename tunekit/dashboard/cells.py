"""Encoding of the trial table so that values survive JSON and JavaScript without loss."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from tunekit.core.params import Param
from tunekit.core.presentation import DisplayContext, get_display_state
from tunekit.core.records import FAIL, Record, group_rows_by_space
from tunekit.core.table import MISSING, build_columns
from tunekit.distributions import ChoiceDistribution
from tunekit.utils.labels import format_label, shorten_labels

_ATTRS = ["number", "value", "params", "constraints", "metrics", "user_attrs", "last_step"]
_ATTRS += ["datetime_start", "duration", "cost", "repeat_of", "n_cases", "n_retries"]
MAX_METRICS = 100
#: The maximum number of attribute and metric columns. The trial dialog shows all of them.
_MAX_KEYS = {"user_attrs": 50, "metrics": MAX_METRICS}
_KEYED_ATTRS = "constraints", "metrics", "user_attrs"
_MAX_TEXT_LENGTH = 300
_NAME_WIDTH, _CHOICE_WIDTH = 22, 28


def encode_number(value: float) -> Any:
    """Return `value`, or `[repr(value)]` if JSON or JavaScript cannot represent it exactly."""
    is_exact = math.isfinite(value) if isinstance(value, float) else abs(value) <= 2**53
    return value if is_exact else [repr(value)]


def encode_value(value: Any) -> Any:
    """Return a number or a boolean with its type, and any other value as its label."""
    return encode_number(value) if isinstance(value, int | float) else format_label(value)


def _encode_cell(value: Any) -> Any:
    if type(value) is float:
        return None if value is MISSING else encode_number(value)
    cell = encode_value(value)
    return cell[:_MAX_TEXT_LENGTH] if type(cell) is str else cell


def _get_column_key(attr: str, key: Any) -> str:
    if attr.startswith("value"):
        return f"value:{key or 0}"
    return f"{attr}:{key}" if attr in ("params", *_KEYED_ATTRS) else attr


class TableEncoder:
    """Encodes batches of records and tracks the columns seen so far."""

    def __init__(self, n_objectives: int, context: DisplayContext) -> None:
        self._n_objectives, self.context = n_objectives, context
        self._params: dict[str, Param] = {}
        #: Each parameter's past and current choices, by label.
        self._choices: dict[str, dict[str, Any]] = {}
        self._keys: dict[str, dict[Any, None]] = {attr: {} for attr in _KEYED_ATTRS}

    def add_columns(self, records: Sequence[Record]) -> None:
        for param in {param: None for space in group_rows_by_space(records) for param in space}:
            if self._params.get(param.name) is not param:
                self._params[param.name] = param
                if isinstance(param.distribution, ChoiceDistribution):
                    labels = {format_label(item): item for item in param.distribution.choices}
                    self._choices[param.name] = self._choices.get(param.name, {}) | labels
        for attr, keys in self._keys.items():
            keys |= {key: None for record in records for key in getattr(record, attr)}

    def describe_columns(self) -> dict[str, Any]:
        """Return the study-specific columns: parameters, constraints, metrics and attributes."""
        short_names = shorten_labels(list(self._params), _NAME_WIDTH)
        params: list[dict[str, Any]] = [
            {"name": name, "shortName": short_name, "isLog": param.distribution.axis.log}
            for (name, param), short_name in zip(self._params.items(), short_names, strict=True)
        ]
        for item, name in zip(params, self._params, strict=True):
            if choices := self._choices.get(name):
                item["choices"] = [self._encode_choice(name, value) for value in choices.values()]
                item["shortChoices"] = shorten_labels(list(choices), _CHOICE_WIDTH)
        keys = self._get_visible_keys()
        n_omitted = sum(len(self._keys[attr]) - len(keys[attr]) for attr in keys)
        return {"params": params, **keys, "nOmitted": n_omitted}

    def encode_cells(self, records: Sequence[Record]) -> dict[str, list[Any]]:
        """Return the cells of `records` by column key, such as "params:lr"."""
        n_objectives, context = self._n_objectives, self.context
        table = build_columns(records, _ATTRS, n_objectives, None, context, self._filter_keys)
        result = {}
        for (attr, key), cells in table.items():
            if attr == "params" and key in self._choices:
                result[f"params:{key}"] = [self._encode_choice(key, cell) for cell in cells]
            else:
                result[_get_column_key(attr, key)] = list(map(_encode_cell, cells))
        result["state"] = [get_display_state(record) for record in records]
        result["failure"] = [
            r.error.cause if r.state is FAIL and r.error else None for r in records
        ]
        return result

    def _encode_choice(self, name: str, value: Any) -> Any:
        # JavaScript has one number type, so 1.0 is sent as a label if 1 is also a choice.
        if type(value) is float and value.is_integer() and f"{value:.0f}" in self._choices[name]:
            return repr(value)
        return None if value is MISSING else encode_value(value)

    def _get_visible_keys(self) -> dict[str, list[Any]]:
        return {attr: list(keys)[: _MAX_KEYS.get(attr)] for attr, keys in self._keys.items()}

    def _filter_keys(self, keys: Iterable[Any]) -> list[Any]:
        visible = set(self._params).union(*self._get_visible_keys().values())
        return [key for key in keys if key in visible]

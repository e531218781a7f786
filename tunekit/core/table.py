"""Columnar view of trials, shared by the dataframe, the CSV export, the report and the plots."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tunekit.core.params import find_fidelities
from tunekit.core.presentation import DisplayContext, get_display_values
from tunekit.core.records import Record, group_rows_by_space
from tunekit.utils.validation import require_one_of
from tunekit.utils.values import to_builtin_types

#: An attribute, and the key within it or "".
ColumnKey = tuple[str, Any]
KeyOrder = Callable[[Iterable[Any]], list[Any]]
#: Marks a missing cell. It is NaN because None is a valid choice.
MISSING = float("nan")

_SCALAR_GETTERS: dict[str, Callable[[Record], Any]] = {
    "number": lambda record: record.number,
    "state": lambda record: record.state._name_,
    "datetime_start": lambda record: record.start_time,
    "datetime_complete": lambda record: record.end_time,
    "duration": lambda record: record.duration,
    "last_step": lambda record: record.reports.steps[-1] if record.reports.steps else None,
    "error": lambda record: record.error and str(record.error),
    "repeat_of": lambda record: record.repeat_of and record.repeat_of.number,
    "discard_reason": lambda record: record.discard_reason,
    "n_cases": lambda record: len(record.case_values) or None,
    "n_retries": lambda record: record.n_retries or None,
}
_MAPPING_GETTERS: dict[str, Callable[[Record], Mapping[Any, Any]]] = {
    "distributions": lambda record: {param.name: param.distribution for param in record.space},
    "user_attrs": lambda record: record.user_attrs and to_builtin_types(record.user_attrs),
    "constraints": lambda record: record.constraints,
    "intermediate_values": lambda record: record.reports.to_dict(),
    # With this, an import can tell a low-fidelity result from a full one.
    "full_fidelity": lambda r: {r.space[i].name: d.high for i, d in find_fidelities(r.space)},
    "case_values": lambda record: record.case_values,
    # A cell holds only the last value of each metric.
    "metrics": lambda record: {name: curve.values[-1] for name, curve in record.metrics.items()},
}


def build_columns(
    records: Sequence[Record],
    attrs: Iterable[str],
    n_objectives: int,
    metric_names: Sequence[str] | None,
    context: DisplayContext,
    order: KeyOrder = list,
) -> dict[ColumnKey, list[Any]]:
    """Return the columns for `attrs`, with times in seconds. `order` sorts each attr's keys."""
    columns: dict[ColumnKey, list[Any]] = {}
    getters = _SCALAR_GETTERS | {"cost": context.get_cost, "directory": context.get_directory}
    for attr in attrs:
        require_one_of("attr", attr, ["value", "values", "params", *getters, *_MAPPING_GETTERS])
        if attr in getters:
            cells = map(getters[attr], records)
            columns[attr, ""] = [MISSING if cell is None else cell for cell in cells]
        elif attr == "params" or attr in _MAPPING_GETTERS:
            if attr == "params":
                keyed = build_param_columns(records)
            else:
                keyed = _build_keyed_columns(records, _MAPPING_GETTERS[attr])
            columns |= {(attr, key): keyed[key] for key in order(keyed)}
        else:
            label, keys = ("value", [""]) if n_objectives == 1 else ("values", range(n_objectives))
            results = [record.values or get_display_values(record) for record in records]
            for i, key in enumerate(metric_names or keys):
                columns[label, key] = [values[i] if values else MISSING for values in results]
    return columns


def list_used_attrs(records: Sequence[Record]) -> list[str]:
    """Return the optional attributes that at least one of `records` uses."""
    used = {
        "repeat_of": any(record.repeat_of is not None for record in records),
        "discard_reason": any(record.edits and record.discard_reason for record in records),
        "directory": any(record.directory for record in records),
        "full_fidelity": any(find_fidelities(record.space) for record in records),
        "n_cases": any(record.case_values for record in records),
        "n_retries": any(record.n_retries for record in records),
    }
    return [attr for attr, is_used in used.items() if is_used]


def flatten_heading(heading: ColumnKey) -> str:
    attr, key = heading
    return attr if key == "" else f"{attr}_{key}"


def build_param_columns(records: Sequence[Record]) -> dict[str, list[Any]]:
    """Return each parameter's column. Trials that have not started show their enqueued values."""
    columns = _build_keyed_columns(
        records, lambda record: to_builtin_types(record.presets) if record.is_unstarted else {}
    )
    for space, rows in group_rows_by_space(records).items():
        by_param = zip(*[records[row].codes for row in rows], strict=True)
        for param, codes in zip(space, by_param, strict=True):
            column = columns[param.name]
            for row, value in zip(rows, map(param.distribution.decode, codes), strict=True):
                column[row] = value
    return columns


def _build_keyed_columns(
    records: Sequence[Record], get_entries: Callable[[Record], Mapping[Any, Any]]
) -> dict[Any, list[Any]]:
    columns: dict[Any, list[Any]] = defaultdict(lambda: [MISSING] * len(records))
    for row, record in enumerate(records):
        for key, value in get_entries(record).items():
            columns[key][row] = value
    return columns

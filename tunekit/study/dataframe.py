"""A table of trials as a pandas DataFrame."""

import time
from typing import Any

import numpy as np

from tunekit.core.table import ColumnKey, flatten_heading

DEFAULT_ATTRS = (
    "number",
    "value",
    "datetime_start",
    "datetime_complete",
    "duration",
    "params",
    "user_attrs",
    "constraints",
    "metrics",
    "state",
)


def build_dataframe(table: dict[ColumnKey, list[Any]], multi_index: bool) -> Any:
    try:
        import pandas
    except ImportError:
        raise ImportError("trials_dataframe requires pandas: pip install pandas") from None

    columns = {key: _convert_column(pandas, key[0], cells) for key, cells in table.items()}
    if multi_index:
        return pandas.DataFrame(columns)
    return pandas.DataFrame({flatten_heading(h): cells for h, cells in columns.items()}, copy=False)


def _convert_column(pandas: Any, attr: str, cells: list[Any]) -> Any:
    if attr.startswith("datetime_"):
        return _to_local_times(np.array(cells, dtype=float))
    if attr == "duration":
        return _to_timedeltas(np.array(cells, dtype=float))
    cell_types = set(map(type, cells))
    # In a numeric column pandas would convert the choice None to NaN, which means not suggested.
    if type(None) in cell_types:
        return pandas.Series(cells, dtype=object)
    return np.array(cells) if cell_types == {float} or attr == "number" else cells


def _to_timedeltas(seconds: Any) -> Any:
    return np.rint(seconds * 1e6).astype("m8[us]")


def _to_local_times(seconds: Any) -> Any:
    # UTC offsets change only on a quarter hour, so look up one offset for each quarter hour.
    quarters, inverse = np.unique(np.nan_to_num(seconds) // 900 * 900, return_inverse=True)
    offsets = np.array([time.localtime(quarter).tm_gmtoff for quarter in quarters.tolist()])
    return np.datetime64(0, "us") + _to_timedeltas(seconds + offsets[inverse])

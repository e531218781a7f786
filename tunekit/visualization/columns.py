"""Conversion of a parameter's values to axis coordinates."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tunekit.core.table import MISSING
from tunekit.distributions import BaseDistribution, ChoiceDistribution
from tunekit.history import Array
from tunekit.utils.labels import format_label
from tunekit.visualization.style import Layout, build_axis, escape_labels, escape_text

_MAX_HOVER_LENGTH = 500
_MAX_TICKS = 20
_LABEL_WIDTH = 28


class Column(NamedTuple):
    name: str
    #: The escaped and shortened name, used as the axis title.
    title: str
    #: For a choice, its index in `labels`. NaN if the trial does not have the parameter.
    values: Array
    is_log: bool = False
    labels: Sequence[str] = ()

    @property
    def scaled(self) -> Array:
        return np.log10(self.values) if self.is_log else self.values

    def add_jitter(self, seed: int = 0) -> Array:
        """Return `values`, with random offsets that separate trials with the same choice."""
        if not self.labels:
            return self.values
        return self.values + np.random.default_rng(seed).uniform(-0.17, 0.17, len(self.values))

    def format_hover_texts(self) -> list[str]:
        """Return a "name: value" hover text for each trial."""
        name = escape_text(self.name, _MAX_HOVER_LENGTH)
        labels = [escape_text(label, _MAX_HOVER_LENGTH) for label in self.labels]
        values = np.nan_to_num(self.values).tolist()
        return [f"{name}: {labels[int(v)] if labels else format(v, '.6g')}" for v in values]

    def build_axis(self) -> Layout:
        if self.labels:
            ticks = range(0, len(self.labels), -(-len(self.labels) // _MAX_TICKS))
            names = escape_labels(self.labels, _LABEL_WIDTH)[:: ticks.step]
            span = [-0.5, len(self.labels) - 0.5]
            # A slanted label would run into the next panel.
            labels = {"tickvals": list(ticks), "ticktext": names, "autotickangles": [0, 90]}
            return build_axis(self.title, range=span, **labels)
        return build_axis(self.title, **self._build_ticks())

    def _build_ticks(self) -> Layout:
        """Return tick settings. Plotly's defaults overlap on small log axes and split integers."""
        low, high = float(np.nanmin(self.values)), float(np.nanmax(self.values))
        if not self.is_log:
            return {"dtick": 1} if high - low <= 6 and np.nanmax(self.values % 1) == 0 else {}
        decades = math.log10(high) - math.log10(low)
        if not 0.5 < decades < 2:
            return {"type": "log"} | ({"dtick": math.ceil(decades / 4)} if decades >= 2 else {})
        first = math.floor(math.log10(low))
        ticks = [float(f"{digit}e{first + power}") for power in range(4) for digit in (1, 3)]
        return {"type": "log", "tickvals": ticks}


def estimate_label_height(columns: Sequence[Column]) -> int:
    """Return the pixels that the rotated choice labels of `columns` need beyond one line."""
    length = max((len(label) for column in columns for label in column.labels), default=0)
    return 8 * max(0, min(length, _LABEL_WIDTH) - 4)


def build_column(
    name: str, title: str, cells: Sequence[Any], distribution: BaseDistribution
) -> Column:
    """Build a `Column` from the trial table's `cells` and the current `distribution`."""
    if not isinstance(distribution, ChoiceDistribution) and set(map(type, cells)) <= {int, float}:
        values = np.array(cells, dtype=float)
        return Column(name, title, values, distribution.axis.log and bool(np.nanmin(values) > 0))
    choices = [*getattr(distribution, "choices", ()), *(c for c in cells if c is not MISSING)]
    indices = {item: i for i, item in enumerate(dict.fromkeys(map(format_label, choices)))}
    codes = [cell if cell is MISSING else indices[format_label(cell)] for cell in cells]
    return Column(name, title, np.array(codes, dtype=float), False, list(indices))

"""The mapping from parameters to array columns, which tracks range changes for each name."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from itertools import filterfalse
from typing import Any

import numpy as np

from tunekit.core.params import Param, Space
from tunekit.core.records import Record, Rejection, group_rows_by_space
from tunekit.distributions import BaseDistribution
from tunekit.history.ranges import Ranges
from tunekit.history.scale import Array, Indices, Scale

_OUT_OF_RANGE = -1.0
#: Pairs of a trial number and the parameters that the trial has suggested.
NumberedSpaces = Iterable[tuple[int, Space]]


class Columns:
    """An immutable column layout. Equal instances encode every record to the same coordinates."""

    def __init__(self, ranges: Mapping[str, Ranges]) -> None:
        #: Each column's parameter, with the range that its unit coordinates refer to.
        self.params = tuple([column for entry in ranges.values() for column in entry.columns])
        self._ranges = dict(ranges)
        self._signatures = [entry.signature for entry in ranges.values()]
        self._indexes = {param: index for index, param in enumerate(self.params)}
        self._converters: dict[Space, tuple[Indices, Scale, list[int]]] = {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Columns) and self._signatures == other._signatures

    def covers_space(self, space: Space) -> bool:
        """Return whether every parameter in `space` has a column with no range conversion."""
        return all(self._is_moving(p.name) for p in filterfalse(self._indexes.__contains__, space))

    def _is_moving(self, name: str) -> bool:
        return name in self._ranges and self._ranges[name].kind == "moving"

    def is_dependent(self, name: str) -> bool:
        """Return whether the range of `name` depends on other parameters, rather than on edits."""
        return self._ranges[name].kind != "edited"

    def get_index(self, param: Param) -> int:
        """Return the column index of `param`, whose name must be known."""
        index = self._indexes.get(param)
        return self._indexes[self._ranges[param.name].columns[0]] if index is None else index

    def get_indexes(self, name: str) -> list[int]:
        """Return the column indexes of `name`: several if its range alternates, none if unknown."""
        ranges = self._ranges.get(name)
        return [self._indexes[param] for param in ranges.columns] if ranges else []

    def get_current_range(self, param: Param) -> BaseDistribution:
        """Return the distribution that replaces that of `param` after any range edits."""
        ranges = self._ranges[param.name]
        return (ranges.columns[0] if ranges.kind == "edited" else param).distribution

    def get_range_before_edit(self, name: str) -> BaseDistribution | None:
        previous = self._ranges[name].previous
        return previous.distribution if previous else None

    def encode_points(self, records: Sequence[Record | Rejection]) -> Array:
        """Return unit coordinates: NaN if not suggested, and outside [0, 1] if out of range."""
        points = np.full((len(records), len(self.params)), np.nan)
        for space, rows in group_rows_by_space(records).items():
            columns, scale, edited = self._converters.get(space) or self._create_converter(space)
            units = scale.to_units(np.array([records[row].codes for row in rows], dtype=float))
            for index in edited:
                old, new = space[index].distribution, self.params[columns[index]].distribution
                values = [old.decode(records[row].codes[index]) for row in rows]
                units[:, index] = np.nan_to_num([*map(new.to_unit, values)], nan=_OUT_OF_RANGE)
            points[np.array(rows)[:, None], columns] = units
        return points

    def encode_values(self, values: Mapping[str, Any]) -> Array:
        """Return the unit coordinates of `values`, with NaN for missing or unencodable ones."""
        point = np.full(len(self.params), np.nan)
        for name, value in values.items():
            for index in () if self._is_moving(name) else self.get_indexes(name):
                point[index] = self.params[index].distribution.to_unit(value)
        return point

    def encode_planned_points(self, records: Sequence[Record]) -> Array:
        """Return `encode_points(records)`, with missing values filled from presets and plans."""
        planned = np.full((len(records), len(self.params)), np.nan)
        for point, record in zip(planned, records, strict=True):
            for param, unit in record.plan.items():
                if param in self._indexes:  # False if its range has since been edited.
                    point[self._indexes[param]] = unit
            if record.queued or record.assigned:
                presets = self.encode_values(record.presets)
                point[:] = np.where(np.isnan(presets), point, presets)
        suggested = self.encode_points(records)
        return np.where(np.isnan(suggested), planned.clip(0, 1), suggested)

    def _create_converter(self, space: Space) -> tuple[Indices, Scale, list[int]]:
        """Return the column indexes and scale of `space`, and the indexes of its edited ranges."""
        columns = np.array([self.get_index(param) for param in space], dtype=np.intp)
        edited = [index for index, param in enumerate(space) if not self.covers_space((param,))]
        converter = columns, Scale(param.distribution for param in space), edited
        if len(self._converters) < 4096:  # A moving range creates a new space in every trial.
            self._converters[space] = converter
        return converter


class ColumnTracker:
    """Derives the columns from the finished trials, in finish order."""

    def __init__(self) -> None:
        self._ranges: dict[str, Ranges] = {}
        self._columns = Columns({})
        self._latest: Space = ()
        self._n_read = 0

    def get_columns(self, finished: Sequence[Record], unfinished: NumberedSpaces) -> Columns:
        """Return the columns. `unfinished` affects only this result, so timing cannot persist."""
        has_changed = False
        for record in finished[self._n_read :]:
            if record.space is not self._latest:
                self._latest = record.space
                has_changed |= _update_ranges(self._ranges, record.number, record.space)
        self._n_read = len(finished)
        if has_changed:
            self._columns = Columns(self._ranges)
        new = [(n, space) for n, space in unfinished if not self._columns.covers_space(space)]
        if not new:
            return self._columns
        ranges = dict(self._ranges)
        for number, space in new:
            _update_ranges(ranges, number, space)
        return Columns(ranges)

    def copy(self) -> ColumnTracker:
        duplicate = copy(self)
        duplicate._ranges = dict(self._ranges)
        return duplicate


def _update_ranges(ranges: dict[str, Ranges], trial_number: int, space: Space) -> bool:
    """Update `ranges` with a trial's `space`. Return whether the columns changed."""
    has_changed = False
    for param in space:
        old = ranges.get(param.name)
        if old is None:
            ranges[param.name] = Ranges((param,), (param,), latest=param, since=trial_number)
            has_changed = True
        elif param is not old.latest:
            new = ranges[param.name] = old.record_request(param, trial_number)
            has_changed |= old.signature != new.signature
    return has_changed

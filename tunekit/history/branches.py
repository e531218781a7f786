"""Inference of conditional parameters from the parameter sets of finished trials."""

from typing import NamedTuple

import numpy as np

from tunekit.history.results import Results, Status
from tunekit.history.scale import Array, Indices, Mask

_EXAMPLES_PER_BRANCH = 24
_MAX_EXAMPLES = 600
_MAX_CONDITIONS = 3


class _Condition(NamedTuple):
    """Holds if `column` is in `choices` (for a categorical), or else in [`low`, `high`]."""

    column: int
    low: float = 0.0
    high: float = 1.0
    choices: Array | None = None

    def match_points(self, points: Array) -> Mask:
        values = points[:, self.column]
        if self.choices is not None:
            return np.asarray((values[:, None] == self.choices).any(axis=1))
        return (values >= self.low) & (values <= self.high)


class _ColumnGroup(NamedTuple):
    """Columns that are active when all `conditions` hold. None if no conditions were found."""

    columns: Indices
    conditions: list[_Condition] | None


class Branches:
    def __init__(self, is_choice: Mask, sizes: Array, names: list[str]) -> None:
        #: The result rows of each branch, keyed by `get_branch_key`.
        self.rows: dict[bytes, list[int]] = {}
        #: The columns whose values determine which other columns are active.
        self.parent_columns: Indices = np.empty(0, dtype=np.intp)
        self._is_choice, self._sizes, self._names = is_choice, sizes, names
        self._groups: list[_ColumnGroup] = []
        self._examples: list[int] = []
        self._n_examples: dict[bytes, int] = {}
        self._is_unseen = np.ones(len(names), dtype=bool)
        self._absent_in_latest = np.zeros(len(names), dtype=bool)
        self._n_read = 0

    @property
    def is_flat(self) -> bool:
        return not self._groups

    @staticmethod
    def get_branch_key(point: Array) -> bytes:
        return np.isnan(point).tobytes()

    def add_results(self, results: Results) -> None:
        start, n_examples = self._n_read, len(self._examples)
        if start == len(results):
            return
        absences = np.isnan(results.points[start:])
        statuses = results.statuses[start:].tolist()
        for row, (absent, status) in enumerate(zip(absences, statuses, strict=True), start):
            key = absent.tobytes()
            self.rows.setdefault(key, []).append(row)
            if status != Status.FAILED:  # A failed trial may not have suggested all its parameters.
                self._absent_in_latest = absent
                if self._n_examples.get(key, 0) < _EXAMPLES_PER_BRANCH:
                    self._add_example(row, key, absent)
        self._n_read = len(results)
        if len(self._examples) > n_examples:
            self._fit_conditions(results)

    def _add_example(self, row: int, key: bytes, absent: Mask) -> None:
        if len(self._examples) < _MAX_EXAMPLES or (self._is_unseen & ~absent).any():
            self._examples.append(row)
            self._is_unseen &= absent
        self._n_examples[key] = self._n_examples.get(key, 0) + 1

    def mask_inactive(self, points: Array, is_certain: Mask) -> None:
        """Set the predicted inactive coordinates to NaN, except in `is_certain` columns."""
        for columns, conditions in self._groups:
            columns = columns[~is_certain[columns]]
            if conditions is None:
                # Usually a parameter that the user added or removed, so follow the latest trial.
                points[:, columns[self._absent_in_latest[columns]]] = np.nan
            for condition in conditions or ():
                points[np.flatnonzero(~condition.match_points(points))[:, None], columns] = np.nan

    def _fit_conditions(self, results: Results) -> None:
        points = results.points[self._examples]
        is_active = ~np.isnan(points)
        groups: dict[bytes, list[int]] = {}
        for column in np.flatnonzero(~is_active.all(axis=0)):
            groups.setdefault(is_active[:, column].tobytes(), []).append(int(column))
        # Ordered by first column, so that a parent's conditions apply before its children's.
        self._groups = []
        for columns in groups.values():
            has_group, conditions = is_active[:, columns[0]], None
            if has_group.any():
                order = [p.name for p in results.records[self._examples[has_group.argmax()]].space]
                preceding = set(order[: order.index(self._names[columns[0]])])
                shared = np.flatnonzero(is_active[has_group, : columns[0]].all(axis=0))
                parents = [int(column) for column in shared if self._names[column] in preceding]
                conditions = self._find_conditions(points[has_group], points[~has_group], parents)
            self._groups.append(_ColumnGroup(np.array(columns), conditions))
        used = {condition.column for group in self._groups for condition in group.conditions or ()}
        self.parent_columns = np.array(sorted(used), dtype=np.intp)

    def _find_conditions(
        self, active: Array, inactive: Array, parents: list[int]
    ) -> list[_Condition] | None:
        """Greedily select conditions that all `active` points meet and no `inactive` point does."""
        candidates = []
        # With few examples a continuous column may fit by chance, so prefer low-cardinality ones.
        for column in sorted(parents, key=lambda c: (self._sizes[c], -c)):
            values = active[:, column]
            if self._is_choice[column]:
                candidates.append(_Condition(column, choices=np.array([*set(values.tolist())])))
            else:
                candidates.append(_Condition(column, low=values.min()))
                candidates.append(_Condition(column, high=values.max()))
        matches = np.array([condition.match_points(inactive) for condition in candidates])
        conditions: list[_Condition] = []
        is_remaining = np.ones(len(inactive), dtype=bool)
        while candidates and len(conditions) < _MAX_CONDITIONS:
            best = int((matches & is_remaining).sum(axis=1).argmin())
            conditions.append(candidates[best])
            is_remaining &= matches[best]
            if not is_remaining.any():
                return conditions
        return None

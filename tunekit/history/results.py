"""Finished trials as arrays."""

import math
from array import array
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from tunekit.core.records import FAIL, PRUNED, Record
from tunekit.history.columns import Columns
from tunekit.history.curves import Curves
from tunekit.history.scale import Array


class Status(IntEnum):
    """A trial's outcome, ordered from best to worst. It is the primary ranking key."""

    FEASIBLE = 0
    PRUNED = 1
    INFEASIBLE = 2
    FAILED = 3


class Results:
    """One row for each finished trial that samplers can use, in finish order.

    Rows are append-only and the arrays are read-only. Abandoned trials, and trials with a value
    outside the current ranges, are excluded.
    """

    #: Unit coordinates, with NaN where a trial did not suggest the parameter.
    points: Array
    #: A column for each objective; NaN unless the trial completed at full fidelity.
    losses: Array
    #: Each row's `Status`. A low-fidelity result counts as `PRUNED`.
    statuses: Array
    #: The step at which a trial was pruned, or -1 if not pruned or without a valid last report.
    pruned_steps: Array
    #: For each `Status` in order: the first loss, the last report as a loss, the violation, and 0.
    scores: Array
    #: Each trial's cost, in the study's unit.
    costs: Array
    #: The fraction of the full fidelity that each trial got.
    fidelities: Array

    def __init__(self, n_params: int, signs: Sequence[float]) -> None:
        self.records: list[Record] = []
        #: Each row's index in `History.finished`.
        self.positions = array("q")
        #: The number of rows whose trial did not fail.
        self.n_scored = 0
        #: The number of rows from a low fidelity or from a part of the cases.
        self.n_partial = 0
        self._signs = signs
        self._n_read, self._has_declared_costs = 0, False
        self._points = np.empty((64, n_params))
        self._outcomes = np.empty((64, 6 + len(signs)))
        self._update_views()

    def __len__(self) -> int:
        return len(self.records)

    def update(self, finished: Sequence[Record], columns: Columns, curves: Curves) -> None:
        """Append the trials that have finished since the last call."""
        if self._n_read == len(finished):
            return
        records = finished[self._n_read :]
        positions: Sequence[int] = range(self._n_read, len(finished))
        points = columns.encode_points(records)
        self._has_declared_costs |= any(record.declared_cost is not None for record in records)
        # A trial may fail before it suggests all its parameters, so fill those from its plan.
        if incomplete := [row for row, record in enumerate(records) if record.plan]:
            points[incomplete] = columns.encode_planned_points([records[row] for row in incomplete])
        is_outside = np.abs(points - 0.5) > 0.5 + 1e-9
        if is_outside.any():
            kept = np.flatnonzero(~is_outside.any(axis=1)).tolist()
            records, points = [records[row] for row in kept], points[kept]
            positions = [positions[row] for row in kept]
        start, end = len(self.records), len(self.records) + len(records)
        if end > len(self._points):
            self._points = _grow_array(self._points[:start], end)
            self._outcomes = _grow_array(self._outcomes[:start], end)
        if records:
            self._points[start:end] = points
            self._outcomes[start:end] = [self._add_outcome(record, curves) for record in records]
        self.records += records
        self.positions.extend(positions)
        self._n_read = len(finished)
        self._update_views()

    def _update_views(self) -> None:
        self.points, outcomes = self._points[: len(self)], self._outcomes[: len(self)]
        self.points.flags.writeable = outcomes.flags.writeable = False
        self.statuses, self.pruned_steps = outcomes[:, 0], outcomes[:, 1]
        self.scores, self.losses = outcomes[:, 2], outcomes[:, 3:-3]
        self.fidelities = outcomes[:, -3]
        self.costs = outcomes[:, -1 if self._has_declared_costs else -2]

    def _add_outcome(self, record: Record, curves: Curves) -> list[float]:
        """Update the counts for `record`, and return its row of `_outcomes`."""
        fidelity, values = record.fidelity, record.values
        self.n_scored += record.state is not FAIL
        self.n_partial += fidelity < 1 or bool(record.case_values and not values)
        losses = unknown_losses = [math.nan] * len(self._signs)
        if values:
            losses = [sign * value for sign, value in zip(self._signs, values, strict=True)]
        step, status, score = -1, Status.PRUNED, math.inf
        if record.state is FAIL:
            status, score = Status.FAILED, 0
        elif fidelity < 1:  # Like a pruned trial, it gives only an estimate of the full result.
            score, losses = losses[0] if values else math.inf, unknown_losses
        elif record.violates_constraints:
            status = Status.INFEASIBLE
            score = sum(max(excess, 0) for excess in record.constraints.values())
        elif record.state is not PRUNED:
            status, score = Status.FEASIBLE, losses[0]
        elif record.has_valid_reports and not math.isnan(last := record.reports.values[-1]):
            step, score = record.reports.steps[-1], curves.get_sign_when_pruned(record) * last
        return [status, step, score, *losses, fidelity, record.seconds, record.declared_cost or 0]


def _grow_array(rows: Array, min_length: int) -> Array:
    grown = np.empty((min_length * 3 // 2, rows.shape[1]))
    grown[: len(rows)] = rows
    return grown

"""Incremental storage of a trial's reports and metrics.

While a trial with many points is unfinished, each save appends only the new ones. The final save
moves them all into the trial's row, so a finished trial is read from a single table.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from tunekit.core.curve import NO_REPORTS, Curve
from tunekit.core.records import Record
from tunekit.core.serialization import decode_curve, encode_curve
from tunekit.storages.schema import reports
from tunekit.utils.values import compact_json

#: A trial's metrics by name, and its reports under None.
Curves = Mapping[str | None, Curve]

#: Up to this many points, rewriting them is cheaper than another statement.
_MAX_INLINE_POINTS = 256
#: A row with twice this many points still fits MariaDB's default 16 MB statement limit.
_POINTS_PER_ROW = 100_000


def needs_report_log(record: Record) -> bool:
    n_metric_points = sum(len(curve.steps) for curve in record.metrics.values())
    return len(record.reports.steps) + n_metric_points > _MAX_INLINE_POINTS


class ReportLog:
    """One study's report rows, cached up to the last revision that was read."""

    def __init__(self, row_id: int) -> None:
        self._row_id = row_id
        self._curves: dict[int, dict[str | None, Curve]] = {}
        self._revision = 0

    def read_curves(self, connection: sa.Connection, number: int, revision: int) -> dict[str, Any]:
        """Return the `reports` and `metrics` of trial `number`, up to and including `revision`."""
        curves = self._synchronize_curves(connection, number, revision)
        metrics = {name: curve.copy() for name, curve in curves.items() if name is not None}
        return {"reports": curves.get(None, NO_REPORTS).copy(), "metrics": metrics}

    def _synchronize_curves(self, connection: sa.Connection, number: int, revision: int) -> Curves:
        if revision > self._revision:
            query = sa.select(reports.c.number, reports.c.body).filter_by(study_id=self._row_id)
            query = query.where(reports.c.revision.between(self._revision + 1, revision))
            query = query.order_by(reports.c.revision, reports.c.piece)
            for trial_number, body in connection.execute(query).all():
                self._apply_additions(trial_number, json.loads(body))
            self._revision = revision
        return self._curves.get(number, {})

    def _apply_additions(self, number: int, additions: list[Any]) -> None:
        for name, start, points in additions:
            if name is None and start == 0:  # The trial's log starts or restarts.
                self._curves[number] = {}
            curve = self._curves.setdefault(number, {}).setdefault(name, Curve.from_dict({}))
            curve.steps[start:], curve.values[start:] = decode_curve(points)

    def append_reports(self, connection: sa.Connection, record: Record, revision: int) -> None:
        stored = self._synchronize_curves(connection, record.number, revision - 1)
        curves: Curves = {None: record.reports} | dict(record.metrics.items())
        if not all(_has_prefix(curves.get(n, NO_REPORTS), old) for n, old in stored.items()):
            self.delete_reports(connection, record.number)
            stored = {}
        trial = {"study_id": self._row_id, "revision": revision, "number": record.number}
        for piece, additions in enumerate(_iterate_additions(stored, curves)):
            row = {"piece": piece, "body": compact_json(additions)}
            connection.execute(reports.insert(), trial | row)

    def delete_reports(self, connection: sa.Connection, number: int) -> None:
        connection.execute(reports.delete().filter_by(study_id=self._row_id, number=number))
        self.evict_trial(number)

    def evict_trial(self, number: int) -> None:
        self._curves.pop(number, None)


def _has_prefix(curve: Curve, prefix: Curve) -> bool:
    steps, values = bytes(curve.steps), bytes(curve.values)  # As bytes, NaN equals itself.
    return steps.startswith(prefix.steps) and values.startswith(prefix.values)


def _iterate_additions(stored: Curves, curves: Curves) -> Iterator[list[Any]]:
    """Yield the body of each new row: a [name, start index, points] entry for each curve."""
    row, size = [], 0
    for name, curve in curves.items():
        n_stored = len(stored.get(name, NO_REPORTS).steps)
        for start in range(n_stored, len(curve.steps), _POINTS_PER_ROW):
            points = encode_curve(curve, slice(start, start + _POINTS_PER_ROW))
            row.append([name, start, points])
            if (size := size + len(points[0])) >= _POINTS_PER_ROW:
                yield row
                row, size = [], 0
    if row:
        yield row

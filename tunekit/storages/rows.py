"""Conversion between records and database rows."""

import json
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tunekit.core.curve import NO_REPORTS
from tunekit.core.params import Param, Space, intern_space
from tunekit.core.records import FINISHED, NO_ENTRIES, Record, TrialState
from tunekit.core.serialization import RecordCodec, decode_param, encode_param
from tunekit.exceptions import NewerFormatError
from tunekit.storages import legacy, schema
from tunekit.storages.head import Head
from tunekit.storages.report_log import ReportLog, needs_report_log
from tunekit.utils.values import compact_json, from_json, to_json

_STATES = {state.name: state for state in TrialState} | legacy.STATES
_PARAMS_QUERY = (
    sa.select(schema.params.c.body)
    .where(schema.params.c.study_id == sa.bindparam("study"))
    .where(schema.params.c.id >= sa.bindparam("first_id"))
    .order_by(schema.params.c.id)
)
#: Fits MariaDB's default 16 MB statement limit even if the driver escapes every character.
_MAX_BODY_SIZE = 4_000_000
_OVERFLOWED = '"overflow"'
_IN_REPORT_LOG = "logged_reports"


class StaleReadError(Exception):
    """The data changed between two statements of one read, so the read must restart."""


class RowCodec:
    """Encodes and decodes one study's trial bodies, and the rows that they reference.

    Its caches are valid for one history, so it must be dropped after a failed write or a reset.
    """

    def __init__(self, head: Head) -> None:
        self._row_id, self._study_id = head.row_id, head.study_id
        self._connection: sa.Connection
        self._report_log = ReportLog(head.row_id)
        self._params: list[Param] = []
        self._n_referenced = 0
        self._ids: dict[Param, int] = {}
        self._spaces: dict[str, Space] = {"": ()}
        self._references: dict[Space, str] = {}
        self._record_codec = RecordCodec(self._encode_space, self._decode_space)

    def encode_row(self, connection: sa.Connection, record: Record, revision: int) -> str:
        self._connection = connection
        body: dict[str, Any] = {"state": record.state.name}
        if needs_report_log(record) and record.state in FINISHED:
            self._report_log.delete_reports(connection, record.number)
        elif needs_report_log(record):
            self._report_log.append_reports(connection, record, revision)
            record = record._replace(reports=NO_REPORTS, metrics=NO_ENTRIES)
            body[_IN_REPORT_LOG] = True
        text = compact_json(body | self._record_codec.encode_record(record))
        return text if len(text) <= _MAX_BODY_SIZE else self._write_overflow(text, record, revision)

    def decode_rows(self, connection: sa.Connection, rows: Sequence[Any]) -> list[Record]:
        """Return the records of `rows`, each of which starts with number, state, body, revision."""
        self._connection, records = connection, []
        texts = [row[2] if row[2] != _OVERFLOWED else self._read_overflow(row[3]) for row in rows]
        # Parsing all bodies in one call is much faster than one call for each.
        for row, body in zip(rows, json.loads(f"[{','.join(texts)}]"), strict=True):
            fields: dict[str, Any] = {}
            if (state := _STATES.get(state_name := body.pop("state", row[1]))) is None:
                raise NewerFormatError(f"the trial state {state_name!r}")
            if body.pop(_IN_REPORT_LOG, False):
                fields = self._report_log.read_curves(connection, row[0], rows[-1][3])
            elif "reports" in body and state in FINISHED:
                self._report_log.evict_trial(row[0])
            fields |= self._record_codec.decode_fields(body)
            if "uid" not in fields:
                fields["uid"] = legacy.derive_trial_uid(self._study_id, row[0])
            records.append(Record(row[0], state, **fields))
        return records

    def evict_unreferenced_params(self) -> None:
        """Drop cached parameters that no trial read so far uses: a failover may undo them."""
        while len(self._params) > self._n_referenced:
            self._ids.pop(self._params.pop(), None)

    def _write_overflow(self, text: str, record: Record, revision: int) -> str:
        trial = {"study_id": self._row_id, "number": record.number}
        self._connection.execute(schema.overflow.delete().filter_by(**trial))
        for piece, start in enumerate(range(0, len(text), _MAX_BODY_SIZE)):
            chunk = text[start : start + _MAX_BODY_SIZE]
            row = {"revision": revision, "piece": piece, "body": chunk}
            self._connection.execute(schema.overflow.insert(), trial | row)
        return _OVERFLOWED

    def _read_overflow(self, revision: int) -> str:
        table = schema.overflow
        query = sa.select(table.c.body).filter_by(study_id=self._row_id, revision=revision)
        if text := "".join(self._connection.scalars(query.order_by(table.c.piece))):
            return text
        raise StaleReadError

    def _decode_space(self, reference: str) -> Space:
        if reference not in self._spaces:
            ids = [int(text) for text in reference.split()]
            if max(ids) >= len(self._params):
                self._read_params()
            self._n_referenced = max(self._n_referenced, max(ids) + 1)
            self._spaces[reference] = intern_space(tuple(self._params[i] for i in ids))
        return self._spaces[reference]

    def _encode_space(self, space: Space) -> str:
        """Return the parameter ids of `space` as a string, which is a fast key when decoding."""
        if space not in self._references:
            if any(param not in self._ids for param in space):
                self._read_params()
                self._insert_params([param for param in space if param not in self._ids])
            self._n_referenced = len(self._params)
            self._references[space] = " ".join(str(self._ids[param]) for param in space)
        return self._references[space]

    def _read_params(self) -> None:
        arguments = {"study": self._row_id, "first_id": len(self._params)}
        for body in map(from_json, self._connection.scalars(_PARAMS_QUERY, arguments).all()):
            self._register_param(decode_param(body))

    def _insert_params(self, params: list[Param]) -> None:
        rows = []
        for param in params:
            body = to_json(encode_param(param))
            rows.append({"study_id": self._row_id, "id": self._register_param(param), "body": body})
        if rows:
            self._connection.execute(schema.params.insert(), rows)

    def _register_param(self, param: Param) -> int:
        self._params.append(param)
        return self._ids.setdefault(param, len(self._params) - 1)

"""The statements that read and write one study's trials, within a transaction."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tunekit.core.records import Record
from tunekit.storages.base import Cursor, generate_token
from tunekit.storages.head import Head
from tunekit.storages.rows import RowCodec
from tunekit.storages.schema import UPGRADE_NOTICE, studies, trials, writes

_STUDY_ID: sa.BindParameter[int] = sa.bindparam("study")
_STUDY_FILTER = trials.c.study_id == _STUDY_ID
PAGE_SIZE = 2000
_PAGE_QUERY = (
    sa.select(*trials.c["number", "state", "body", "revision", "last_write"])
    .where(_STUDY_FILTER, trials.c.revision > sa.bindparam("since"))
    .order_by(trials.c.revision)
    .limit(sa.literal_column(str(PAGE_SIZE)))
)
_UPDATE_STUDY = studies.update().where(studies.c.id == _STUDY_ID)
_INSERT_WRITE = writes.insert()
#: A reader that lags by more revisions than this rereads the whole study.
_WRITE_LOG_SIZE = 20_000


def read_page(
    connection: sa.Connection, head: Head, since: Cursor, codec: RowCodec
) -> tuple[list[Record], Cursor]:
    """Return up to `PAGE_SIZE` records written after `since`, and the cursor after them."""
    rows = connection.execute(_PAGE_QUERY, {"study": head.row_id, "since": since.revision}).all()
    records = codec.decode_rows(connection, rows)
    codec.evict_unreferenced_params()
    # Take the cursor from the rows, as the study's revision counter may be behind or ahead.
    return records, Cursor(rows[-1].revision, rows[-1].last_write) if rows else since


class TrialWriter:
    def __init__(self, alive_until: sa.ColumnElement[float]) -> None:
        self._insert = trials.insert().values(study_id=_STUDY_ID, alive_until=alive_until)
        self._update = trials.update().values(alive_until=alive_until)
        self._update = self._update.where(_STUDY_FILTER, trials.c.number == sa.bindparam("trial"))

    def write_records(
        self, connection: sa.Connection, head: Head, records: Sequence[Record], codec: RowCodec
    ) -> Cursor:
        """Store `records` and return the new cursor. The study's row must be locked."""
        cursor = Cursor(head.revision + len(records), generate_token())
        next_number = head.next_number
        new_rows: list[dict[str, Any]] = []
        for revision, record in enumerate(records, head.revision + 1):
            row = {
                "study": head.row_id,
                "revision": revision,
                "state": UPGRADE_NOTICE,
                "last_write": cursor.token,
                "body": codec.encode_row(connection, record, revision),
            }
            is_new, key = record.number >= head.next_number, {"trial": record.number}
            # The update matches no row if the number was a gap, which this record then fills.
            if is_new or not connection.execute(self._update, row | key).rowcount:
                new_rows.append(row | {"number": record.number, "first_write": cursor.token})
                next_number = max(next_number, record.number + 1)
        if new_rows:
            connection.execute(self._insert, new_rows)
        revisions = dict.fromkeys(["revision", "checked_revision"], cursor.revision)
        study_row = {"study": head.row_id, "next_number": next_number, **revisions}
        connection.execute(_UPDATE_STUDY, study_row)
        connection.execute(_INSERT_WRITE, {"study_id": head.row_id, **cursor._asdict()})
        if head.revision // 1000 < cursor.revision // 1000:
            is_old = writes.c.revision < head.revision - _WRITE_LOG_SIZE
            connection.execute(writes.delete().where(writes.c.study_id == head.row_id, is_old))
        return cursor

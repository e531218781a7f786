"""Reading and locking a study's row, the first step of every trial read and write."""

from typing import NamedTuple

import sqlalchemy as sa

from tunekit.storages.base import START, Cursor
from tunekit.storages.schema import VERSION_TABLE, studies, writes

_TOKEN_QUERY = sa.select(writes.c.token).where(
    writes.c.study_id == studies.c.id, writes.c.revision == sa.bindparam("since")
)
FORMAT_QUERY = sa.select(sa.column("version_num", sa.String)).select_from(sa.table(VERSION_TABLE))
_HEAD_QUERY = sa.select(
    *(studies.c[name] for name in ["uid", "id", "revision", "next_number"]),
    _TOKEN_QUERY.scalar_subquery(),
    FORMAT_QUERY.scalar_subquery(),
)
_HEAD_QUERY = _HEAD_QUERY.where(studies.c.uid == sa.bindparam("uid"))
_LOCK_QUERY = _HEAD_QUERY.with_for_update()


class Head(NamedTuple):
    """A study's row, with the write token that is stored for the requested revision."""

    study_id: int
    row_id: int
    revision: int
    next_number: int
    token: int | None
    format: str

    def has_cursor(self, cursor: Cursor) -> bool:
        return cursor == START or cursor.token == self.token


def read_head(connection: sa.Connection, study_id: int, since: Cursor, lock: bool) -> Head | None:
    """Return the study's row, or None if it does not exist.

    Every write first calls this with `lock=True`, so revisions commit in order.
    """
    arguments = {"uid": study_id, "since": since.revision}
    row = connection.execute(_LOCK_QUERY if lock else _HEAD_QUERY, arguments).first()
    return None if row is None else Head._make(row)

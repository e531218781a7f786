"""Paged reads of a study's changes. Transactions are short, as a SQLite reader blocks writers."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from tunekit.core.records import Record
from tunekit.storages.base import START, Changes, Cursor
from tunekit.storages.head import Head
from tunekit.storages.rows import RowCodec, StaleReadError
from tunekit.storages.trial_table import PAGE_SIZE, read_page


def read_changes(
    run_transaction: Callable[[Callable[[sa.Connection], Any]], Any],
    read_head: Callable[[sa.Connection, Cursor], Head],
    since: Cursor,
    cached_codec: RowCodec | None,
) -> tuple[Changes, RowCodec]:
    """Return the changes after `since`, and a codec that is valid at their cursor.

    `cached_codec`, if given, must be valid at `since`.
    """

    def read_first_page(connection: sa.Connection) -> tuple[Changes, RowCodec, Cursor]:
        nonlocal cached_codec
        head = read_head(connection, since)
        is_reset = not head.has_cursor(since)
        codec = cached_codec if cached_codec and not is_reset else RowCodec(head)
        cached_codec = None  # A retry must not reuse it, as the failed attempt may modify it.
        if not is_reset and head.revision == since.revision:
            return Changes((), since), codec, since
        records, cursor = read_page(connection, head, START if is_reset else since, codec)
        latest = Cursor(head.revision, 0)
        if len(records) == PAGE_SIZE:
            latest = latest._replace(token=read_head(connection, latest).token or 0)
        return Changes(records, cursor, is_reset), codec, latest

    def read_next_page(connection: sa.Connection) -> tuple[list[Record], Cursor]:
        head = read_head(connection, latest)
        if (head.token or 0) != latest.token:  # The history changed between pages.
            raise StaleReadError
        return read_page(connection, head, cursor, codec)

    (page, cursor, is_reset), codec, latest = run_transaction(read_first_page)
    records = {record.number: record for record in page}
    while len(page) == PAGE_SIZE:
        page, cursor = run_transaction(read_next_page)
        for record in page:  # It may have been rewritten since an earlier page.
            records.pop(record.number, None)
            records[record.number] = record
    return Changes(list(records.values()), cursor, is_reset), codec

import math

import sqlalchemy as sa

import tunekit
from tests.storages.helpers import run_sql
from tunekit.core.curve import Curve
from tunekit.core.records import COMPLETE, RUNNING, Record
from tunekit.storages import get_storage
from tunekit.storages.base import START


def test_save_sends_only_new_reports(path):
    trial, sizes = tunekit.create_study(storage=path).ask(), []

    def record_statement_size(connection, cursor, statement, parameters, *_):
        sizes[-1] += len(repr(parameters))

    sa.event.listen(sa.Engine, "before_cursor_execute", record_statement_size)
    try:
        for step in range(600):
            sizes.append(0)
            trial.report(1 / 3, step)
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", record_statement_size)
    assert max(sizes[300:]) < 1000


def test_readers_see_long_curve_after_append_rewrite_and_finish(database):
    writer, reader = get_storage(database), get_storage(database)
    study_id, write_cursor, read_cursor = writer.create_study("s", {}), START, START
    versions = [range(0, 600, 2), range(0, 700, 2), range(701), range(3), range(5, 500)]
    for state, steps in [*((RUNNING, steps) for steps in versions), (COMPLETE, range(5, 510))]:
        record = Record(0, state, uid=1, reports=Curve.from_dict({s: s or math.nan for s in steps}))
        write_cursor = writer.write_records(
            study_id, write_cursor, lambda _, record=record: [record]
        )
        records, read_cursor, _ = reader.read_changes(study_id, read_cursor)
        reread_records = get_storage(database).read_changes(study_id, START).records
        assert repr(records) == repr(reread_records) == repr([record])
    assert run_sql(database, "SELECT * FROM tunekit_reports") == []

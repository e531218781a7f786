"""Row-by-row database copy, which preserves the storage format."""

import sqlalchemy as sa

from tunekit.storages import legacy, migrate, schema
from tunekit.storages.database import Database

_BATCH_SIZE = 500


def copy_database(source: Database, target: Database) -> None:
    """Copy all tables from `source`, which must have tables, to `target`, which must not."""
    migrate.upgrade_database(target, migrate.read_format(source) or schema.REVISION)

    def copy_tables(reader: sa.Connection, writer: sa.Connection) -> None:
        source.dialect.begin_snapshot(reader)
        (metadata := sa.MetaData()).reflect(writer)
        for table in metadata.tables.values():
            writer.execute(table.delete())  # The read may be a retry.
            columns = sa.table(table.name, *map(sa.column, table.columns.keys()))
            for rows in reader.execute(columns.select()).mappings().partitions(_BATCH_SIZE):
                writer.execute(table.insert(), [*map(dict, rows)])
        legacy.expire_leases(writer)

    target.run_write(lambda writer: source.run_read(lambda reader: copy_tables(reader, writer)))

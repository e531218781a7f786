"""Storage format detection and schema migration."""

from pathlib import Path
from threading import Lock

import sqlalchemy as sa

from tunekit.exceptions import StorageError
from tunekit.storages.database import Database
from tunekit.storages.head import FORMAT_QUERY
from tunekit.storages.schema import REVISION, VERSION_TABLE

_OPTUNA_TABLES = {"studies", "trial_params", "version_info"}
#: Alembic keeps a migration's connection in a global, so a process can run only one at a time.
_alembic_lock = Lock()


def read_format(database: Database) -> str | None:
    """Return the last applied migration, or None if there are no tables. Never write."""
    if not database.dialect.exists():
        return None
    revision = database.run_read(lambda connection: _query_revision(database, connection))
    if revision is not None and revision > REVISION:
        raise create_upgrade_error(database, f"format {revision}")
    return revision


def create_upgrade_error(database: Database, cause: object) -> StorageError:
    return database.create_error(
        f"{database} was written by a newer tunekit: this version does not support {cause}. "
        "Upgrade tunekit to open it."
    )


def upgrade_database(database: Database, revision: str = REVISION) -> None:
    """Create the tables, or migrate them to `revision`."""
    if read_format(database) == revision:
        return
    from alembic import command
    from alembic.config import Config

    script_location = str(get_script_directory()).replace("%", "%%")

    def run_migrations(connection: sa.Connection) -> None:
        with database.dialect.acquire_migration_lock(connection):
            if _query_revision(database, connection) == revision:
                return  # Another worker migrated it first.
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", script_location)
            with _alembic_lock:
                command.upgrade(config, revision)

    database.dialect.create_file()
    database.run_write(run_migrations)


def _query_revision(database: Database, connection: sa.Connection) -> str | None:
    tables = set(sa.inspect(connection).get_table_names())
    if VERSION_TABLE in tables:
        revision: str | None = connection.scalar(FORMAT_QUERY)
        return revision
    if tables >= _OPTUNA_TABLES:
        raise StorageError(
            f"{database} is an Optuna database. Copy its studies to another database with "
            "`tunekit import-optuna SOURCE STORAGE`."
        )
    return None


def get_script_directory() -> Path:
    """Return the migrations directory: inside the package in a wheel, next to it in a checkout."""
    package = Path(__file__).parent.parent
    bundled = package / "migrations"
    return bundled if (bundled / "env.py").exists() else package.parent / "migrations"

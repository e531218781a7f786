from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

import tunekit
from tests.helpers import get_states, quadratic_objective
from tests.storages.helpers import run_sql
from tunekit.exceptions import StorageError
from tunekit.storages import migrate, schema


def test_migrations_produce_declared_schema(database):
    tunekit.create_study(storage=database)
    with sa.create_engine(database, poolclass=sa.NullPool).connect() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": schema.VERSION_TABLE}
        )
        assert compare_metadata(context, schema.metadata) == []
    assert (
        ScriptDirectory(str(migrate.get_script_directory())).get_current_head() == schema.REVISION
    )


def test_partially_applied_migration_is_rerun(database):
    migrate.upgrade_database(tunekit.storages.RDBStorage(database)._database, "0002")
    run_sql(database, "DROP TABLE tunekit_trials", "DELETE FROM tunekit_version")
    tunekit.create_study(storage=database, study_name="a")
    run_sql(database, "UPDATE tunekit_version SET version_num = '0002'")
    tunekit.create_study(storage=database, study_name="b").optimize(quadratic_objective, n_trials=1)
    assert tunekit.get_all_study_names(database) == ["a", "b"]


def _create_optuna_database(path):
    import optuna

    optuna.create_study(storage=f"sqlite:///{path}")


def _create_newer_database(path):
    tunekit.create_study(storage=path).close()
    run_sql(f"sqlite:///{path}", "UPDATE tunekit_version SET version_num = '9999'")


@pytest.mark.parametrize(
    ("create_file", "message"),
    [
        (lambda path: Path(path).write_text("a,b\n" * 99), "not a database"),
        (_create_optuna_database, "is an Optuna database"),
        (_create_newer_database, "newer tunekit"),
    ],
)
def test_unsupported_file_is_identified_and_left_unchanged(path, create_file, message):
    create_file(path)
    before = {file: file.read_bytes() for file in Path(path).parent.iterdir()}
    for open_study in (tunekit.load_study, tunekit.create_study):
        with pytest.raises(StorageError, match=message):
            open_study(storage=path)
    assert {file: file.read_bytes() for file in Path(path).parent.iterdir()} == before


def test_database_can_be_shared_with_another_application(database):
    run_sql(
        database,
        "CREATE TABLE alembic_version (version_num VARCHAR(32))",
        "CREATE TABLE trials (id INTEGER)",
        "INSERT INTO alembic_version VALUES ('theirs')",
    )
    tunekit.create_study(storage=database).optimize(quadratic_objective, n_trials=2)
    assert get_states(tunekit.load_study(storage=database)) == ["COMPLETE"] * 2
    assert run_sql(database, "SELECT * FROM alembic_version") == [("theirs",)]


def test_threads_create_separate_files_concurrently(tmp_path):
    barrier = Barrier(8)

    def create_and_run_study(number):
        barrier.wait()
        tunekit.create_study(storage=tmp_path / f"{number}.db").optimize(
            quadratic_objective, n_trials=1
        )
        return get_states(tunekit.load_study(storage=tmp_path / f"{number}.db"))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(create_and_run_study, range(8))) == [["COMPLETE"]] * 8

import re

import optuna
import pytest

import tunekit
from tests.helpers import get_states
from tests.storages.helpers import run_sql
from tunekit.exceptions import StorageError
from tunekit.integration import import_optuna_study


def test_import_preserves_trials_and_attributes(tmp_path, path):
    def objective(trial):
        x = trial.suggest_float("x", 1e-3, 1, log=True) + trial.suggest_int("n", 0, 8, step=2)
        trial.set_user_attr("c", [trial.suggest_categorical("c", [None, "a", 1.5])])
        trial.set_constraint("size", trial.number - 2)
        trial.report(x, 3)
        if trial.number == 1:
            raise optuna.TrialPruned
        return 1 / (trial.number - 2)

    source = optuna.create_study(storage=f"sqlite:///{tmp_path}/o.db", direction="maximize")
    source.set_user_attr("k", {"a": 1})
    source.optimize(objective, n_trials=4, catch=ZeroDivisionError)
    source.ask().suggest_int("n", 0, 8, step=2)
    source.enqueue_trial({"n": 4})
    study = import_optuna_study(tmp_path / "o.db", path)
    assert get_states(study) == ["COMPLETE", "PRUNED", "FAIL", "COMPLETE", "WAITING", "WAITING"]
    fields = "params user_attrs intermediate_values constraints datetime_start datetime_complete"
    for imported, original in zip(study.trials[:4], source.trials, strict=False):
        for field in fields.split():
            assert getattr(imported, field) == getattr(original, field), field
    assert (study.user_attrs, study.best_value) == (source.user_attrs, source.best_value)
    assert study.ask().suggest_int("n", 0, 8, step=2) == source.trials[4].params["n"]
    assert study.ask().suggest_int("n", 0, 8, step=2) == 4


def test_invalid_source_raises_and_is_not_modified(tmp_path, path):
    tunekit.create_study(storage=path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for source in (path, tmp_path / "absent.db"):
        with pytest.raises(StorageError):
            import_optuna_study(source)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize("database", ["sqlite", "postgresql", "mariadb"], indirect=True)
def test_source_url_without_driver_uses_default_driver(database):
    engine_url = database + "?timeout=30" * database.startswith("sqlite")
    optuna.create_study(storage=database, study_name="s").optimize(lambda trial: 1, n_trials=2)
    driverless_url = re.sub(r"\+\w+://", "://", engine_url).replace("postgresql://", "postgres://")
    assert import_optuna_study(driverless_url).count_trials() == 2


def test_errors_explain_outdated_schema_and_missing_driver(path):
    optuna.create_study(storage=f"sqlite:///{path}")
    run_sql(f"sqlite:///{path}", "UPDATE alembic_version SET version_num = 'v2.6.0.a'")
    with pytest.raises(StorageError, match="optuna storage upgrade"):
        import_optuna_study(path)
    with pytest.raises(StorageError, match="pip install mysqlclient"):
        import_optuna_study("mysql+mysqldb://user@localhost/db")


def test_journal_import_preserves_params_of_waiting_trial(tmp_path):
    backend = optuna.storages.journal.JournalFileBackend(str(tmp_path / "journal.log"))
    source = optuna.create_study(storage=optuna.storages.JournalStorage(backend))
    source.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=1)
    ranges = {"x": optuna.distributions.FloatDistribution(0, 1)}
    waiting = optuna.trial.TrialState.WAITING
    source.add_trial(optuna.create_trial(state=waiting, params={"x": 0.25}, distributions=ranges))
    study = import_optuna_study(tmp_path / "journal.log")
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), total_trials=2)
    assert [trial.value for trial in study.trials] == [source.best_value, 0.25]

"""Databases written by released versions load without loss and can be resumed."""

import inspect
from pathlib import Path

import pytest

import tunekit
from tests.helpers import get_states, run_concurrent_workers, wait_for_output


def objective(trial):
    trial.set_user_attr("odd", [float("nan"), -float("inf"), "\0🎉", (1, {2: None}), 2**70])
    loss = trial.suggest_float("rate", 1e-4, 1, log=True) + trial.suggest_int("n", 0, 90, step=9)
    if trial.suggest_categorical("kind", [(64, 32), None, 1, 1.0, True]) is None:
        loss += trial.suggest_ordinal("größe", [8, 2, "x"]) == 2
    loss += trial.suggest_float("p", 0, 1, step=0.1) + trial.suggest_float("b", loss, 200)
    trial.set_constraint("size", trial.number % 4 - 2.5)
    for step in range(600 if trial.number == 1 else 3):
        trial.report(loss if step else float("nan"), step)
    if trial.number % 5 == 2:
        raise tunekit.TrialPruned
    if trial.number % 5 == 3:
        raise KeyError("\ud800")
    return float("inf") if trial.number == 4 else loss


def dump_studies(location):
    """Return everything that the public API of both versions exposes, as a string."""
    fields = "number state values params distributions user_attrs intermediate_values"
    fields += " constraints datetime_start datetime_complete error"
    lines = []
    for name in tunekit.get_all_study_names(location):
        study = tunekit.load_study(storage=location, study_name=name)
        lines.append([name, study.directions, study.user_attrs, study.metric_names])
        lines.append([study.sampler, study.pruner, study.history.seed])
        lines += [[getattr(trial, field) for field in fields.split()] for trial in study.trials]
    return ascii(lines).replace(", use_priors=True", "")  # Only the newer version has it.


WRITER_SCRIPT = f"""
{inspect.getsource(objective)}
{inspect.getsource(dump_studies)}
assert "released" in tunekit.__file__
from tunekit import pruners, samplers
options = dict(storage=sys.argv[1])
sampler = samplers.GridSampler({{"a": [1, (2,)]}})
tunekit.create_study(**options, study_name="empty", sampler=sampler)
study = tunekit.create_study(**options, study_name="two 🎉", directions=["minimize", "maximize"])
study.set_metric_names(["loss", "speed"])
study.optimize(lambda trial: (objective(trial), trial.number), n_trials=6, catch=KeyError)
pruner = pruners.PatientPruner(pruners.MedianPruner(3), 2)
study = tunekit.create_study(**options, study_name="main", pruner=pruner, seed=7)
study.set_user_attr("k", {{(1, 2): [0.1]}})
study.optimize(objective, n_trials=10, catch=KeyError)
study.add_trial(tunekit.create_trial(value=3))
objective(study.ask())
def raise_interrupt(trial):
    trial.suggest_int("n", 0, 90, step=9)
    raise KeyboardInterrupt
study.enqueue_trial({{"rate": 0.5}})
study.enqueue_trial({{"n": 18}}, user_attrs={{"why": "baseline"}})
try:
    study.optimize(raise_interrupt)
except KeyboardInterrupt:
    pathlib.Path("expected").write_text(dump_studies(sys.argv[1]))
"""


@pytest.fixture
def old_database(database, spawn_released, tmp_path):
    wait_for_output(spawn_released(WRITER_SCRIPT, database))
    return database, (tmp_path / "expected").read_text()


def test_released_database_loads_without_loss_and_resumes(old_database):
    location, expected = old_database
    assert dump_studies(location) == expected
    tunekit.create_study(storage=location, study_name="new")
    tunekit.delete_study(storage=location, study_name="new")
    assert dump_studies(location) == expected
    study = tunekit.load_study(storage=location, study_name="main")
    before = study.trials
    assert set(get_states(study)) == {"COMPLETE", "PRUNED", "FAIL", "RUNNING", "WAITING"}
    assert {(t.repeat_of, t.edits, t.discard_reason, len(t.metrics)) for t in before} == {
        (None, (), None, 0)
    }
    study.discard(0)
    study.restore(0)
    assert study.trials[0].values == before[0].values
    before[0] = study.trials[0]
    study.tell(study.running_trials()[0], 1)
    study.optimize(objective, total_trials=20, catch=KeyError)
    after = tunekit.load_study(storage=location, study_name="main").trials
    assert [trial.state.is_finished() for trial in after] == [True] * 20
    assert ascii(after[:11]) == ascii(before[:11])
    assert (after[12].params["rate"], after[12].params["n"]) == (0.5, before[12].params["n"])
    assert after[13].params["n"] == 18


def test_read_only_commands_do_not_modify_released_file(spawn_released, spawn, path, tmp_path):
    wait_for_output(spawn_released(WRITER_SCRIPT, path))
    before = Path(path).read_bytes()
    for location in (path, f"sqlite:///file:{path}?mode=ro&uri=true"):
        for command in ("show", "report", "export"):
            script = "import tunekit.cli; tunekit.cli.main()"
            assert wait_for_output(spawn(script, command, location, "--study", "main"))
    assert Path(path).read_bytes() == before


def test_32_workers_migrate_released_database_concurrently(old_database, spawn):
    location, _ = old_database
    body = (
        "tunekit.load_study(storage=sys.argv[1], study_name='main')"
        ".optimize(lambda trial: 1, total_trials=60)"
    )
    run_concurrent_workers(spawn, 32, body, location)
    trial_states = get_states(tunekit.load_study(storage=location, study_name="main"))
    assert len(trial_states) == 60
    assert trial_states[12:] == ["COMPLETE"] * 48


def test_migration_recovers_from_kill_at_any_statement(old_database, spawn):
    location, expected = old_database
    script = """
        import itertools, alembic.command, sqlalchemy as sa, tunekit.storages.rdb
        from tunekit.storages import migrate
        for n_statements in itertools.count(1):
            if not (child := os.fork()):
                count = itertools.count(1)
                def kill_at_statement(connection, cursor, statement, *_):
                    is_write = statement.split()[0] in "ALTER CREATE UPDATE DELETE INSERT"
                    if is_write and next(count) == n_statements:
                        os.kill(os.getpid(), 9)
                sa.event.listen(sa.Engine, "after_cursor_execute", kill_at_statement)
                migrate.upgrade_database(tunekit.storages.RDBStorage(sys.argv[1])._database)
                os._exit(0)
            status = os.waitpid(child, 0)[1]
            assert len(tunekit.load_study(storage=sys.argv[1], study_name="main").trials) == 14
            if status != 9:
                sys.exit(status or n_statements < 3)
    """
    wait_for_output(spawn(script, location))
    assert dump_studies(location) == expected
    study = tunekit.load_study(storage=location, study_name="main")
    assert study.tell(study.running_trials()[0], 1).value == 1


def test_released_worker_cannot_write_to_migrated_study(
    start_blocked_worker, spawn_released, database, tmp_path
):
    worker, study = start_blocked_worker(database, spawn=spawn_released)
    study.tell(study.ask(), 5)
    (tmp_path / "go").touch()
    output = wait_for_output(worker, 1)
    assert "Not saved: trial 0 gave 111" in output
    assert "upgrade tunekit" in output
    study.optimize(lambda trial: 7, total_trials=2)
    assert [trial.value for trial in tunekit.load_study(storage=database).trials] == [7, 5]


@pytest.mark.parametrize("released", ["0001"], indirect=True)
def test_trial_number_gap_from_released_worker_is_filled(spawn_released, path):
    script = """
        import shutil
        study = tunekit.create_study(storage=sys.argv[1])
        study.optimize(lambda trial: 1, n_trials=2)
        shutil.copy(sys.argv[1], "backup")
        study.optimize(lambda trial: 1, n_trials=3)
        study.close()
        shutil.copy("backup", sys.argv[1])
        study.add_trial(tunekit.create_trial(value=2))
    """
    wait_for_output(spawn_released(script, path))
    study = tunekit.load_study(storage=path)
    assert get_states(study) == ["COMPLETE"] * 2 + ["WAITING"] * 3 + ["COMPLETE"]
    study.optimize(lambda trial: 3, total_trials=7)
    assert [t.value for t in tunekit.load_study(storage=path).trials] == [1, 1, 3, 3, 3, 2, 3]


def test_released_worker_gets_upgrade_error_before_any_trial_is_written(
    start_blocked_worker, spawn_released, database, tmp_path
):
    worker, study = start_blocked_worker(database, spawn=spawn_released)
    study.set_user_attr("migrated", True)
    (tmp_path / "go").touch()
    assert "upgrade_tunekit" in wait_for_output(worker, 1)
    assert get_states(study) == ["RUNNING"]
    assert "Upgrade tunekit" in wait_for_output(
        spawn_released("tunekit.load_study(storage=sys.argv[1])", database), 1
    )


def train_with_checkpoint(trial, stop_epoch=None):
    x = trial.suggest_float("x", 0, 1, default=0.5)
    path = trial.directory / "epochs"
    for epoch in range(len(path.read_text()) if path.exists() else 0, 4):
        if epoch == stop_epoch:
            raise KeyboardInterrupt
        path.write_text("." * (epoch + 1))
        trial.report(x, epoch, metrics={"first_epoch": trial.user_attrs.get("attempt", 0)})
    trial.set_cost(2)
    return x + trial.number % 3 / 100


@pytest.mark.parametrize("released", ["0002"], indirect=True)
def test_released_directories_repeats_and_edits_survive_migration(
    database, spawn_released, tmp_path
):
    script = f"""
{inspect.getsource(train_with_checkpoint)}
options = {{}} if sys.argv[1].startswith("sqlite") else {{"directory": "models"}}
study = tunekit.create_study(storage=sys.argv[1], pruner=tunekit.pruners.NopPruner(), **options)
study.optimize(train_with_checkpoint, n_trials=5)
study.confirm(train_with_checkpoint, 4)
study.discard(4, "a bug")
study.tell(3, 7, overwrite=True)
try:
    study.optimize(lambda trial: train_with_checkpoint(trial, stop_epoch=2))
except KeyboardInterrupt:
    pathlib.Path("expected").write_text(ascii([
        (t.state, t.params, t.values, t.repeat_of, t.edits, t.metrics, t.directory)
        for t in study.trials
    ]))
"""
    wait_for_output(spawn_released(script, database))
    study = tunekit.load_study(storage=database)
    for _ in ("before the migration", "after it"):
        trials = tunekit.load_study(storage=database).trials
        actual = [
            (t.state, t.params, t.values, t.repeat_of, t.edits, t.metrics, t.directory)
            for t in trials
        ]
        assert ascii(actual) == (tmp_path / "expected").read_text()
        study.set_user_attr("migrated", True)
    merged = tunekit.create_study()
    merged.add_trials([trials[0], *trials])
    assert [merged.trials[t.repeat_of].params for t in merged.trials[6:10]] == [
        t.params for t in trials[5:9]
    ]

    def resume_training(trial):
        trial.set_user_attr("attempt", 1)
        return train_with_checkpoint(trial)

    study.optimize(resume_training, n_trials=1, keep_directories=0)
    assert study.trials[9].metrics["first_epoch"] == {0: 0, 1: 0, 2: 1, 3: 1}
    assert not study.trials[0].directory.exists()


@pytest.mark.parametrize("database", ["sqlite", "postgresql", "mariadb"], indirect=True)
def test_backup_preserves_format_and_expires_leases(
    start_blocked_worker, spawn_released, spawn, database, tmp_path
):
    start_blocked_worker(database, spawn=spawn_released)
    wait_for_output(spawn("import tunekit.cli; tunekit.cli.main()", "backup", database, "copy.db"))
    script = "assert len(tunekit.load_study(storage='copy.db').trials) == 1"
    wait_for_output(spawn_released(script))
    copy = tunekit.load_study(storage=tmp_path / "copy.db")
    copy.optimize(lambda trial: 1, total_trials=1, timeout=30)
    assert get_states(copy) == ["COMPLETE"]

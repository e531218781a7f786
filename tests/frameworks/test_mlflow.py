import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import mlflow
import pytest

import tunekit
from tests.helpers import get_states, wait_until
from tunekit.integration import MLflowCallback


def objective(trial):
    x = trial.suggest_float("../x (odd)", 0, 1)
    for step in range(3):
        trial.report(x + step, step, metrics={"accuracy": step / 10})
    if trial.number == 1:
        raise tunekit.TrialPruned
    return x / (trial.number != 2)


def get_client_and_runs(uri, study):
    client = mlflow.MlflowClient(uri)
    experiment = client.get_experiment_by_name(study.study_name)
    runs = client.search_runs([experiment.experiment_id]) if experiment else []
    return client, sorted(runs, key=lambda run: run.info.run_name)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_each_trial_is_logged_as_one_run(tmp_path, monkeypatch, n_jobs):
    monkeypatch.chdir(tmp_path)
    study, uri = tunekit.create_study(), f"sqlite:///{tmp_path}/mlflow.db"
    callbacks = [MLflowCallback(uri, "loss")]
    study.optimize(objective, 3, n_jobs=n_jobs, catch=ZeroDivisionError, callbacks=callbacks)
    client, runs = get_client_and_runs(uri, study)
    assert [run.data.tags["state"] for run in runs] == ["COMPLETE", "PRUNED", "FAIL"]
    assert [run.info.status for run in runs] == ["FINISHED", "KILLED", "FAILED"]
    assert runs[0].data.metrics["loss"] == study.best_value == float(*runs[0].data.params.values())
    curve = client.get_metric_history(runs[1].info.run_id, "accuracy")
    assert [(point.step, point.value) for point in curve] == [(0, 0), (1, 0.1), (2, 0.2)]


def test_unreachable_server_loses_no_trial_and_logs_no_password(monkeypatch, caplog):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        callback = MLflowCallback(f"http://user:s3cret@127.0.0.1:{unused_socket.getsockname()[1]}")
        study = tunekit.create_study()
        study.optimize(lambda trial: 1, n_trials=3, callbacks=[callback])
    assert get_states(study) == ["COMPLETE"] * 3
    assert caplog.text.count("Cannot send trials to MLflow") == 1
    assert "s3cret" not in caplog.text


def test_queued_runs_are_sent_after_server_recovers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (blocking_file := tmp_path / "tracker").touch()
    study, uri = tunekit.create_study(), f"sqlite:///{blocking_file}/mlflow.db"
    callback = MLflowCallback(uri)
    study.optimize(lambda trial: 1, n_trials=2, callbacks=[callback])
    blocking_file.unlink()
    study.optimize(lambda trial: 1, n_trials=1, callbacks=[callback])
    wait_until(lambda: not callback._queue)
    assert [run.info.run_name for run in get_client_and_runs(uri, study)[1]] == ["0", "1", "2"]


def test_runs_are_logged_with_deleted_experiment_and_invalid_unicode(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study, uri = tunekit.create_study(study_name="s"), f"sqlite:///{tmp_path}/mlflow.db"
    client = mlflow.MlflowClient(uri)
    client.delete_experiment(client.create_experiment("s"))
    callbacks = [MLflowCallback(uri)]
    study.optimize(lambda t: t.set_user_attr("file", "\udc80\0") or 0, 2, callbacks=callbacks)
    assert len(client.search_runs([client.get_experiment_by_name("s (2)").experiment_id])) == 2


def test_concurrent_experiment_creation_loses_no_run(tmp_path, monkeypatch):
    def run_worker(_):
        study.optimize(lambda trial: barrier.wait(), n_trials=1, callbacks=[MLflowCallback(uri)])

    monkeypatch.chdir(tmp_path)
    study, uri = tunekit.create_study(), f"sqlite:///{tmp_path}/mlflow.db"
    barrier = threading.Barrier(4)
    assert get_client_and_runs(uri, study)[1] == []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_worker, range(4)))
    assert len(get_client_and_runs(uri, study)[1]) == 4

import json
import signal

import tunekit
from tests.helpers import quadratic_objective, read_until, wait_for_output
from tests.studies import STUDIES


def test_trials_are_listed_ranked_and_shown_in_full(run_cli):
    study = STUDIES["conditional"]("s.db")
    assert len(run_cli("trials s.db").splitlines()) == 91
    _, first, *others = run_cli("trials s.db --top 3").splitlines()
    assert first.split()[0] == str(study.best_trial.number)
    assert len(others) == 2
    failed = next(trial for trial in study.trials if trial.error)
    assert failed.error.traceback.strip() in run_cli(f"trials s.db {failed.number}")
    assert json.loads(run_cli("trials s.db 0 --json"))["params"] == study.trials[0].params
    assert "no trial 90" in run_cli("trials s.db 90", status=2)


def test_table_distinguishes_close_values_and_escapes_control_characters(run_cli):
    study = tunekit.create_study(storage="s.db")
    for value in (1234582.8, 1234569.8, 1234569.9):
        study.tell(study.ask({"\x1b]0;x": tunekit.distributions.IntDistribution(0, 1)}), value)
    assert "1234569.8" in run_cli("trials s.db")
    assert "\x1b" not in run_cli("trials s.db")


def test_watch_shows_new_results_until_ctrl_c(spawn, path):
    study = tunekit.create_study(storage=path)
    watcher = spawn("import tunekit.cli; tunekit.cli.main()", "show", path, "--watch")
    read_until(watcher, "none yet")
    study.optimize(quadratic_objective, n_trials=2)
    read_until(watcher, "2 complete")
    watcher.send_signal(signal.SIGINT)
    assert "Traceback" not in wait_for_output(watcher)

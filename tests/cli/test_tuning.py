import json
from pathlib import Path

import tunekit
from tests.cli.helpers import RUN_COMMAND, load_cli_study


def test_run_tunes_program_and_resumes(run_cli):
    script = 'echo 99; echo "$1"; echo done'
    run_cli(
        f"{RUN_COMMAND} 4 --maximize -- sh -c",
        script,
        "_",
        "{lr}",
        "{kernel}",
        "--degree",
        "{degree}",
    )
    output = run_cli("run s.db --total-trials 7 --json -- sh -c", script, "_", "{lr}")
    assert [trial.value for trial in load_cli_study().trials] == [
        t.params["lr"] for t in load_cli_study().trials
    ]
    assert json.loads(output)["best"]["values"] == [max(t.value for t in load_cli_study().trials)]
    assert "7 complete" in run_cli("show s.db")
    assert json.loads(run_cli("studies s.db --json"))[0]["n_trials"] == 7


def test_ask_reuses_stored_space_and_tell_accepts_negative_values(run_cli):
    responses = [
        json.loads(run_cli(command))
        for command in ["ask s.db --space space.toml", *["ask s.db"] * 5]
    ]
    assert all(
        ("degree" in response["params"]) == (response["params"]["kernel"] == "poly")
        for response in responses
    )
    run_cli("tell s.db 1 -1e-3")
    run_cli("tell s.db 0 --state fail")
    assert (load_cli_study().best_value, load_cli_study().best_params) == (
        -1e-3,
        responses[1]["params"],
    )


def test_run_supports_defaults_costs_and_learn_from(run_cli):
    Path("x.toml").write_text("x = { low = 0.0, high = 9.0, default = 7 }")
    for arguments in ("old.db", "s.db --learn-from old.db"):
        run_cli(
            f"run {arguments} --space x.toml --total-cost 7 -- sh -c",
            "echo tunekit:cost 2; echo {x}",
        )
    study = load_cli_study()
    assert [trial.cost for trial in study.trials] == [2] * 4
    assert study.trials[0].value == 7
    assert [source.name for source in study.history.sources] == ["default"]
    run_cli("ask lab.db --space x.toml")
    run_cli("tell lab.db 0 1 --cost 3")
    [trial] = tunekit.load_study(storage="lab.db").trials
    assert (trial.params, trial.cost) == ({"x": 7}, 3)


def test_study_does_not_learn_from_itself(run_cli):
    Path("x.toml").write_text("x = { low = 0.0, high = 9.0 }")
    run_cli("run s.db --space x.toml --total-trials 2 -- echo {x}")
    run_cli("run s.db --learn-from ./s.db --space x.toml --total-trials 3 -- echo {x}")
    assert not load_cli_study().history.sources


def test_invalid_values_do_not_store_cost(run_cli):
    run_cli("ask s.db --space space.toml")
    run_cli("tell s.db 0 1 2 --cost 5", status=1)
    assert load_cli_study().trials[0].cost is None


def test_python_ask_uses_stored_space_and_tell_accepts_dataframe_numbers(run_cli):
    run_cli("ask s.db --space space.toml")
    study = load_cli_study()
    for trial in study.ask_batch(4):
        names = {"lr", "kernel", "degree"} if trial.params["kernel"] == "poly" else {"lr", "kernel"}
        assert trial.params.keys() == names
    for _, row in study.trials_dataframe()[["number", "params_lr"]].iterrows():
        study.tell(row["number"], row["params_lr"])
    assert study.best_value == min(trial.params["lr"] for trial in study.trials)
    assert study.ask({}).params == {}


def test_direction_is_given_once_for_each_objective(run_cli):
    run_cli(f"{RUN_COMMAND} 2 --direction maximize --direction minimize -- echo {{lr}} 7")
    assert [item.name for item in load_cli_study().directions] == ["MAXIMIZE", "MINIMIZE"]
    assert load_cli_study().trials[1].values[1] == 7
    assert "--direction" in run_cli("ask s.db --direction maximize --maximize", status=2)


def test_run_races_cases_and_uses_their_mean(run_cli):
    script = 'for c in 1 2 "a b" 07 5 6; do echo "tunekit:case $c $TUNEKIT_TRIAL"; done'
    run_cli("run s.db --space space.toml --total-trials 2 -- sh -c", script)
    first, second = load_cli_study().trials
    assert (first.value, list(first.case_values)) == (0, [1, 2, "a b", "07", 5, 6])
    assert second.state.name == "PRUNED"
    assert json.loads(run_cli("trials s.db --json"))[0]["case_values"]["a b"] == 0


def test_run_and_ask_choose_fidelity(run_cli):
    Path("space.toml").write_text("x = [1, 2, 3]\nrows = { low = 10, high = 900, fidelity = true }")
    output = run_cli("run s.db --space space.toml --total-trials 2 -- echo {rows}")
    assert [trial.value for trial in load_cli_study().trials] == [900, 100]
    assert "900 (trial 0)" in output
    assert "LOW_FIDELITY" in run_cli("trials s.db")
    assert json.loads(run_cli("ask s.db"))["params"]["rows"] == 100


def test_run_retries_exit_code_and_requeue_runs_trial_again(run_cli):
    script = (
        'cd "$TUNEKIT_DIRECTORY"; echo >> calls; [ -e ok ] || { touch ok; exit 75; }; wc -l < calls'
    )
    command = "run s.db --space space.toml --total-trials 1 --retry-exit-code 75 -- sh -c"
    run_cli(command, script)
    assert (load_cli_study().best_value, load_cli_study().best_trial.n_retries) == (2, 1)
    assert "Requeued 1 trial" in run_cli("requeue s.db 0")
    run_cli(command, script)
    assert load_cli_study().best_value == 3
    assert "no trial 1" in run_cli("requeue s.db 0-5", status=1)

import json

import pytest

from tests.cli.helpers import RUN_COMMAND, load_cli_study
from tests.helpers import get_states


def test_trials_are_discarded_restored_corrected_and_exported(run_cli):
    run_cli(
        f"{RUN_COMMAND} 5 -- sh -c", "echo tunekit:report 0 1 accuracy=0.5; echo $TUNEKIT_TRIAL"
    )
    assert "Discarded 3" in run_cli("discard s.db 0-1, 4 --reason", "=a bug")
    assert "Restored 1" in run_cli("discard s.db 4 --undo")
    run_cli("tell s.db 4 -1 --overwrite")
    assert get_states(load_cli_study()) == ["DISCARDED"] * 2 + ["COMPLETE"] * 3
    assert load_cli_study().best_value == -1
    first, *_, last = json.loads(run_cli("export s.db --json"))
    assert (first["discard_reason"], first["metrics"]) == ("=a bug", {"accuracy": {"0": 0.5}})
    assert last["edits"][-1]["values"] == [4]
    assert last["directory"] == str(load_cli_study().best_trial.directory)
    header, row = run_cli("export s.db").splitlines()[:2]
    assert header.endswith("metrics_accuracy,discard_reason,directory")
    assert ",0.5,'=a bug," in row


@pytest.mark.parametrize("numbers", ["3-1", "x", "0-99999999999", "1-"])
def test_invalid_numbers_discard_nothing(run_cli, numbers):
    run_cli(f"{RUN_COMMAND} 2 -- echo 1")
    assert run_cli(f"discard s.db {numbers}", status=1 if "99" in numbers else 2).count("\n") == 1
    assert get_states(load_cli_study()) == ["COMPLETE"] * 2

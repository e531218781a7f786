import sys
from pathlib import Path

import pytest

from tests.cli.helpers import load_cli_study
from tunekit.cli import main


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("show absent.db", "no such file"),
        ("studies absent.db", "no such file"),
        ("show sqlite+foo:///x", "foo"),
        ("show space.toml", "not a database"),
        ("show s.db --study defualt", "Did you mean 'default'"),
        ("ask new.db", "--space"),
        ("tell s.db 9 1", "no trial 9"),
        ("tell s.db 0 high", "not a valid float"),
        ("tell s.db 0 1 2", "2 value"),
        ("ask s.db --maximize", "direction"),
        ("run new.db --space space.toml -- echo --lr={lrr}", "Did you mean 'lr'"),
        ("run new.db --space space.toml -- ./absent {lr}", "not found"),
        ("export s.db -o s.db", "would overwrite a database"),
        ("report s.db -o no/r.html", "No such file"),
        ("backup s.db s.db", "already exists"),
        ("import-optuna s.db new.db", "Optuna"),
    ],
)
def test_invalid_command_prints_one_line_error(
    run_cli, command, expected_message, monkeypatch, capsys
):
    run_cli("ask s.db --space space.toml")
    monkeypatch.setattr(sys, "argv", ["tunekit", *command.split()])
    with pytest.raises(SystemExit, match=r"[12]"):
        main()
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_message in line
    assert not Path("new.db").exists()
    assert len(load_cli_study().trials) == 1

import sys
from pathlib import Path

import pytest

from tests.cli.helpers import SPACE
from tunekit.cli import main


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command in `tmp_path` and returns its output."""
    monkeypatch.chdir(tmp_path)
    Path("space.toml").write_text(SPACE)

    def run_command(command, *arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["tunekit", *command.split(), *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        out, err = capsys.readouterr()
        assert (exit_info.value.code or 0) == status, err
        return err if status else out

    return run_command

import codecs
import csv
import io
import json
import math
from pathlib import Path

import optuna
import pytest

import tunekit
from tests.studies import STUDIES, UNSAFE_STRINGS


def test_export_escapes_formulas_and_preserves_values(run_cli):
    study = STUDIES["hostile"]("s.db")
    (trial := study.ask()).set_user_attr("note", "a\r=1+1")
    study.tell(trial, -float("inf"))
    rows = list(csv.DictReader(io.StringIO(run_cli("export s.db"), newline="")))
    assert {row[f"params_{UNSAFE_STRINGS[0]}"] for row in rows[:12]} == {
        UNSAFE_STRINGS[0],
        "'=1+1",
        "a; rm b",
    }
    assert [float(row["value"].lstrip("'")) for row in rows] == [
        trial.value for trial in study.trials
    ]
    assert rows[-1]["user_attrs_note"] == "a\r=1+1"
    run_cli("export s.db -o t.json")
    data = json.loads(Path("t.json").read_text(), parse_constant=pytest.fail)
    assert [trial["params"] for trial in data] == [trial.params for trial in study.trials]


def test_backup_and_import_copy_every_study(run_cli):
    for name in "ab":
        source = optuna.create_study(storage="sqlite:///o.db", study_name=name)
        source.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=2)
    run_cli("import-optuna o.db s.db")
    run_cli("backup s.db copy.db")
    assert tunekit.load_study(storage="copy.db", study_name="b").best_value == source.best_value
    assert "--study" in run_cli("show copy.db", status=2)


def test_csv_has_no_formulas_with_any_delimiter(run_cli, tmp_path):
    study = tunekit.create_study(storage="s.db")
    trial = study.ask()
    for key, value in {"formula": "x;=1+1;", "long": "é" * 40_000, "list": [1, "a;@b"]}.items():
        trial.set_user_attr(key, value)
    study.tell(trial, -math.inf)
    run_cli("export s.db -o t.csv")
    assert (tmp_path / "t.csv").read_bytes().startswith(codecs.BOM_UTF8)
    lines = (tmp_path / "t.csv").read_text("utf-8-sig").splitlines()
    for delimiter in ",;":
        cells = [cell for row in csv.reader(lines, delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.startswith(tuple("=+-@")) or len(cell) > 32_767]


def test_escape_codes_are_absent_from_log_and_summary(caplog):
    def objective(trial):
        raise ValueError("\x1b]0;title\x07\x1b[2J")

    study = tunekit.create_study()
    study.optimize(objective, n_trials=1, catch=ValueError)
    assert "title" in caplog.records[-1].message
    assert "\x1b" not in caplog.records[-1].message + study.summary()


def test_report_says_how_many_details_it_omits(run_cli, monkeypatch):
    monkeypatch.setattr("tunekit.dashboard.page._MAX_DETAIL_BYTES", 0)
    tunekit.create_study(storage="s.db").optimize(lambda trial: trial.number, 15)
    assert "of 5 trials" in run_cli("report s.db")

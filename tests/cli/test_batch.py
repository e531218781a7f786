import codecs
import csv
import json
import shutil
import subprocess
from pathlib import Path

import openpyxl
import pytest

from tests.cli.helpers import load_cli_study
from tests.helpers import get_states

ASK_COMMAND = "ask s.db --space space.toml --sampler random --seed 0 -n 6 -o"
TELL_COMMAND = "tell s.db --from b.csv"


def read_rows(path="b.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(rows, delimiter=","):
    with Path("b.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def list_params():
    return [trial.params for trial in load_cli_study().trials]


@pytest.fixture
def rows(run_cli):
    """The rows of a new batch, each with its number as its value."""
    run_cli(ASK_COMMAND, "b.csv")
    return [row | {"value": row["number"]} for row in read_rows()]


def test_filled_rows_are_stored_once_and_blank_rows_stay_open(run_cli, rows):
    assert list(rows[0]) == ["number", "degree", "lr", "kernel", "value"]
    params = list_params()
    rows[1]["value"], rows[2]["value"] = "", "Failed"
    write_rows(rows[::-1])
    run_cli(TELL_COMMAND)
    trials = load_cli_study().trials
    assert get_states(load_cli_study()) == ["COMPLETE", "RUNNING", "FAIL", *["COMPLETE"] * 3]
    assert [trial.value for trial in trials] == [0, None, None, 3, 4, 5]
    assert list_params() == params
    assert "Stored 0" in run_cli(TELL_COMMAND)
    assert load_cli_study().trials == trials
    run_cli("discard s.db 0")
    rows[1]["value"] = "1"
    write_rows(rows)
    assert json.loads(run_cli(TELL_COMMAND, "--json"))["stored"] == [1]


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"value": "high"}, "row 7, column 'value': 'high' is not a number"),
        ({"number": "9"}, "row 7, column 'number': there is no trial 9"),
        ({"number": "0"}, "trial 0 is also in row 2"),
        ({"lr": ""}, "row 7, column 'lr': the cell is empty"),
        ({"kernel": "polly"}, "column 'kernel': 'polly' is not one of the choices. Did you mean"),
        ({"kernel": "poly", "degree": "x"}, "row 7, column 'degree'"),
    ],
)
def test_invalid_row_stores_nothing(run_cli, rows, changes, expected_message):
    write_rows([*rows[:5], rows[5] | changes])
    assert expected_message in run_cli(TELL_COMMAND, status=1)
    assert get_states(load_cli_study()) == ["RUNNING"] * 6


def test_edited_parameters_are_stored_as_run(run_cli, rows):
    poly = next(row for row in rows if row["kernel"] == "poly")
    rbf = next(row for row in rows if row["kernel"] == "rbf")
    poly |= {"kernel": "RBF", "lr": "2"}
    rbf |= {"kernel": "poly", "degree": "4", "lr": f"{float(rbf['lr']):.2g}"}
    write_rows(rows)
    assert "ran with lr=2, kernel='rbf'" in run_cli(TELL_COMMAND)
    assert list_params()[int(poly["number"])] == {"kernel": "rbf", "lr": 2}
    assert list_params()[int(rbf["number"])] == {
        "kernel": "poly",
        "degree": 4,
        "lr": float(rbf["lr"]),
    }
    assert "Stored 0" in run_cli(TELL_COMMAND)


@pytest.mark.parametrize("number_format", [".15g", ".4g", ".3g", ".2E", ".3f", ".2f"])
def test_rounded_column_with_decimal_commas_is_not_an_edit(run_cli, rows, number_format):
    params = list_params()
    for row in rows:
        row["lr"] = format(float(row["lr"]), number_format).replace(".", ",")
    write_rows(rows, ";")
    run_cli(TELL_COMMAND)
    assert list_params() == params


def test_overwrite_accepts_new_choice_that_resembles_another(run_cli, rows):
    write_rows([rows[0] | {"kernel": "poly2"}])
    run_cli(TELL_COMMAND, "--overwrite")
    assert list_params()[0]["kernel"] == "poly2"
    assert "Stored 0" in run_cli(TELL_COMMAND)


def test_changed_result_requires_overwrite(run_cli, rows):
    write_rows(rows[:2])
    run_cli(TELL_COMMAND)
    rows[1] |= {"value": "-1", "lr": "0.5"}
    write_rows(rows[::-1])
    assert "--overwrite" in run_cli(TELL_COMMAND, status=1)
    assert get_states(load_cli_study()).count("COMPLETE") == 2
    run_cli(TELL_COMMAND, "--overwrite")
    best = load_cli_study().best_trial
    assert (best.number, best.params["lr"], best.edits[0].values) == (1, 0.5, (1,))


def test_ask_does_not_overwrite_untold_results_or_start_unwritable_batch(run_cli, rows):
    write_rows(rows)
    assert "not stored yet" in run_cli(ASK_COMMAND, "b.csv", status=2)
    assert "Cannot write" in run_cli(ASK_COMMAND, "absent/b.csv", status=2)
    assert "overwrite a database" in run_cli(ASK_COMMAND, "s.db", status=2)
    run_cli(TELL_COMMAND)
    run_cli(ASK_COMMAND, "b.csv")
    assert [row["number"] for row in read_rows()] == list(map(str, range(6, 12)))


def test_batch_with_two_objectives_and_reserved_parameter_name(run_cli):
    Path("space.toml").write_text("number = { low = 1, high = 9 }")
    run_cli(ASK_COMMAND, "b.csv", "--direction", "minimize", "--direction", "maximize")
    row = read_rows()[0] | {"params_number": "10", "values_0": "1"}
    write_rows([row])
    assert "column 'values_1'" in run_cli(TELL_COMMAND, status=1)
    write_rows([row | {"values_1": "2"}])
    run_cli(TELL_COMMAND)
    [trial] = load_cli_study().best_trials
    assert (trial.params, trial.values) == ({"number": 10}, [1, 2])


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_batch_survives_libreoffice(run_cli, tmp_path):
    def convert_file(path, file_format, directory):
        profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
        arguments = ["--headless", "--convert-to", file_format, "--outdir", directory, path]
        subprocess.run(["soffice", profile, *arguments], check=True, capture_output=True)

    Path("space.toml").write_text(
        "lr = { low = 1e-9, high = 1.0, log = true }\nflag = [true, false]\n"
        'label = ["=1+1", "007", "-O2", "a, b"]\nhidden = [[8, 8], [16]]'
    )
    run_cli(ASK_COMMAND, "b.csv", "-n", "12")
    params = list_params()
    write_rows([row | {"value": "0.5"} for row in read_rows()])
    convert_file("b.csv", "xlsx", ".")
    convert_file("b.xlsx", "csv:Text - txt - csv (StarCalc):59,34,76", "saved")
    assert "Stored 12" in run_cli("tell s.db --from saved/b.csv")
    assert "Already stored: 12" in run_cli("tell s.db --from b.xlsx")
    assert list_params() == params


@pytest.mark.parametrize(("label", "expected_start"), [("e", b"number"), ("é", codecs.BOM_UTF8)])
def test_only_non_ascii_batch_has_byte_order_mark(run_cli, label, expected_start):
    Path("space.toml").write_text(f'label = ["{label}"]', encoding="utf-8")
    run_cli(ASK_COMMAND, "b.csv")
    assert Path("b.csv").read_bytes().startswith(expected_start)


def test_xlsx_batch_has_no_formulas(run_cli):
    Path("space.toml").write_text('x = { low = 0.0, high = 1.0 }\nlabel = ["=1+1", "@a"]')
    run_cli(ASK_COMMAND, "b.xlsx")
    params, book = list_params(), openpyxl.load_workbook("b.xlsx")
    assert {cell.data_type for cell in book.active["C"]} == {"s"}
    book.active["D2"] = 0.5
    book.save("b.xlsx")
    run_cli("tell s.db --from b.xlsx")
    assert load_cli_study().best_value == 0.5
    assert list_params() == params

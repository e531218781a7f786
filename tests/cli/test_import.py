import json
from pathlib import Path

import openpyxl
import optuna
import pytest

import tunekit
from tests.cli.helpers import load_cli_study
from tests.helpers import get_states, run_concurrent_workers

SPACE = """
temp = { low = 20.0, high = 2000.0 }
minutes = { low = 10, high = 60, step = 10 }
catalyst = ["Pd", "Ni"]
"""
IMPORT_COMMAND = "import s.db --value yield --space lab.toml --maximize"
HEADER = "temp,minutes,catalyst,yield\n"
CLEAN = HEADER + "61.25,30,Pd,0.5\n1080.5,40,Ni,-1.75\n"
EXPECTED = [
    ({"temp": 61.25, "minutes": 30, "catalyst": "Pd"}, 0.5),
    ({"temp": 1080.5, "minutes": 40, "catalyst": "Ni"}, -1.75),
]


@pytest.fixture
def import_text(run_cli):
    Path("lab.toml").write_text(SPACE)

    def run_import(text, *arguments, status=0):
        Path("t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return run_cli(IMPORT_COMMAND, "t.csv", *arguments, status=status)

    return run_import


def list_results(storage="s.db"):
    return [(trial.params, trial.value) for trial in tunekit.load_study(storage=storage).trials]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").upper(),
        CLEAN.replace(",", ";").replace(".", ",").replace("1080", "1.080"),
        CLEAN.replace("1080.5", '"1,080.5"').replace("-", "\u2212").replace("30", "3.0E1"),
        "Runs, 2025\nTarget,yield\n\n" + CLEAN.replace("\n", "\n,,,\n") + "See notes\n",
        "yield,note,catalyst,minutes,temp\n.5,a;b,pd,30,61.25\n-1.75,,Ni,40,1080.5\n",
    ],
)
def test_saved_variants_equal_clean_file(import_text, text):
    import_text(text)
    assert list_results() == EXPECTED


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (CLEAN + "\n70,30,Pd,n/a\n", "row 5, column 'yield': 'n/a' is not a number"),
        (CLEAN + ",30,Pd,1\n", "row 4, column 'temp': the cell is empty"),
        (CLEAN + "70,30,#REF!,1\n", "row 4, column 'catalyst': '#REF!' is a spreadsheet error"),
        (CLEAN + "10²,30,Pd,1\n", "row 4, column 'temp'"),
        (CLEAN + "1e999,30,Pd,1\n", "not a finite number"),
        (CLEAN + "70,30,Pd,0,5\n", "row 4: there are 5 cells for 4 columns"),
        (CLEAN + '"1,200",30,Pd,1\n', "row 4, column 'temp': '1,200' is ambiguous"),
        (CLEAN + '70,30,"Pd,1\n70,30,Ni,2\n', "row 4: invalid CSV"),
        ("temp;minutes;catalyst;yield\n1.200;30;Pd;1\n", "'1.200' is ambiguous"),
        (CLEAN.replace("yield", "yeild"), "Did you mean 'yeild'?"),
        (CLEAN.replace("minutes", "time"), "there is no column 'minutes'"),
        (CLEAN.replace("minutes", "temp"), "columns 1 and 2 are both named 'temp'"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "is empty"),
    ],
)
def test_invalid_file_error_names_cause_and_creates_no_study(import_text, text, expected_message):
    assert expected_message in import_text(text, status=1)
    assert not Path("s.db").exists()


def test_decimal_option_resolves_ambiguous_numbers(import_text):
    import_text("temp;minutes;catalyst;yield\n1.200;30;Pd;1,250\n", "--decimal", ",")
    assert list_results() == [({"temp": 1200, "minutes": 30, "catalyst": "Pd"}, 1.25)]


def test_values_outside_space_are_kept_and_never_suggested(import_text, run_cli):
    output = import_text(CLEAN + "5,25,Pt,2\n70,32.5,Pd,1\n70,30,Ni,\n")
    assert [params for params, _ in list_results()[2:]] == [
        {"temp": 5, "minutes": 25, "catalyst": "Pt"},
        {"temp": 70, "minutes": 32.5, "catalyst": "Pd"},
    ]
    assert "'catalyst' outside its range, steps or choices: 'Pt'" in output
    assert "without a result: 6" in output
    batch = json.loads(run_cli("ask s.db -n 8"))
    assert {item["params"]["catalyst"] for item in batch} <= {"Pd", "Ni"}
    assert {item["params"]["minutes"] % 10 for item in batch} == {0}
    assert "Pt" in run_cli("show s.db")


def test_repeated_import_adds_only_new_rows_despite_edits_and_copies(import_text, run_cli):
    replicate = "61.25,30,Pd,0.5\n"
    import_text(CLEAN + replicate)
    run_cli("discard s.db 0")
    run_cli("tell s.db 1 7 --overwrite")
    run_cli("backup s.db copy.db")
    assert "Imported 0" in run_cli("import copy.db t.csv --value yield")
    assert "Imported 1" in import_text(CLEAN + replicate * 2)
    assert get_states(load_cli_study()) == ["DISCARDED", "COMPLETE", "COMPLETE", "COMPLETE"]


def test_concurrent_imports_add_each_row_once(import_text, spawn):
    import_text(HEADER)
    Path("t.csv").write_text(CLEAN)
    body = "import tunekit.cli; tunekit.cli.main()"
    run_concurrent_workers(spawn, 3, body, *IMPORT_COMMAND.split(), "t.csv")
    assert list_results() == EXPECTED


def test_xlsx_table_is_found_among_sheets(import_text, run_cli):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the yield"])
    sheet = book.create_sheet("2025")
    for row in [["Runs"], [], ["Temp", "Minutes", "Catalyst", "Yield"], [61.25, 30, "Pd", "0,5"]]:
        sheet.append([None, *row])
    sheet.append([None, 1080.5, 40.0, "Ni", -1.75])
    book.save("t.xlsx")
    run_cli(IMPORT_COMMAND, "t.xlsx")
    assert list_results() == EXPECTED
    book.copy_worksheet(sheet)["E4"] = "#DIV/0!"
    book.save("t.xlsx")
    assert "--sheet" in run_cli(IMPORT_COMMAND, "t.xlsx", status=1)
    error = run_cli(IMPORT_COMMAND, "t.xlsx", "--sheet", "2025 Copy", status=1)
    assert "row 4, column 'Yield'" in error
    Path("t.xlsx").write_text(CLEAN)
    assert "not a valid xlsx file" in run_cli(IMPORT_COMMAND, "t.xlsx", status=1)


def exported_objective(trial):
    x = trial.suggest_float("x", -1, 1)
    if trial.suggest_categorical("kind", ["=a", "b"]) == "b":
        trial.suggest_int("cost", 1, 5)
    trial.suggest_categorical("flag", [False, True])
    trial.set_user_attr("note", "text")
    return float("nan") if trial.number == 1 else x


def test_own_export_round_trips_without_discarded_and_running_trials(run_cli):
    def objective(trial):
        trial.set_constraint("size", trial.number - 3.5)
        trial.suggest_categorical("shape", [None, (8, 8)])
        return exported_objective(trial)

    source = tunekit.create_study(storage="source.db", sampler=tunekit.samplers.RandomSampler(0))
    source.optimize(objective, n_trials=8)
    source.discard(7)
    source.ask()
    run_cli("export source.db -o t.csv")
    run_cli("import s.db t.csv")
    for imported, trial in zip(load_cli_study().trials, source.trials[:7], strict=True):
        for name in ("state", "values", "params", "constraints", "user_attrs"):
            assert getattr(imported, name) == getattr(trial, name)
    assert "Imported 0" in run_cli("import source.db t.csv")


def test_optuna_export_with_two_objectives(run_cli):
    sampler = optuna.samplers.RandomSampler(0)
    source = optuna.create_study(directions=["minimize", "maximize"], sampler=sampler)
    source.optimize(lambda trial: (exported_objective(trial), trial.number), n_trials=6)
    source.trials_dataframe().to_csv("t.csv")
    run_cli("import s.db t.csv --direction minimize --direction maximize")
    assert [(t.state.name, t.params, t.values) for t in load_cli_study().trials] == [
        (t.state.name, t.params, t.values) for t in source.trials
    ]

"""Browser tests of live updates, outages and deletions, and of the user's input during them."""

import re
import shutil
import time

from playwright.sync_api import expect

import tunekit
from tests.dashboard.actions import (
    add_results,
    convert_fractions,
    drag_mouse,
    expect_selected_count,
    get_card,
    get_column_texts,
    get_drawn_numbers,
    get_plot,
)
from tests.helpers import wait_until
from tests.studies import run_study

WORKER_SCRIPT = """
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        for step in range(3):
            trial.report(x + 1 / (1 + step), step)
        while trial.number >= int(pathlib.Path("trial_limit").read_text() or 0):
            time.sleep(0.02)
        return x - trial.number
    tunekit.load_study(storage=sys.argv[1]).optimize(objective)
"""


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_live_update_preserves_view_and_shows_dead_worker(dashboard, open_study, spawn, tmp_path):
    study = dashboard.create_study(pruner=tunekit.pruners.NopPruner())
    (limit_file := tmp_path / "trial_limit").write_text("6")
    worker, page = spawn(WORKER_SCRIPT, dashboard.path), open_study(study)
    expect(get_card(page, "Workers")).to_contain_text(
        re.compile(f"process {worker.pid} .*alive.*trial 6.*step 2")
    )
    expect(get_card(page, "Findings")).to_contain_text("As of 6 finished trials")
    page.get_by_role("button", name=re.compile(r"complete \d")).click()
    expect(get_card(page, "Parameter importance")).to_contain_text("among the selected")
    page.get_by_role("button", name="trial", exact=True).click()
    page.get_by_label("Drag mode").select_option("zoom")
    history = get_plot(page, "History")
    wait_until(lambda: history.evaluate("plot => plot.layout.dragmode") == "zoom")
    drag_mouse(page, *convert_fractions(history, (0.2, 0.2), (0.6, 0.8)))
    expect(get_card(page, "History")).to_contain_text("Zoomed")
    zoom = history.evaluate("plot => plot.layout.xaxis.range")
    limit_file.write_text("9")
    expect_selected_count(page, 9, 10)
    wait_until(lambda: 8 in get_drawn_numbers(history))
    assert get_column_texts(page, 1) == list("012345678")
    assert zoom[1] < 4
    assert history.evaluate("plot => plot.layout.xaxis.range") == zoom
    worker.kill()
    worker.wait()
    expect(get_card(page, "Workers")).to_contain_text("has died")
    page.get_by_role("link", name="Studies").click()
    expect(get_card(page, "Studies")).to_contain_text("9 complete, 1 worker lost")


def test_update_preserves_focus_and_text_selection(dashboard, open_study):
    study = add_results(dashboard.create_study(), [50.5, 60.5, 70.5])
    page = open_study(study)
    page.get_by_role("link", name="0", exact=True).focus()
    page.keyboard.press("Tab")
    add_results(study, range(10, 40))  # These push trial 1 to the second page.
    expect_selected_count(page, 33, 33)
    expect(page.get_by_role("link", name="1", exact=True)).to_be_focused()
    get_card(page, "Best").locator(".number").first.dblclick()
    add_results(study, [5])
    expect_selected_count(page, 34, 34)
    assert page.evaluate("getSelection().toString()") == "10"
    page.mouse.click(5, 5)
    expect(get_card(page, "Best").locator(".result")).to_have_text("5")


def test_focused_control_is_not_hidden_by_filter_bar(dashboard, open_study):
    page = open_study(add_results(dashboard.create_study(), range(25)), height=400)
    page.get_by_role("link", name="24", exact=True).focus()
    bar = get_card(page, "Selection")
    for _ in range(14):
        page.keyboard.press("Shift+Tab")
        box = bar.bounding_box()
        assert page.locator(":focus").bounding_box()["y"] >= box["y"] + box["height"]


def test_list_shows_reports_as_activity_and_keeps_click(dashboard, open_page, monkeypatch):
    study, start_time = dashboard.create_study(), time.time() - 600
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: start_time)
        trial = study.ask()
    page = open_page(f"{dashboard.url}#all")
    expect(row := page.locator("li", has_text=study.study_name)).to_contain_text("10 min ago")
    page.mouse.move(*get_center(row.get_by_role("link")))
    page.mouse.down()
    with page.expect_response(lambda response: "get=studies" in response.url):
        trial.report(1, 0)
    page.mouse.up()
    expect(page.locator("h1")).to_have_text(study.study_name)
    page.go_back()
    expect(row).to_contain_text("active now")


def test_dialog_survives_text_selection_and_back_does_not_reopen_it(dashboard, open_study):
    page = open_study(add_results(dashboard.create_study(), [1.5, 2.5]))
    page.get_by_role("button", name="complete 2").click()
    page.get_by_role("link", name="1", exact=True).click()
    dialog = page.get_by_role("dialog")
    drag_mouse(page, get_center(dialog.locator(".number").first), (3, 3))
    expect(dialog).to_be_visible()
    page.mouse.click(3, 3)
    expect(dialog).to_be_hidden()
    page.go_back()
    expect(page.locator(".chip")).to_have_count(0)
    expect(dialog).to_be_hidden()


def test_open_trial_follows_outage_directory_and_study_deletion(dashboard, open_study):
    study = dashboard.create_study()
    study.optimize(lambda trial: (trial.directory / "model").write_text("abc"), n_trials=1)
    page = open_study(study)
    page.context.set_offline(True)
    page.get_by_role("link", name="trial 0").click()
    expect(dialog := page.get_by_role("dialog")).to_contain_text("could not be loaded")
    page.context.set_offline(False)
    expect(dialog.locator("pre")).to_have_text(str(study.trials[0].directory))
    shutil.rmtree(study.trials[0].directory)
    expect(dialog).to_contain_text("Deleted, or not on this machine")
    tunekit.delete_study(storage=dashboard.path, study_name=study.study_name)
    expect(page.locator("main")).to_contain_text("There is no study named")
    expect(dialog).to_be_hidden()
    page.get_by_role("link", name="Studies").click()
    expect(get_card(page, "Studies")).to_contain_text("This storage has no studies")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_url_opens_trial_of_other_study(dashboard, open_page):
    first, second = (add_results(dashboard.create_study(), [i, i]) for i in (11, 22))
    page = open_page(f"{dashboard.get_url(first)}&trial=1")
    expect(page.get_by_role("dialog")).to_contain_text("value11")
    page.goto(f"{dashboard.get_url(second)}&trial=1")
    expect(page.get_by_role("dialog")).to_contain_text("value22")


def test_page_reports_missing_database_file_and_recovers(open_page, start_dashboard, tmp_path):
    (directory := tmp_path / "original").mkdir()
    study = run_study(lambda trial: 1, 2, storage=directory / "s.db")
    page = open_page(start_dashboard(directory / "s.db"), height=300)
    expect_selected_count(page, 2, 2)
    moved = directory.rename(tmp_path / "moved")
    expect(page.get_by_role("alert")).to_contain_text("Cannot read the database")
    moved.rename(directory)
    study.optimize(lambda trial: 1, n_trials=1)
    expect_selected_count(page, 3, 3)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_page_reports_postgresql_outage_and_recovers(open_page, start_dashboard, get_server):
    server = get_server("postgresql")
    study = run_study(lambda trial: 1, 2, storage=(url := server.create_database()))
    page = open_page(start_dashboard(url), height=300)
    expect_selected_count(page, 2, 2)
    server.kill()
    try:
        expect(page.get_by_role("alert")).to_contain_text("Cannot read the database")
    finally:
        server.start()
    study.optimize(lambda trial: 1, n_trials=1)
    expect_selected_count(page, 3, 3)

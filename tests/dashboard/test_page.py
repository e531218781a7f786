"""Browser tests of what the live dashboard and the static report display."""

import ast
import json
import math
import random
import re
from itertools import combinations

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.dashboard.actions import (
    add_results,
    convert_fractions,
    drag_mouse,
    get_card,
    get_column_texts,
    get_plot,
    get_traces,
)
from tests.helpers import wait_until
from tests.studies import STUDIES, UNSAFE_STRINGS, run_study
from tunekit.dashboard.page import render_report
from tunekit.samplers import AutoSampler


def list_serious_violations(page):
    violations = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
    serious = [item for item in violations if item["impact"] in ("serious", "critical")]
    return [(item["id"], item["nodes"][0]["html"]) for item in serious]


def read_copied_text(page, container, label):
    container.get_by_role("button", name=label).click()
    expect(container.get_by_role("button", name=label)).to_have_count(0)
    return page.evaluate("navigator.clipboard.readText()")


def count_overlaps(labels):
    boxes = labels.evaluate_all("all => all.map(label => label.getBoundingClientRect().toJSON())")
    return sum(
        min(a["right"], b["right"]) - max(a["left"], b["left"]) > 1
        and min(a["bottom"], b["bottom"]) - max(a["top"], b["top"]) > 1
        for a, b in combinations(boxes, 2)
    )


@pytest.mark.parametrize(
    ("name", "is_report"), [("conditional", False), ("trade-off", False), ("hostile", True)]
)
def test_summary_and_plots_render(dashboard, open_study, open_report, name, is_report):
    study = STUDIES[name](None)
    page = open_report(study) if is_report else open_study(study := dashboard.copy_study(study))
    expect(page.locator("h1")).to_have_text(study.study_name)
    expect(get_card(page, "Parameter importance")).to_contain_text("%")
    titles = ["History", "Contours", "Timeline", "Slices", "Parallel coordinates"]
    for title in titles + ["Pareto front", "Hypervolume"] * (name == "trade-off"):
        assert get_traces(get_plot(page, title))
    assert int(get_column_texts(page, 1)[0]) in [trial.number for trial in study.best_trials]
    page.locator("tbody tr").first.click()
    expected = UNSAFE_STRINGS[0] if name == "hostile" else "Attempts"
    expect(page.get_by_role("dialog")).to_contain_text(expected)
    assert page.title() == f"{study.study_name} · tunekit"


def test_empty_study_has_explanation(dashboard, open_study):
    page = open_study(dashboard.copy_study(STUDIES["empty"](None)))
    expect(get_card(page, "Best")).to_contain_text("No trial has started")


def test_pages_have_no_serious_accessibility_violations(dashboard, open_study):
    study = dashboard.create_study()
    study.optimize(lambda t: t.report(1, 0) or 1 / t.suggest_int("x", 0, 2), 8, catch=Exception)
    page, failed = open_study(study), next(trial for trial in study.trials if trial.error)
    get_plot(page, "History")
    assert list_serious_violations(page) == []
    page.get_by_role("button", name="Toggle the dark theme").click()
    assert list_serious_violations(page) == []
    page.get_by_role("button", name="Toggle the dark theme").click()
    page.get_by_role("link", name=f"Traceback of trial {failed.number}").press("Enter")
    expect(page.get_by_role("dialog").locator("pre")).to_have_text(failed.error.traceback)
    assert list_serious_violations(page) == []
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Studies").click()
    expect(page.locator("li", has_text=study.study_name)).to_contain_text("complete")
    assert list_serious_violations(page) == []


def test_comparison_keeps_improvements_and_colors_and_resets_zoom(dashboard, open_page):
    prefix = f"{UNSAFE_STRINGS[0]} a long name that differs only at its end, "
    tied = add_results(dashboard.create_study(f"{prefix}1"), [*range(300, 0, -1), *[1] * 700])
    single = add_results(dashboard.create_study(f"{prefix}2"), [5000])
    page = open_page(dashboard.get_url(tied), width=390, height=1000)
    page.get_by_role("link", name="Studies").click()
    expect(get_card(page, "Studies")).to_contain_text("1 complete")
    page.get_by_label(f"Compare {tied.study_name}").check()
    (trace,) = get_traces(frame := get_plot(page, "Compare")).values()
    assert (trace["x"], trace["y"]) == ([*range(1, 301), 1000], [*range(300, 0, -1), 1])
    page.goto(f"{page.url}&drag=zoom")
    wait_until(lambda: frame.evaluate("plot => plot.layout.dragmode") == "zoom")
    drag_mouse(page, *convert_fractions(frame, (0.3, 0.3), (0.7, 0.6)))
    expect(get_card(page, "Compare")).to_contain_text("Zoomed")
    page.get_by_label(f"Compare {single.study_name}").check()
    expect(frame.locator(".legendtext")).to_have_text([tied.study_name, single.study_name])
    expect(get_card(page, "Compare")).not_to_contain_text("Zoomed")
    line = [*get_traces(frame).values()][1]["line"]
    page.get_by_label(f"Compare {tied.study_name}").uncheck()
    expect(frame.locator(".legendtext")).to_have_count(1)
    assert [trace["line"] for trace in get_traces(frame).values()] == [line]
    expect(frame.locator(".scatterlayer .point")).to_be_in_viewport()
    page.get_by_label("Compare by").select_option("cost")
    expect(frame).to_contain_text("total trial seconds")


def test_confirmed_winner_leads_and_report_keeps_top_trials(open_page, monkeypatch, tmp_path):
    def objective(trial):
        trial.set_user_attr("log", "x" * 1000)
        x = trial.suggest_float("x", -1, 1)
        return -1 if trial.number == 3 else x**2 + noise.gauss(0, 0.02)

    noise = random.Random(0)
    winner = (study := run_study(objective, 30)).confirm(objective, n_trials=10)
    assert winner.trial.number != study.best_trial.number
    monkeypatch.setattr("tunekit.dashboard.page._MAX_DETAIL_BYTES", 5000)
    (file := tmp_path / "report.html").write_text(report := render_report(study), "utf-8")
    page = open_page(file.as_uri(), height=400)
    card = get_card(page, "Best")
    expect(card).to_contain_text(f"Confirmed winner, trial {winner.trial.number}:")
    assert json.loads(read_copied_text(page, card, "Copy as JSON")) == winner.params
    for number in {str(winner.trial.number), *get_column_texts(page, 1)[:10]}:
        page.goto(f"{file.as_uri()}#trial={number}")
        expect(page.get_by_role("dialog")).to_contain_text(re.compile(f"Trial {number} .*Attempts"))
    assert len(study.trials) - report.omitted_count in (10, 11)


def test_copied_params_parse_and_huge_values_render(dashboard, open_study):
    def objective(trial):
        trial.suggest_categorical("bounds", [[-math.inf, {"high": math.inf}]])
        trial.suggest_categorical("limit", [-math.inf])
        trial.set_user_attr("log", "[1] first\n[2] second")
        x = trial.suggest_float("x", 0, 1)
        return {3: 1e300, 4: 1.7e308}.get(trial.number, x)

    study = dashboard.copy_study(run_study(objective, 20))
    page = open_study(study)
    card = get_card(page, "Best")
    assert ast.literal_eval(read_copied_text(page, card, "Copy as Python")) == study.best_params
    text = read_copied_text(page, card, "Copy as JSON")
    assert json.loads(text, parse_constant=pytest.fail) == study.best_params
    get_plot(page, "History")
    expect(get_card(page, "History")).to_contain_text("beyond ±1e+304. Outside the axis: 1 outlier")
    get_plot(page, "Slices")
    card.get_by_role("link").click()
    attribute = page.get_by_role("dialog").locator("dd", has_text="first")
    assert attribute.inner_text() == "[1] first\n[2] second"


def test_long_labels_are_readable_on_narrow_screen(dashboard, open_study):
    names = [f"{'encoder.' * 6}{i}{'.dropout' * 3}" for i in range(12)]
    models = [f"sentence-transformers/multilingual-{i}-MiniLM-L12-v2" for i in range(15)]

    def objective(trial):
        model = trial.suggest_categorical("model", models)
        if trial.number < 12:
            raise ValueError(f"cause {'abcdefghijkl'[trial.number]}")
        return len(model) + sum(trial.suggest_float(n, 1e-9, 1e-7) for n in names)

    study = dashboard.create_study()
    for _ in range(45):
        study.optimize(objective, n_trials=1, catch=ValueError)
    page = open_study(study, width=390, height=600)
    get_card(page, "Parameter importance").get_by_role("button", name="Show all 13").click()
    items = get_card(page, "Parameter importance").locator("li").all_inner_texts()
    assert {text.split()[0] for text in items} == {"model", *names}
    numbers = get_card(page, "Best").locator("dd", has_text=re.compile(r"^\d"))
    heights = numbers.evaluate_all("all => all.map(dd => dd.firstElementChild.offsetHeight)")
    assert len(heights) == 11
    assert max(heights) < 25  # One line.
    failures = get_card(page, "Failures").locator(".body")
    expect(failures.locator("li")).to_have_count(12)
    assert failures.evaluate("body => body.scrollHeight == body.clientHeight")
    ticks = get_plot(page, "Slices").locator(".xtick text")
    assert len(set(ticks.all_text_contents())) == 15
    assert count_overlaps(ticks) == 0
    expect(get_card(page, "Slices")).to_contain_text("8 most important of 13")
    labels = get_plot(page, "Parallel coordinates").locator(".annotation-text")
    assert len({text for text in labels.all_text_contents() if "dropout" in text}) == 2
    assert count_overlaps(labels) == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_contour_colors_ties_equally_and_keeps_points_after_range_change(dashboard, open_study):
    def objective(trial):
        if trial.number < 6:
            trial.suggest_int("size", 8, 64)
            trial.suggest_float("x", -1, 0)
        else:
            trial.suggest_categorical("size", [256, 512])
            trial.suggest_float("x", 0.1, 1, log=True)
        return 1

    page = open_study(dashboard.copy_study(run_study(objective, 9)))
    markers = get_plot(page, "Contours").evaluate("plot => plot.data[1]")
    assert len(markers["x"]) == 9
    assert set(markers["marker"]["color"]) == {0.5}


def test_page_shows_cases_fidelities_retries_and_nested_configuration(dashboard, open_study):
    def objective(trial):
        rate = trial.suggest_float("optimizer.rate", 0, 1)
        rows = trial.suggest_fidelity("data.rows", 10, 900)
        for case in ("first", "<b>second</b>"):
            trial.report_case(rate + rows, case)
        if trial.number == 0 and not trial.user_attrs:
            trial.set_user_attr("has_failed", True)
            raise ConnectionError
        return rate + rows

    study = dashboard.create_study(sampler=AutoSampler())
    study.optimize(objective, 6, retry=ConnectionError)
    page = open_study(study)
    expect(get_card(page, "Findings")).to_contain_text("Progress")
    card = get_card(page, "Best")
    expected = {"optimizer": {"rate": 0.5}, "data": {"rows": 900}}
    assert json.loads(read_copied_text(page, card, "Copy as nested JSON")) == expected
    assert get_column_texts(page, 1)[0] == "0"
    assert get_column_texts(page, 2).count("low fidelity") == 5
    expect(page.get_by_role("columnheader", name="retries")).to_be_visible()
    card.get_by_role("link").click()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("retried.*Cases.*<b>second</b>"))

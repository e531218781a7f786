"""Browser tests of clicks and drags in plots, and of what downsampling keeps."""

import re

import pytest
from playwright.sync_api import expect

import tunekit
from tests.dashboard import actions
from tests.dashboard.actions import (
    add_results,
    convert_fractions,
    convert_to_pixels,
    drag_mouse,
    expect_selected_count,
    get_card,
    get_plot,
    get_traces,
)
from tests.helpers import wait_until
from tests.studies import STUDIES, run_study


def mixed_objective(trial):
    x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
    if trial.suggest_categorical("kind", ["a", "b", "c"]) == "a":
        trial.suggest_int("depth", 1, 9)
    if trial.number % 4 == 1:
        raise tunekit.TrialPruned
    return x + y / 10


@pytest.fixture
def mixed_study(dashboard):
    return dashboard.copy_study(run_study(mixed_objective, 40))


def test_star_wins_hover_and_click_over_markers_beneath_it(dashboard, open_study):
    study = dashboard.create_study(directions=["minimize"] * 2)
    for offset in (0, 0.002):  # Each dominated trial is less than a pixel from a star.
        study.add_trials(
            tunekit.create_trial(values=[i + offset, 4 - i + offset]) for i in range(4)
        )
    page = open_study(study)
    frame = get_plot(page, "Pareto front")
    for number, pixel in enumerate(convert_to_pixels(frame, *[(i, 4 - i)[::-1] for i in range(4)])):
        page.mouse.move(*pixel)
        expect(frame.locator(".hovertext")).to_contain_text(f"trial {number}, complete")
        page.mouse.click(*pixel)
        expect(page.get_by_role("dialog")).to_contain_text(f"Trial {number} ")
        expect(page.get_by_role("dialog")).to_contain_text(f"objective 0{number}objective 1")
        page.keyboard.press("Escape")


def test_slice_and_parallel_drags_select_only_their_parameter(mixed_study, open_study):
    page, trials = open_study(mixed_study), mixed_study.trials
    in_range = [trial.number for trial in trials if 0.3 <= trial.params["x"] <= 0.7]
    drag_mouse(page, *convert_to_pixels(get_plot(page, "Slices"), (0.3, 0.8), (0.7, 0.5)))
    assert sorted(actions.list_table_numbers(page)) == in_range
    actions.clear_filters(page)
    frame = get_plot(page, "Parallel coordinates")
    wait_until(lambda: len(actions.get_drawn_numbers(frame)) == 30)
    keys = frame.evaluate("plot => plot.layout.xaxis.dataKey")
    index = keys.index("params:depth")
    drag_mouse(page, *convert_to_pixels(frame, (index, -0.17), (index, -0.07)))
    without_depth = [trial.number for trial in trials if "depth" not in trial.params]
    assert sorted(actions.list_table_numbers(page)) == without_depth
    expect(page.locator(".chip", has_not_text="depth")).to_have_count(0)


def test_contour_and_timeline_drags_select_the_covered_trials(mixed_study, open_study):
    page, trials = open_study(mixed_study), mixed_study.trials
    get_card(page, "Contours").get_by_label("Y axis").select_option("params:kind")
    expect(frame := get_plot(page, "Contours")).to_contain_text("kind")
    drag_mouse(page, *convert_to_pixels(frame, (0.2, 0.7), (0.8, 1.3)))
    expected = [t.number for t in trials if 0.2 < t.params["x"] < 0.8 and t.params["kind"] == "b"]
    assert sorted(actions.list_table_numbers(page)) == expected
    actions.clear_filters(page)
    frame = get_plot(page, "Timeline")
    wait_until(lambda: len(actions.get_drawn_numbers(frame)) == 40)
    drag_mouse(page, *convert_fractions(frame, (0.5, 0.01), (0.999, 0.999)))
    expect(page.locator("#selected")).to_contain_text(" of 40")
    numbers = sorted(actions.list_table_numbers(page))
    assert numbers == list(range(numbers[0], 40))


def test_curve_box_between_steps_selects_curves_that_are_not_drawn(dashboard, open_study):
    def objective(trial):
        trial.report(trial.number, 0)
        trial.report(trial.number + 100, 10)
        return trial.number

    page = open_study(dashboard.copy_study(run_study(objective, 600)))
    frame = get_plot(page, "Learning curves")
    assert len(actions.get_drawn_numbers(frame)) < 110
    drag_mouse(page, *convert_to_pixels(frame, (4, 300), (6, 600)))
    expect(page.locator("#selected")).to_contain_text(" of 600")
    count = int(page.locator("#selected").inner_text().split()[0])
    assert count == pytest.approx(560 - 240, abs=6)  # A pixel is three trials.


def test_metric_has_own_direction_and_few_curves_are_named(dashboard, open_study):
    def objective(trial):
        accuracy = 0.9 + trial.number / 1000 if trial.number > 35 else 0.1 + trial.number / 1e4
        for step in range(1, 5):
            trial.report(1 - accuracy, step, metrics={"accuracy": accuracy + step / 1000})
        return 1 - accuracy

    page = open_study(dashboard.copy_study(run_study(objective, 40)))
    page.get_by_label("Curve", exact=True).select_option("accuracy")
    expect(frame := get_plot(page, "Learning curves")).to_contain_text("accuracy")
    assert frame.evaluate("plot => plot.layout.yaxis.range[1]") > 0.94
    actions.submit_filter(page, "number", "≥", "35")
    expect(frame.locator(".legend")).to_contain_text("trial 36")
    traces = get_traces(frame)
    assert set(traces) == {*(f"trial {n}" for n in range(35, 39)), "trial 39, best"}
    assert len({trace["line"]["color"] for trace in traces.values()}) == 5


def test_downsampling_keeps_every_improvement_and_periodic_failures(dashboard, open_study):
    values = [None if n % 50 == 7 else 100 - n // 20 if n % 20 == 0 else 200 for n in range(1000)]
    values += [None if n % 50 == 7 else 1 for n in range(1000, 5000)]
    page = open_study(add_results(dashboard.create_study(), values))
    expect(get_card(page, "History")).to_contain_text("of 5,000 trials, the best included")
    traces = get_traces(get_plot(page, "History"))
    assert traces["failed"]["x"] == list(range(7, 5000, 50))
    assert set(range(0, 1000, 20)) < set(traces["complete"]["x"])
    assert traces["best so far"]["x"] == [*range(0, 1001, 20), 4999]


def test_zoom_is_stored_in_url_and_can_be_reset(dashboard, mixed_study, open_study):
    def get_x_axis():
        return get_plot(page, "Timeline").evaluate("plot => plot.layout.xaxis")

    page = open_study(mixed_study)
    page.get_by_label("Drag mode").select_option("zoom")
    frame = get_plot(page, "Timeline")
    wait_until(lambda: frame.evaluate("plot => plot.layout.dragmode") == "zoom")
    drag_mouse(page, *convert_fractions(frame, (0.3, 0.3), (0.7, 0.6)))
    page.wait_for_url(re.compile("zoom%3A"))
    zoom, zoomed_url = get_x_axis()["range"], page.url.replace("&drag=zoom", "")
    page.go_back()
    wait_until(lambda: get_x_axis()["autorange"])
    page.goto(f"{dashboard.url}#all")
    page.goto(zoomed_url)
    wait_until(lambda: get_x_axis()["range"] == zoom)
    page.mouse.dblclick(*convert_fractions(get_plot(page, "Timeline"), (0.01, 0.01))[0])
    wait_until(lambda: get_x_axis()["autorange"] and "zoom%3A" not in page.url)


def test_touch_opens_trial_and_selects_range(mixed_study, open_study):
    page = open_study(mixed_study, width=390, height=800, has_touch=True, is_mobile=True)
    frame, best = get_plot(page, "History"), mixed_study.best_trial
    page.touchscreen.tap(*convert_to_pixels(frame, (best.number, best.value))[0])
    expect(page.get_by_role("dialog")).to_contain_text(f"Trial {best.number} ")
    page.get_by_role("button", name="Close").tap()
    page.get_by_label("Drag mode").select_option("select")
    expect(frame).to_have_class(re.compile("draggable"))
    start, end = convert_to_pixels(get_plot(page, "History"), (9.5, 0.5), (29.5, 0.5))
    session = page.context.new_cdp_session(page)
    for kind, points in [("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])]:
        touches = [{"x": x, "y": y} for x, y in points]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
    expect_selected_count(page, 20, 40)


def test_report_selection_filters_all_plots(open_report):
    page = open_report(STUDIES["pruned"](None))
    drag_mouse(page, *convert_fractions(get_plot(page, "History"), (0.5, 0.01), (0.99, 0.8)))
    expect(page.locator("#selected")).to_contain_text(" of 70")
    numbers = sorted(actions.list_table_numbers(page))
    assert numbers[0] > 30
    for title in ("Learning curves", "Contours", "Timeline", "Parallel coordinates"):
        wait_until(lambda: actions.get_drawn_numbers(get_plot(page, title)) == numbers)  # noqa: B023

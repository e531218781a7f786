"""Browser tests of the table's cells, sort order and filters."""

import math
import re

from playwright.sync_api import expect

import tunekit
from tests.dashboard.actions import (
    clear_filters,
    expect_selected_count,
    get_card,
    get_column_texts,
    get_plot,
    list_table_numbers,
    submit_filter,
)
from tunekit.distributions import IntDistribution

CHOICES = {
    "lr": [0.01, 1e-3, 1e-5, 0.0010001],
    "limit": [math.inf, 2**63 + 1, 9, 2**63],
    "bias": [True, False, None, "True"],
    "mixed": [1, 1.0, "1", "Adam  W"],
}


def test_filter_accepts_displayed_values_and_explains_invalid_input(dashboard, open_study):
    study = dashboard.create_study()
    for i in range(4):
        study.enqueue_trial({name: choices[i] for name, choices in CHOICES.items()})
        trial = study.ask()
        for name, choices in CHOICES.items():
            trial.suggest_categorical(name, choices)
        outcome = {"values": math.pi * i} if i else {"state": tunekit.trial.TrialState.FAIL}
        study.tell(trial, **outcome)
    page = open_study(study, height=300)
    page.get_by_role("button", name="limit", exact=True).click()
    assert get_column_texts(page, 5) == ["9", str(2**63), str(2**63 + 1), "inf"]
    for field, text, expected in [
        ("params:lr", "1e-3", 1),
        ("params:limit", str(2**63), 3),
        ("params:limit", "Infinity", 0),
        ("params:bias", "false", 1),
        ("params:bias", "True", 0),
        ("params:bias", "none", 2),
        ("params:mixed", "'1'", 2),
        ("params:mixed", "adam w", 3),
        ("state", "failed", 0),
        ("value:0", get_column_texts(page, 3)[0], 2),
    ]:
        submit_filter(page, field, "=", text)
        assert list_table_numbers(page) == [expected], (field, text)
        clear_filters(page)
    for field, operator, text, message in [
        ("params:lr", "≥", "abc", "“abc” is not a number"),
        ("params:bias", "≤", "1", "bias is not numeric"),
        ("state", "=", "broken", "Its values are: failed, complete."),
    ]:
        submit_filter(page, field, operator, text)
        expect(get_card(page, "Selection")).to_contain_text(message)
    expect_selected_count(page, 4, 4)
    suggestions = page.locator("datalist option").evaluate_all("all => all.map(o => o.value)")
    assert suggestions == ["failed", "complete"]


def test_table_formats_distinct_values_distinctly_and_sorts_numerically(dashboard, open_study):
    study = dashboard.create_study()
    values = [math.inf, 1234582.8, 1234569.8, 1234569.9, -math.inf]
    seeds = {"seed": IntDistribution(0, 2**63)}
    for i, value in enumerate(values):
        options = {"params": {"seed": 2**63 - i}, "user_attrs": {"seed": i}}
        study.add_trial(tunekit.create_trial(value=value, distributions=seeds, **options))
    page = open_study(study)
    expect(get_card(page, "History")).to_contain_text("Not drawn: 2 infinite results")
    assert get_column_texts(page, 3) == ["-inf", "1234569.8", "1234569.9", "1234582.8", "inf"]
    page.get_by_role("button", name="seed", exact=True).first.click()
    assert get_column_texts(page, 4) == [str(2**63 - i) for i in range(4, -1, -1)]
    submit_filter(page, "params:seed", "≥", str(2**63 - 1))
    expect_selected_count(page, 2, 5)
    assert len(set(headings := page.locator("th").all_inner_texts())) == len(headings)


def test_importance_and_hypervolume_are_recomputed_for_selection(dashboard, open_study):
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        is_wide = trial.suggest_categorical("kind", ["wide", "deep"]) == "wide"
        return (10 * x, 1 - x) if is_wide else (5 + y, 1 - x)

    study = dashboard.create_study(directions=["minimize"] * 2)
    study.optimize(objective, n_trials=60)
    page = open_study(study)
    first = get_card(page, "Parameter importance").locator("li").first
    expect(first).not_to_contain_text("y")
    submit_filter(page, "params:kind", "=", "deep")
    expect(first).to_have_text(re.compile(r"y(9\d|100)%"))
    frame = get_plot(page, "Hypervolume")
    expect(frame.locator(".legend")).to_contain_text("selected")
    (_, all_volumes), (numbers, selected_volumes) = frame.evaluate(
        "plot => plot.data.map(t => [t.x, t.y])"
    )
    assert numbers == [trial.number for trial in study.trials if trial.params["kind"] == "deep"]
    assert 0 < selected_volumes[-1] < all_volumes[-1]
    clear_filters(page)
    expect(first).not_to_contain_text("y")

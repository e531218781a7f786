"""Random studies, gestures and filters, compared with what Python computes."""

import math
import operator
import random

import numpy as np
import pytest

import tunekit
from tests.dashboard import actions
from tests.helpers import wait_until
from tunekit import visualization
from tunekit.analysis.plot_data import sample_evenly
from tunekit.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from tunekit.trial import TrialState

TRIAL_COUNT = 45
CHOICES = [1e-3, 0.5, 10, 9, 2**60 + 1, 2**60, math.inf, -math.inf]
DISTRIBUTIONS = {
    "size": IntDistribution(1, 12),
    "rate": FloatDistribution(1e-5, 1, log=True),
    "limit": CategoricalDistribution(CHOICES),
}
OPERATORS = {"≥": operator.ge, "≤": operator.le, "=": operator.eq}


def draw_trial(rng, sign):
    params = {"size": rng.randint(1, 12), "rate": 10 ** rng.uniform(-5, 0)}
    if rng.random() < 0.7:
        params["limit"] = rng.choice(CHOICES)
    state = rng.choices([TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL], [6, 2, 1])[0]
    loss = rng.choices([rng.randint(1, 20), 1e6, math.inf], [18, 1, 1])[0]
    return tunekit.create_trial(
        state=state,
        value=sign * loss if state is TrialState.COMPLETE else None,
        params=params,
        distributions={name: DISTRIBUTIONS[name] for name in params},
    )


def draw_range(rng, low, high):
    """Return limits that are halfway between integers, so that pixel rounding has no effect."""
    return sorted(limit + 0.5 for limit in rng.sample(range(low, high), 2))


def apply_filter(page, rng, trials):
    name, symbol = rng.choice(list(DISTRIBUTIONS)), rng.choice(list(OPERATORS))
    operand = rng.choice([trial.params[name] for trial in trials if name in trial.params])
    actions.submit_filter(page, f"params:{name}", symbol, repr(operand))
    return lambda t: name in t.params and OPERATORS[symbol](t.params[name], operand)


def drag_in_slice(page, rng, trials):
    sizes = [trial.params["size"] for trial in trials]
    low, high = draw_range(rng, min(sizes), max(sizes))
    frame = actions.get_plot(page, "Slices")
    y = np.mean(frame.evaluate("plot => plot.layout.yaxis.range"))
    actions.drag_mouse(page, *actions.convert_to_pixels(frame, (low, y), (high, y)))
    return lambda trial: low < trial.params["size"] < high


def drag_in_history(page, rng, trials):
    values = [trial.value for trial in trials if trial.values and abs(trial.value) < 100]
    (left, right), frame = draw_range(rng, 1, TRIAL_COUNT - 2), actions.get_plot(page, "History")
    bottom, top = draw_range(rng, int(min(values)), int(max(values)))
    if covers_unscored := rng.random() < 0.5:
        bottom = frame.evaluate("plot => plot.layout.yaxis.range[0]")
    actions.drag_mouse(page, *actions.convert_to_pixels(frame, (left, top), (right, bottom)))
    return lambda t: (
        left < t.number < right and (bottom < t.value < top if t.values else covers_unscored)
    )


def list_improvements(trials, sign):
    points = []
    for trial in trials:
        best_loss = sign * points[-1][1] if points else math.inf
        if trial.values and sign * trial.value < best_loss:
            points.append((trial.number, trial.value))
    return points


def get_best_line(page):
    frame = actions.get_plot(page, "History")
    line = actions.get_traces(frame).get("best so far", {"x": [], "y": []})
    points = list(zip(line["x"], line["y"], strict=True))
    return points[:-1] if len(points) > 1 and points[-1][1] == points[-2][1] else points


@pytest.mark.parametrize(("seed", "sign"), [(0, 1), (1, -1)])
def test_selection_order_and_best_line_match_python(dashboard, open_study, seed, sign):
    rng = random.Random(seed)
    study = dashboard.create_study(direction="minimize" if sign > 0 else "maximize")
    study.add_trials(draw_trial(rng, sign) for _ in range(TRIAL_COUNT))
    page, trials = open_study(study), study.trials
    for action in [apply_filter, drag_in_history, apply_filter, drag_in_slice, drag_in_history]:
        selected = list(filter(action(page, rng, trials), trials))
        ranked = sorted(selected, key=lambda t: (not t.values, sign * t.value if t.values else 0))
        assert actions.list_table_numbers(page) == [trial.number for trial in ranked]
        expected_line = list_improvements(selected, sign)
        wait_until(lambda: get_best_line(page) == expected_line)  # noqa: B023
        actions.clear_filters(page)
        wait_until(lambda: get_best_line(page) == list_improvements(trials, sign))
    name = rng.choice(list(DISTRIBUTIONS))
    page.get_by_role("button", name=name, exact=True).click()
    ordered = sorted(trials, key=lambda t: (name not in t.params, t.params.get(name, 0)))
    assert actions.list_table_numbers(page) == [trial.number for trial in ordered]


def test_axis_range_and_downsampling_match_python(dashboard, open_study):
    rng = random.Random(0)
    values = [1e9 if rng.random() < 0.03 else rng.uniform(1, 2) for _ in range(1700)]
    study = actions.add_results(dashboard.create_study(), values)
    page = open_study(study)
    frame = actions.get_plot(page, "History")
    expected = visualization.plot_optimization_history(study).layout.yaxis.range
    assert frame.evaluate("plot => plot.layout.yaxis.range") == pytest.approx(expected)
    assert set(sample_evenly(range(1700), 1350)) <= set(actions.get_drawn_numbers(frame))

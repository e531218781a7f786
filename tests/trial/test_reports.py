import pickle

import numpy as np
import pytest

import tunekit
from tunekit.trial import reports


def run_interrupted_trial(study, steps):
    def objective(trial):
        for step in steps:
            trial.report(1, step, metrics={"old": step, "both": 1})
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        study.optimize(objective, n_trials=1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("uses_ask", [False, True])
@pytest.mark.parametrize(
    ("report_count", "first_step"), [(6, 6), (6, 3), (6, 0), (400, 390), (400, 0)]
)
def test_rerun_replaces_reports_from_first_repeated_step(path, report_count, first_step, uses_ask):
    def objective(trial):
        for step in (first_step, first_step + 1):
            trial.report(2, step, metrics={"both": 2})
        return 2

    run_interrupted_trial(tunekit.create_study(storage=path), range(report_count))
    study = tunekit.load_study(storage=path)
    assert len(study.trials[0].intermediate_values) == report_count
    if uses_ask:
        objective(pickle.loads(pickle.dumps(study.ask())))
    else:
        study.optimize(objective, n_trials=1)
    (trial,) = tunekit.load_study(storage=path).trials
    expected = dict.fromkeys(range(first_step), 1) | {first_step: 2, first_step + 1: 2}
    assert trial.intermediate_values == trial.metrics["both"] == expected
    assert trial.metrics.get("old", {}) == {step: step for step in range(first_step)}


def test_many_metrics_round_trip_through_storage(storage):
    def objective(trial):
        for step in range(10_000):
            trial.report(step, step, metrics={f"m{i}": np.float32(step + i) for i in range(20)})
        comparisons.append(
            trial.study.trials[0].metrics == tunekit.load_study(storage=storage).trials[0].metrics
        )
        return 0

    comparisons = []
    tunekit.create_study(storage=storage).optimize(objective, n_trials=1)
    study = tunekit.load_study(storage=storage)
    assert comparisons == [True]
    assert study.trials_dataframe()["metrics_m3"].tolist() == [10_002]
    assert study.trials[0].metrics["m19"] == {step: step + 19 for step in range(10_000)}


@pytest.mark.parametrize(
    ("metrics", "pattern"),
    [
        ({"a": "0.5"}, "must be a number"),
        ({"a": [1, 2]}, "must be a number"),
        ({3: 1}, "must be a string"),
        ([1], "must be a dict"),
        ({f"m{i}": 0 for i in range(1000)}, "1,000 metrics"),
        ({f"m{i}": 0 for i in range(5)}, "metric values"),
    ],
)
def test_invalid_metrics_raise_and_keep_earlier_reports(metrics, pattern, monkeypatch):
    monkeypatch.setattr(reports, "MAX_METRIC_POINTS", 5)
    study = tunekit.create_study()
    trial = study.ask()
    trial.report(1, 0, metrics={"kept": 1})
    with pytest.raises((TypeError, ValueError), match=pattern):
        trial.report(1, 1, metrics=metrics)
    finished = study.tell(trial, 0)
    assert (finished.intermediate_values, finished.metrics) == ({0: 1}, {"kept": {0: 1}})

import time
from datetime import datetime

import tunekit
from tests.helpers import conditional_objective


def test_dataframe_has_column_for_each_parameter():
    study = tunekit.create_study(seed=0)
    assert len(study.trials_dataframe()) == 0
    study.optimize(conditional_objective, n_trials=10)
    table = study.trials_dataframe()
    assert list(table["value"]) == [trial.value for trial in study.trials]
    assert list(table["params_depth"].isna()) == list(table["params_model"] != "tree")
    assert table["duration"].dtype.kind == "m"
    nested = study.trials_dataframe(attrs=["number", "params"], multi_index=True)
    assert list(nested["params"]["rate"]) == list(table["params_rate"])


def test_dataframe_uses_local_times_across_dst_change(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    try:
        study, trial = tunekit.create_study(), tunekit.create_trial(value=0)
        trial.datetime_start = datetime(2026, 3, 29, 1, 59, 59, 250_000)
        trial.datetime_complete = datetime(2026, 3, 29, 3, 0, 1)
        study.add_trial(trial)
        study.enqueue_trial({})
        table = study.trials_dataframe()
    finally:
        monkeypatch.undo()
        time.tzset()
    assert table.datetime_start[0] == trial.datetime_start
    assert table.datetime_complete[0] == trial.datetime_complete
    assert table.duration[0].total_seconds() == 1.75
    assert table.loc[1, ["datetime_start", "datetime_complete", "duration"]].isna().all()
    assert tunekit.create_study().trials_dataframe().empty


def test_dataframe_includes_queued_params():
    study = tunekit.create_study()
    study.enqueue_trial({"x": 0.25})
    assert study.trials_dataframe()["params_x"].tolist() == [0.25]

from tests.pruners.helpers import get_last_steps, report_curve, run_study
from tunekit import pruners


def test_median_pruner_respects_warmup_and_interval():
    pruner = pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=4, interval_steps=3)
    study = run_study(
        pruner, lambda trial: report_curve(trial, range(0, 20, 3), final_loss=trial.number), 4
    )
    assert get_last_steps(study) == [18, 18, 6, 6]

import tunekit
from tunekit import pruners


def test_prunes_plateau_without_wrapped_pruner():
    trial, decisions = tunekit.create_study(pruner=pruners.PatientPruner(None, 2)).ask(), []
    for step, value in enumerate([3, 2, 2, 4, 1, 1, 1, 1]):
        trial.report(value, step)
        decisions.append(trial.should_prune())
    assert decisions == [False] * 7 + [True]


def test_wrapped_pruner_decides_on_nan():
    trial = tunekit.create_study(pruner=pruners.PatientPruner(pruners.NopPruner(), 5)).ask()
    for step, value in enumerate([1.0, 0.5, *[float("nan")] * 20]):
        trial.report(value, step)
        assert not trial.should_prune()

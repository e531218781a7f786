import tunekit
from tunekit.samplers import RandomSampler


def report_curve(trial, steps=range(1, 28), sign=1, final_loss=None):
    if final_loss is None:
        final_loss = trial.suggest_float("final_loss", 0, 1)
    for index, step in enumerate(steps):
        trial.report(sign * (final_loss + 1 / (index + 1)), step)
        if trial.should_prune():
            raise tunekit.TrialPruned
    return sign * final_loss


def run_study(pruner, objective=report_curve, n_trials=60, **options):
    study = tunekit.create_study(sampler=RandomSampler(seed=0), pruner=pruner, **options)
    study.optimize(objective, n_trials=n_trials)
    return study


def get_last_steps(study):
    return [trial.last_step for trial in study.trials]

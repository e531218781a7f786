import sqlite3
from contextlib import closing

import pytest

import tunekit
from tests.helpers import conditional_objective, quadratic_objective
from tunekit.distributions import IntDistribution
from tunekit.exceptions import TunekitError
from tunekit.pruners import HyperbandPruner, MedianPruner, PatientPruner
from tunekit.samplers import BaseSampler, CmaEsSampler, TPESampler
from tunekit.trial import create_trial


def test_sampler_pruner_and_direction_are_persisted(path):
    source = [create_trial(params={"x": 1}, distributions={"x": IntDistribution(0, 2)}, value=1)]
    sampler, pruner = CmaEsSampler(source_trials=source), PatientPruner(MedianPruner(3), 2)
    tunekit.create_study(storage=path, sampler=sampler, pruner=pruner, direction="maximize")
    study = tunekit.create_study(storage=path, load_if_exists=True)
    assert (study.sampler, study.pruner, study.direction.name) == (sampler, pruner, "MAXIMIZE")
    tunekit.load_study(storage=path, pruner=HyperbandPruner(2))
    study.sampler = TPESampler(seed=3)
    reopened = tunekit.load_study(storage=path)
    assert (reopened.sampler, reopened.pruner) == (TPESampler(seed=3), HyperbandPruner(2))
    with pytest.raises(ValueError, match="direction=maximize; got direction=minimize"):
        tunekit.create_study(storage=path, direction="minimize", load_if_exists=True)


class LowerBoundSampler(BaseSampler):
    def sample(self, param, trial, history, rng):
        return {param: 0.0}


@pytest.mark.parametrize("sampler", [LowerBoundSampler(), TPESampler(gamma=lambda n: 1)])
def test_unrestorable_sampler_leaves_study_readable(path, sampler):
    tunekit.create_study(storage=path, sampler=sampler).optimize(conditional_objective, n_trials=8)
    study = tunekit.load_study(storage=path)
    assert len(study.trials) == 8
    with pytest.raises(TunekitError, match=f"Pass sampler={type(sampler).__name__}"):
        study.ask()
    assert tunekit.load_study(storage=path, sampler=sampler).ask().number == 8


def test_invalid_sample_error_names_sampler():
    class OutOfRangeSampler(BaseSampler):
        def sample(self, param, trial, history, rng):
            return {param: 7}

    with pytest.raises(ValueError, match=r"OutOfRangeSampler\.sample must return"):
        tunekit.create_study(sampler=OutOfRangeSampler()).optimize(quadratic_objective, n_trials=1)


def test_unknown_stored_setting_leaves_study_readable(path):
    tunekit.create_study(storage=path, sampler=TPESampler()).optimize(
        quadratic_objective, n_trials=2
    )
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE tunekit_settings SET body = replace(body, 'gamma', 'future')")
    study = tunekit.load_study(storage=path)
    assert len(study.trials) == 2
    with pytest.raises(TunekitError, match=r"TPESampler has a setting.*'future'"):
        study.ask()

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tunekit
from tests.helpers import conditional_objective, quadratic_objective
from tunekit.core.records import COMPLETE, RUNNING, Record
from tunekit.history import TrialIndex
from tunekit.samplers import BaseSampler, CmaEsSampler, RandomSampler


def test_history_is_read_only_snapshot():
    study = tunekit.create_study(sampler=RandomSampler())
    study.optimize(quadratic_objective, n_trials=3)
    history = study.history
    study.optimize(conditional_objective, n_trials=3)
    assert (len(history.records), history.results.points.shape) == (3, (3, 1))
    with pytest.raises(ValueError, match="read-only"):
        history.results.losses[0, 0] = 0


def test_history_is_readable_from_threads_during_optimize():
    study = tunekit.create_study(seed=0, sampler=tunekit.samplers.TPESampler())
    with ThreadPoolExecutor(3) as pool:
        future = pool.submit(study.optimize, quadratic_objective, 300)
        while not future.done():
            history = study.history
            assert set(pool.map(lambda h: len(h.results), [history] * 2)) == {len(history.finished)}
    assert [record.number for record in study.history.results.records] == list(range(300))


def test_sampler_instances_have_separate_cache_entries():
    class AlternatingSampler(BaseSampler):
        delegates = tuple(CmaEsSampler(x0={"x": x}, sigma0=0.001, popsize=50) for x in (-4, 4))

        def sample(self, param, trial, history, rng):
            return self.delegates[trial.number % 2].sample(param, trial, history, rng)

    study = tunekit.create_study(sampler=AlternatingSampler())
    study.optimize(quadratic_objective, n_trials=6)
    assert np.round([trial.params["x"] for trial in study.trials]).tolist() == [-4, 4] * 3


def test_apply_records_returns_false_when_finished_trial_changes():
    index = TrialIndex([1.0], [Record(0, RUNNING)])
    assert index.apply_records([Record(0, COMPLETE, values=(1.0,))])
    assert not index.apply_records([Record(0, COMPLETE, values=(2.0,))])

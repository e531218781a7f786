"""Proposals that are made without the study lock."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

import tunekit
from tests.helpers import get_states, run_concurrent_workers, wait_until
from tunekit.exceptions import SearchExhausted


class FirstUntriedSampler(tunekit.samplers.BaseSampler):
    """Proposes the lowest untried integer, after calling `before_return`."""

    def __init__(self, before_return=lambda: None):
        self.before_return, self.call_count = before_return, 0

    def sample(self, param, trial, history, rng):
        points = history.columns.encode_planned_points(history.records)
        tried = {int(unit * 10) for unit in points[:, 0] if unit == unit}
        self.call_count += 1
        if self.call_count == 1:
            self.before_return()
        return {param: (min(set(range(10)) - tried) + 0.5) / 10}


def integer_objective(trial):
    return trial.suggest_int("n", 0, 9)


@pytest.fixture
def open_study(storage):
    """Return a function that opens a study in which another worker is running the point n=0."""
    is_released = Event()

    def open_with_sampler(before_return=lambda: None):
        sampler = FirstUntriedSampler(before_return)
        return tunekit.create_study(storage=storage, sampler=sampler, load_if_exists=True)

    def wait_for_release(trial):
        return integer_objective(trial) + is_released.wait(60)

    with ThreadPoolExecutor(1) as pool:
        study = open_with_sampler()
        running = pool.submit(study.optimize, wait_for_release, 1)
        wait_until(lambda: [trial for trial in study.trials if trial.params])
        yield open_with_sampler
        is_released.set()
        running.result()


def run_other_worker(open_study):
    """Run one trial in a thread. This would time out if the caller held the study lock."""
    pool = ThreadPoolExecutor(1)
    pool.submit(lambda: open_study().optimize(integer_objective, 1)).result(20)


def test_other_worker_runs_during_proposal_and_no_point_repeats(open_study, storage):
    study = open_study(lambda: run_other_worker(open_study))
    study.optimize(integer_objective, 1)
    assert [trial.params["n"] for trial in study.trials] == [0, 2, 1]
    assert study.sampler.call_count == 2


def test_distant_concurrent_point_needs_no_second_proposal(open_study):
    def add_distant_trial():
        (other := open_study()).enqueue_trial({"n": 9})
        other.optimize(integer_objective, 1)

    study = open_study(add_distant_trial)
    study.optimize(integer_objective, 1)
    assert [trial.params["n"] for trial in study.trials] == [0, 1, 9]
    assert study.sampler.call_count == 1


def test_discard_during_proposal_keeps_trial(open_study):
    open_study().optimize(integer_objective, 1)
    study = open_study(lambda: open_study().discard(1))
    study.optimize(integer_objective, 1)
    assert get_states(study) == ["RUNNING", "DISCARDED", "COMPLETE"]


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, ZeroDivisionError])
def test_error_during_proposal_requeues_reserved_trial(open_study, error_type):
    def raise_error():
        raise error_type

    with pytest.raises(error_type):
        (study := open_study(raise_error)).optimize(integer_objective, 1)
    assert get_states(study) == ["RUNNING", "WAITING"]
    study.optimize(integer_objective, 1)
    assert (study.trials[1].params, len(study.trials)) == ({"n": 1}, 2)


def test_exhausted_sampler_releases_reserved_number(open_study):
    def raise_exhausted():
        raise SearchExhausted

    (study := open_study(raise_exhausted)).optimize(integer_objective, 1, timeout=30)
    assert get_states(study) == ["RUNNING", "COMPLETE"]


def test_copy_during_proposal_runs_reserved_trial(open_study, storage):
    target = tunekit.storages.InMemoryStorage()
    options = {"from_study_name": "default", "from_storage": storage, "to_storage": target}
    open_study(lambda: tunekit.copy_study(**options)).optimize(integer_objective, 1)
    copy = tunekit.load_study(storage=target, sampler=FirstUntriedSampler())
    copy.optimize(integer_objective, total_trials=2)
    assert [trial.value for trial in copy.trials] == [0, 1]


@pytest.mark.parametrize("sampler_name", ["Auto", "CmaEs", "TPE", "Random"])
def test_workers_that_always_propose_without_lock_repeat_no_point(spawn, path, sampler_name):
    body = (
        "tunekit.repository.scheduler._MAX_LOCKED_SECONDS = 0; "
        "tunekit.create_study(storage=sys.argv[1], load_if_exists=True, "
        f"sampler=tunekit.samplers.{sampler_name}Sampler()).optimize("
        "lambda t: t.suggest_float('x', 0, 1) + t.suggest_float('y', 0, 1), total_trials=40)"
    )
    run_concurrent_workers(spawn, 4, body, path)
    trials = tunekit.load_study(storage=path).trials
    assert len({repr(trial.params) for trial in trials}) == len(trials) == 40


@pytest.mark.parametrize("storage", ["sqlite", "postgresql"], indirect=True)
def test_heartbeats_continue_during_proposal(open_study, storage):
    def wait_for_heartbeat():
        study_id, ages = observer.list_studies()["default"], [0]

        def has_age_fallen():
            ages.append(observer.get_heartbeat_ages(study_id, [1])[0][1])
            return ages[-1] < ages[-2]

        wait_until(has_age_fallen, timeout=20)

    observer = tunekit.storages.RDBStorage(storage, heartbeat_interval=0.2)
    sampler = FirstUntriedSampler(wait_for_heartbeat)
    own_storage = tunekit.storages.RDBStorage(storage, heartbeat_interval=0.2)
    (study := tunekit.load_study(storage=own_storage, sampler=sampler)).optimize(
        integer_objective, 1
    )
    assert get_states(study) == ["RUNNING", "COMPLETE"]

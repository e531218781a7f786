"""Retries after transient errors."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

import tunekit
from tests.helpers import get_states, interrupt_after, quadratic_objective, summarize_trials
from tunekit.running import retries


@pytest.fixture(autouse=True)
def _shorten_delays(monkeypatch):
    monkeypatch.setattr(retries, "_MAX_DELAY_SECONDS", 0.001)
    monkeypatch.setattr("tunekit.running.job.POLL_SECONDS", 0.001)


def fail_twice(trial):
    loss, count = quadratic_objective(trial), trial.user_attrs.get("call_count", 0) + 1
    trial.set_user_attr("call_count", count)
    trial.add_cost(0.5)
    if count < 3:
        raise ConnectionError("Too many requests")
    return loss


async def fail_twice_async(trial):
    async def call_service():
        return fail_twice(trial)

    async with asyncio.TaskGroup() as group:
        task = group.create_task(call_service())
    return task.result()


@pytest.mark.parametrize("backend", ["inline", "processes", "threads", "tasks"])
def test_same_trial_runs_again_on_every_backend(backend, tmp_path):
    study = tunekit.create_study(storage=tmp_path / "s.db")
    objective = fail_twice_async if backend == "tasks" else fail_twice
    with ThreadPoolExecutor(2) as executor:
        options = {"executor": executor} if backend == "threads" else {}
        n_jobs = None if backend == "inline" else 2
        study.optimize(objective, 3, n_jobs=n_jobs, retry=ConnectionError, **options)
    assert get_states(study) == ["COMPLETE"] * 3
    assert {(trial.n_retries, trial.cost) for trial in study.trials} == {(2, 1.5)}


def test_transient_errors_do_not_change_search(storage):
    def objective(trial):
        loss = quadratic_objective(trial)
        if next(calls) % 3:
            raise ConnectionError
        return loss

    calls, expected = itertools.count(1), tunekit.create_study(seed=0)
    study = tunekit.create_study(storage=storage, seed=0)
    study.optimize(objective, 12, retry=(ConnectionError,))
    expected.optimize(quadratic_objective, 12)
    assert sum(trial.n_retries for trial in study.trials) == 24
    assert summarize_trials(study) == summarize_trials(expected)


def test_error_before_suggestions_keeps_values_and_cases():
    def objective(trial):
        if len(seen) == 1:
            seen.append(seen[0])
            raise ConnectionError
        seen.append(trial.suggest_float("x", 0, 1))
        trial.report_case(1, len(seen))
        if len(seen) == 1:
            raise ConnectionError
        return 1

    seen, study = [], tunekit.create_study(sampler=tunekit.samplers.RandomSampler())
    study.optimize(objective, 1, retry=ConnectionError)
    assert len(set(seen)) == 1
    assert study.trials[0].case_values == {1: 1, 3: 1}


def test_trial_fails_at_max_retries_and_is_hidden_from_sampler():
    def objective(trial):
        calls.append(n := trial.suggest_int("n", 0, 3))
        if n == 2:
            raise TimeoutError("No reply")
        return n

    calls, study = [], tunekit.create_study()
    study.optimize(objective, total_trials=4, retry=TimeoutError, max_retries=2)
    assert sorted(calls) == [0, 1, 2, 2, 2, 3]
    assert [str(t.error) for t in study.trials if t.error] == ["TimeoutError: No reply"]
    assert len(study.history.results) == 3


def test_progress_resets_retry_count():
    def objective(trial):
        trial.report_case(0, len(trial.case_values))
        if len(trial.case_values) < 6:
            raise ConnectionError
        return 0

    (study := tunekit.create_study()).optimize(objective, 1, retry=ConnectionError, max_retries=1)
    assert (get_states(study), study.trials[0].n_retries) == (["COMPLETE"], 5)


def test_run_stops_if_first_trials_all_exhaust_their_retries():
    with pytest.raises(tunekit.exceptions.TunekitError, match="first 20 trials all failed"):
        tunekit.create_study().optimize(lambda _: 1 / 0, retry=ZeroDivisionError, max_retries=0)


def test_no_trial_starts_while_half_of_slots_wait(monkeypatch):
    monkeypatch.setattr(retries, "_MAX_DELAY_SECONDS", 60)

    async def objective(trial):
        calls.append(trial.number)
        if calls.count(trial.number) == 1 and trial.number < 2:
            await barrier.wait()
            raise ConnectionError
        return 0

    calls, barrier = [], asyncio.Barrier(2)
    tunekit.create_study().optimize(objective, 3, n_jobs=2, retry=ConnectionError)
    assert calls[-1] == 2


def test_interrupted_retry_resumes_with_its_cost():
    def objective(trial):
        if not trial.user_attrs:
            fail_twice(trial)

    interrupt_after(study := tunekit.create_study(), objective, retry=ConnectionError)
    study.optimize(fail_twice, 1, retry=ConnectionError)
    assert [(trial.cost, trial.n_retries) for trial in study.trials] == [(1.5, 2)]


def test_added_cost_survives_rejected_draw():
    def objective(trial):
        calls.append(trial.suggest_float("x", 0, 1))
        trial.add_cost(2)
        trial.require(len(calls) > 2)
        return 0

    calls, study = [], tunekit.create_study()
    study.optimize(objective, 1)
    assert study.trials[0].cost == 6


@pytest.mark.parametrize("options", [{"retry": "oops"}, {"max_retries": -1}])
def test_invalid_option_raises(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        tunekit.create_study().optimize(quadratic_objective, 1, **options)

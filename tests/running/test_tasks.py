"""Async objectives."""

import asyncio
import contextvars
import functools
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tunekit
from tests.helpers import get_states, read_until, summarize_trials, wait_for_output


async def async_objective(trial, seconds=0.001):
    x = trial.suggest_float("x", -5, 5)
    await asyncio.sleep(seconds)
    return (x - trial.suggest_int("n", 0, 3)) ** 2


def run_async(study, objective, **options):
    """Run `optimize_async`, and check that it leaves no task behind."""

    async def main():
        try:
            await study.optimize_async(objective, **options)
        finally:
            assert len(asyncio.all_tasks()) == 1

    asyncio.run(main())


def test_trials_run_at_once_on_callers_loop_and_context(storage):
    study, variable = tunekit.create_study(storage=storage), contextvars.ContextVar("variable")
    variable.set(7)
    barrier, observed = asyncio.Barrier(6), set()

    async def objective(trial):
        await barrier.wait()
        observed.add((threading.current_thread(), variable.get(), trial.worker_index))
        return trial.suggest_int("n", 0, 11)

    run_async(study, objective, total_trials=12, n_jobs=6)
    assert observed == {(threading.current_thread(), 7, index) for index in range(6)}
    assert sorted(trial.value for trial in study.trials) == list(range(12))


def test_serial_async_run_equals_synchronous_one():
    studies = [tunekit.create_study(seed=0) for _ in range(4)]
    studies[0].optimize(lambda t: (t.suggest_float("x", -5, 5) - t.suggest_int("n", 0, 3)) ** 2, 8)
    run_async(studies[1], async_objective, n_trials=8)
    studies[2].optimize(functools.partial(async_objective, seconds=0), 8)
    studies[3].optimize(lambda trial: async_objective(trial), 8)
    assert all(summarize_trials(study) == summarize_trials(studies[0]) for study in studies)


def test_run_leaves_no_thread():
    before = set(threading.enumerate())
    run_async(tunekit.create_study(), async_objective, n_trials=8, n_jobs=4)
    assert set(threading.enumerate()) <= before


def test_optimize_and_confirm_work_inside_running_loop():
    async def main():
        study.optimize(async_objective, 6, n_jobs=3)
        return study.confirm(async_objective, 4)

    study = tunekit.create_study()
    assert asyncio.run(main()).params == study.best_params


def test_executor_runs_async_objective():
    study = tunekit.create_study()
    with ThreadPoolExecutor(2) as executor:
        study.optimize(async_objective, 4, executor=executor)
        with pytest.raises(ValueError, match="use optimize for executor="):
            run_async(study, async_objective, n_trials=1, executor=executor)
    assert get_states(study) == ["COMPLETE"] * 4


def test_loop_runs_while_sampler_is_blocked():
    has_entered, may_continue = threading.Event(), threading.Event()

    class BlockedSampler(tunekit.samplers.BaseSampler):
        def sample(self, param, trial, history, rng):
            has_entered.set()
            assert may_continue.wait(30)
            return {param: 0.5}

    async def main():
        task = asyncio.create_task(study.optimize_async(async_objective, 2, n_jobs=2))
        await asyncio.to_thread(has_entered.wait)
        may_continue.set()
        await task

    study = tunekit.create_study(sampler=BlockedSampler())
    asyncio.run(main())
    assert get_states(study) == ["COMPLETE"] * 2


def test_loop_runs_and_results_survive_while_database_is_locked(tmp_path):
    study = tunekit.create_study(storage=tmp_path / "s.db")
    connection = sqlite3.connect(tmp_path / "s.db", isolation_level=None, timeout=30)

    async def objective(trial):
        connection.execute("BEGIN EXCLUSIVE")
        asyncio.get_running_loop().call_later(0.3, connection.rollback)
        trial.report_case(1, "a")
        return trial.suggest_int("n", 5, 6)  # A discrete value is drawn under the study's lock.

    run_async(study, objective, n_trials=2)
    connection.close()
    assert sorted(trial.value for trial in study.trials) == [5, 6]


def test_timeout_cancels_task_and_run_continues():
    async def objective(trial):
        try:
            return await async_objective(trial, 60 if trial.number == 0 else 0)
        finally:
            trial.set_user_attr("has_cleaned_up", True)

    run_async(study := tunekit.create_study(), objective, n_trials=2, trial_timeout=0.5)
    assert get_states(study) == ["FAIL", "COMPLETE"]
    assert (
        str(study.trials[0].error) == "TimeoutError: the trial exceeded trial_timeout=0.5 seconds"
    )
    assert study.trials[0].user_attrs == {"has_cleaned_up": True}


def test_objective_error_is_raised_after_other_trials_finish():
    async def objective(trial):
        await barrier.wait()
        return 1 / 0 if trial.number == 1 else await async_objective(trial, 0.1)

    study, barrier = tunekit.create_study(), asyncio.Barrier(3)
    with pytest.raises(ZeroDivisionError):
        run_async(study, objective, n_trials=9, n_jobs=3)
    assert get_states(study) == ["COMPLETE", "FAIL", "COMPLETE"]


def test_subtasks_report_cases_and_prune():
    async def evaluate_case(trial, case):
        trial.report_case(trial.number + trial.suggest_float("x", 0, 0.1), case)
        if trial.should_prune():
            raise tunekit.TrialPruned

    async def objective(trial):
        async with asyncio.TaskGroup() as group:
            for case in range(10):
                group.create_task(evaluate_case(trial, case))
        return trial.case_values[0]

    run_async(study := tunekit.create_study(), objective, n_trials=3)
    assert get_states(study) == ["COMPLETE", "PRUNED", "PRUNED"]


def test_cancelling_call_requeues_trials_with_their_cases(storage):
    async def objective(trial):
        trial.suggest_float("x", 0, 1)
        if trial.number > 0 and not trial.case_values:
            trial.report_case(trial.number, "paid")
            await barrier.wait()
            await asyncio.sleep(60)
        return trial.case_values.get("paid", 0)

    async def main():
        task = asyncio.create_task(study.optimize_async(objective, total_trials=4, n_jobs=3))
        await barrier.wait()
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        assert len(asyncio.all_tasks()) == 1

    study, barrier = tunekit.create_study(storage=storage), asyncio.Barrier(4)
    asyncio.run(main())
    assert get_states(study) == ["COMPLETE", "WAITING", "WAITING", "WAITING"]
    params = [trial.params for trial in study.trials]
    run_async(study, objective, total_trials=4)
    assert [trial.value for trial in study.trials] == [0, 1, 2, 3]
    assert [trial.params for trial in study.trials] == params


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "call",
    [
        "asyncio.run(study.optimize_async(objective, n_jobs=3))",
        "study.optimize(objective, n_jobs=3)",
    ],
)
def test_signal_requeues_running_trials(spawn, tmp_path, number, call):
    script = f"""
        import asyncio
        barrier = asyncio.Barrier(3)
        async def objective(trial):
            trial.add_cost(2)
            if trial.number > 0:
                if await barrier.wait() == 0:
                    print("all started", flush=True)
                await asyncio.sleep(60)
            return 1
        study = tunekit.create_study(storage="s.db")
        {call}
    """
    read_until(process := spawn(script), "all started")
    process.send_signal(number)
    wait_for_output(process, -number if number == signal.SIGINT else 128 + number)
    study = tunekit.load_study(storage=tmp_path / "s.db")
    assert get_states(study) == ["COMPLETE", "WAITING", "WAITING", "WAITING"]
    assert [trial.cost for trial in study.trials] == [2] * 4


def test_async_callback_raises():
    with pytest.raises(TypeError, match="callbacks must not be async"):
        tunekit.create_study().optimize(async_objective, 1, callbacks=[async_objective])


def test_notebook_kernel_awaits_and_interrupts_run(tmp_path):
    from jupyter_client.manager import start_new_kernel

    def execute_cell(code, **options):
        return client.execute_interactive(code, timeout=120, **options)["content"]["status"]

    def interrupt_on_output(message):
        if "started" in message["content"].get("text", ""):
            manager.interrupt_kernel()

    setup = """
import asyncio, tunekit
async def objective(trial):
    if trial.number == 8 and not trial.user_attrs:
        trial.set_user_attr("has_run", True)
        print("started", flush=True)
        await asyncio.Event().wait()
    return trial.suggest_float("x", 0, 1)
study = tunekit.create_study(storage="s.db")
await study.optimize_async(objective, 4, n_jobs=2)
study.optimize(objective, 4, n_jobs=2)
"""
    manager, client = start_new_kernel(cwd=str(tmp_path))
    try:
        assert execute_cell(setup) == "ok"
        cell = "await study.optimize_async(objective, total_trials=9)"
        assert execute_cell(cell, output_hook=interrupt_on_output, stop_on_error=False) == "error"
        assert get_states(tunekit.load_study(storage=tmp_path / "s.db"))[8] == "WAITING"
        assert execute_cell(cell) == "ok"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert get_states(tunekit.load_study(storage=tmp_path / "s.db")) == ["COMPLETE"] * 9


@pytest.mark.parametrize("error_type", [tunekit.TrialPruned, ConnectionError])
def test_error_in_gather_cancels_other_calls(error_type):
    async def call_service(delay):
        await asyncio.sleep(delay)
        raise error_type

    async def objective(trial):
        await asyncio.gather(call_service(0), call_service(60))

    study = tunekit.create_study()
    run_async(study, objective, n_trials=2, retry=ConnectionError, max_retries=0)
    assert len(study.trials) == 2


@pytest.mark.parametrize(
    ("errors", "expected"),
    [([tunekit.TrialPruned(), ConnectionError()], 1), ([ConnectionError(), KeyError()], 0)],
)
def test_mixed_exception_group_does_not_end_run(errors, expected):
    def objective(trial):
        raise ExceptionGroup("calls", errors)

    study = tunekit.create_study()
    study.optimize(objective, 1, catch=KeyError, retry=ConnectionError, max_retries=1)
    assert (get_states(study), study.trials[0].n_retries) == (["FAIL"], expected)

import time

import pytest

from tunekit import samplers

MODEL_BASED_SAMPLERS = [
    samplers.AutoSampler,
    samplers.TPESampler,
    samplers.GPSampler,
    samplers.CmaEsSampler,
    samplers.NSGAIISampler,
]
NON_ADAPTIVE_SAMPLERS = [samplers.RandomSampler, samplers.QMCSampler]


def quadratic_objective(trial):
    return (trial.suggest_float("x", -5, 5) - 1) ** 2


def conditional_objective(trial):
    """Use every parameter type, and two levels of conditional parameters."""
    loss = (trial.suggest_float("rate", 1e-4, 1, log=True) - 0.1) ** 2
    if trial.suggest_categorical("model", ["tree", "net"]) == "tree":
        loss += abs(trial.suggest_int("depth", 1, 30, log=True) - 6) / 10
    else:
        for layer in range(trial.suggest_int("layers", 1, 3)):
            loss += abs(trial.suggest_ordinal(f"width_{layer}", [8, 32, 128]) - 32) / 200
    return loss + trial.suggest_float("drop", 0, 0.5, step=0.1)


def summarize_trials(study):
    return [(t.number, t.state, t.params, t.values, t.intermediate_values) for t in study.trials]


def get_states(study):
    return [trial.state.name for trial in study.trials]


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out after {timeout} s."
        time.sleep(0.02)
    return result


def wait_for_output(process, status=0):
    output, _ = process.communicate(timeout=180)
    assert process.returncode == status, output
    return output


# Its first trial hangs until the file "go" appears.
BLOCKED_WORKER_SCRIPT = """
    def objective(trial):
        x = trial.suggest_float("x", -5, 5)
        trial.report(x, 0)
        pathlib.Path("started").touch()
        while not pathlib.Path("go").exists():
            time.sleep(0.01)
        return 111
    storage = tunekit.storages.RDBStorage(sys.argv[1], grace_period=float(sys.argv[2]))
    tunekit.create_study(storage=storage, load_if_exists=True).optimize(objective, total_trials=1)
"""


def run_concurrent_workers(spawn, count, body, *arguments):
    """Run `body` in `count` processes, forked after the imports so that they start together."""
    script = f"""
        import gc, multiprocessing, alembic.command, psutil, tunekit.study
        import tunekit.storages.rdb
        if "://" in sys.argv[1]:
            tunekit.storages.RDBStorage(sys.argv[1])  # Imports the driver, without connecting.
        tunekit.samplers.GPSampler().prepare()
        gc.freeze()
        def work():
            barrier.wait()
            {body}
        barrier = multiprocessing.Barrier({count})
        workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range({count})]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        sys.exit(any(worker.exitcode for worker in workers))
    """
    wait_for_output(spawn(script, *arguments))


def read_until(process, text):
    """Return the output of `process` up to the first line that contains `text`."""
    lines = []
    for line in process.stdout:
        lines.append(line)
        if text in line:
            return "".join(lines)
    raise AssertionError(f"The process exited without printing {text!r}: {''.join(lines)}")


def interrupt_after(study, objective, **options):
    """Run `objective` in the next trial, then raise KeyboardInterrupt."""

    def interrupted_objective(trial):
        objective(trial)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        study.optimize(interrupted_objective, **options)

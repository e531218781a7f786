"""The cost of a suggestion by `OptunaSampler` in a large Optuna study, against Optuna's TPE.

python -m benchmarks.optuna_adapters [--trials 5000] [--sqlite]
"""

import argparse
import statistics
import tempfile
import time

import optuna

from tunekit.integration import OptunaSampler

N_TIMED_TRIALS = 30


def suggest_floats(trial: optuna.Trial) -> float:
    return sum((trial.suggest_float(f"x{index}", -5, 5) - 1) ** 2 for index in range(10))


def suggest_conditional(trial: optuna.Trial) -> float:
    loss = (trial.suggest_float("rate", 1e-4, 1, log=True) - 0.1) ** 2
    if trial.suggest_categorical("model", ["tree", "net"]) == "tree":
        return loss + abs(trial.suggest_int("depth", 1, 30) - 6) / 10
    return loss + trial.suggest_float("dropout", 0, 0.5) + 1 / trial.suggest_int("width", 8, 512)


def measure_trials(study: optuna.Study, objective) -> list[float]:
    """Return the processor time, in milliseconds, of each trial's `ask` and suggestions."""
    durations = []
    for _ in range(N_TIMED_TRIALS + 1):
        start = time.process_time()
        value = objective(trial := study.ask())
        durations.append((time.process_time() - start) * 1000)
        study.tell(trial, value)
    return durations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--sqlite", action="store_true", help="store the studies in SQLite")
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print("| Space | Sampler | First trial, ms | Later trials, median ms |\n|---|---|---|---|")
    for objective in (suggest_floats, suggest_conditional):
        source = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
        source.optimize(objective, arguments.trials)
        for sampler in (optuna.samplers.TPESampler(seed=0), OptunaSampler(seed=0)):
            with tempfile.TemporaryDirectory() as directory:
                storage = f"sqlite:///{directory}/study.db" if arguments.sqlite else None
                study = optuna.create_study(storage=storage, sampler=sampler)
                study.add_trials(source.get_trials(deepcopy=False))
                first, *later = measure_trials(study, objective)
            median = statistics.median(later)
            print(f"| {objective.__name__} | {sampler} | {first:.0f} | {median:.1f} |")


if __name__ == "__main__":
    main()

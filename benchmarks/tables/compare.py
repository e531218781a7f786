"""Compare tuners on the held-out tables: fits and seconds needed to reach the same loss.

    python -m benchmarks.tables.compare lightgbm optuna tunekit tunekit-built-in

The first tuner is the baseline. "optuna", "tunekit" and "tunekit-no-prior" search a hand-written
space. "optuna-built-in" has tunekit's space and first runs its portfolio. "flaml" is one fit of
FLAML's zero-shot defaults. Runs are cached in .benchmarks/tables: delete a tuner's to repeat them.
"""

import argparse
import time
import warnings
from typing import Any

import numpy as np
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import tunekit
from benchmarks.efficiency import CACHE_DIRECTORY, compute_interquartile_mean, compute_speedup
from benchmarks.tables.hand_written import HAND_WRITTEN
from benchmarks.tables.models import FIT_FUNCTIONS, compute_loss
from benchmarks.tables.suite import HELD_OUT, Split, Table, split_table
from benchmarks.tuners import create_study
from tunekit.distributions import FloatDistribution, IntDistribution
from tunekit.samplers.gp.portfolio import PORTFOLIO_SIZE

MAX_ROWS = {"lightgbm": 4000}


def get_built_in_space(library: str) -> Any:
    return getattr(tunekit.spaces, f"suggest_{library}_params")


def start_optuna_with_portfolio(library: str, study: Any, seed: int) -> Any:
    """Enqueue tunekit's portfolio in `study`, and return a function for their space."""
    own = tunekit.create_study(seed=seed)
    for _ in range(PORTFOLIO_SIZE):
        study.enqueue_trial(get_built_in_space(library)(trial := own.ask()))

    def suggest_value(target: Any, name: str, d: Any) -> Any:
        if isinstance(d, FloatDistribution):
            return target.suggest_float(name, d.low, d.high, log=d.log)
        if isinstance(d, IntDistribution):
            return target.suggest_int(name, d.low, d.high, log=d.log)
        return target.suggest_categorical(name, d.choices)

    return lambda t: {name: suggest_value(t, name, d) for name, d in trial.distributions.items()}


def suggest_flaml_defaults(library: str, split: Split) -> dict[str, Any]:
    from flaml.default import suggest_hyperparams

    task = {0: "regression", 2: "binary"}.get(split.class_count, "multiclass")
    name = {"lightgbm": "lgbm", "xgboost": "xgb_limitdepth", "random_forest": "rf"}[library]
    params = suggest_hyperparams(task, *split.train, name)[0]
    return {k: v for k, v in params.items() if k not in ("n_jobs", "random_state", "objective")}


def run_search(library: str, tuner: str, table: Table, seed: int, trial_count: int) -> np.ndarray:
    """Return, after each fit, the incumbent's validation and test losses and the CPU seconds."""
    split = split_table(table, seed, min(table.max_rows, MAX_ROWS.get(library, 1000)), 0.25)
    framework, _, space = tuner.partition("-")
    study = create_study("tunekit" if framework == "flaml" else framework, seed, table.name)
    suggest = get_built_in_space(library) if space == "built-in" else HAND_WRITTEN[library]
    if tuner == "optuna-built-in":
        suggest = start_optuna_with_portfolio(library, study, seed)
    elif tuner == "tunekit-no-prior":
        study.sampler = tunekit.samplers.AutoSampler(use_priors=False)
    rows, incumbent, seconds = [], (np.inf, np.inf), 0.0
    for _ in range(1 if tuner == "flaml" else trial_count):
        start, trial = time.process_time(), study.ask()
        params = suggest_flaml_defaults(library, split) if tuner == "flaml" else suggest(trial)
        predict = FIT_FUNCTIONS[library](params, split, seed, True)
        study.tell(trial, loss := compute_loss(predict, *split.valid))
        seconds += time.process_time() - start
        if loss < incumbent[0]:
            incumbent = loss, compute_loss(predict, *split.test)
        rows.append((*incumbent, seconds))
    # Each seed has its own sample, so losses are relative to the library's defaults on it.
    predict = FIT_FUNCTIONS[library]({}, split, seed, True)
    return np.array(rows) / [*(compute_loss(predict, *part) for part in split[1:3]), 1]


def load_or_run(library: str, tuner: str, table: Table, args: argparse.Namespace) -> np.ndarray:
    name = f"{table.name.replace('/', '-')}-{args.seeds}x{args.trials}.npy"
    if not (path := CACHE_DIRECTORY / "tables" / library / tuner / name).exists():
        runs = [run_search(library, tuner, table, seed, args.trials) for seed in range(args.seeds)]
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, runs)
    return np.load(path)


def compute_time_speedup(runs: np.ndarray, baseline: np.ndarray) -> float:
    curves = [compute_interquartile_mean(each) for each in (baseline, runs)]
    target = max(curve[-1, 0] for curve in curves)
    baseline_seconds, seconds = (curve[np.argmax(curve[:, 0] <= target), 2] for curve in curves)
    return float(np.clip(baseline_seconds / seconds, 0.1, 10))


def print_comparison(tuner: str, runs: list[np.ndarray], baselines: list[np.ndarray]) -> None:
    pairs = list(zip(runs, baselines, strict=True))
    fits = gmean([compute_speedup(a[..., 0], b[..., 0]) for a, b in pairs])
    seconds = gmean([compute_time_speedup(a, b) for a, b in pairs])
    test_losses = np.mean([compute_interquartile_mean(each[..., 1]) for each in runs], axis=0)
    counts = [count for count in (1, 5, 10, 20, 40) if count <= len(test_losses)]
    losses = ", ".join(f"{test_losses[count - 1]:.4f} at {count}" for count in counts)
    speedups = f"{fits:.2f}x in fits, {seconds:.2f}x in seconds; " * (len(test_losses) > 1)
    print(f"{tuner:18} {speedups}test loss {losses}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=FIT_FUNCTIONS)
    parser.add_argument("tuners", nargs="+")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--tables", type=int, help="use only the first n held-out tables")
    args, baselines = parser.parse_args(), None
    warnings.simplefilter("ignore")
    tunekit.logging.set_verbosity(tunekit.logging.WARNING)
    for tuner in args.tuners:
        FIT_FUNCTIONS[args.library]({}, split_table(HELD_OUT[0], 0, 200), 0, False)  # Imports it.
        with threadpool_limits(1):
            runs = [
                load_or_run(args.library, tuner, table, args) for table in HELD_OUT[: args.tables]
            ]
        print_comparison(tuner, runs, baselines := baselines or runs)


if __name__ == "__main__":
    main()

"""Compare the sample efficiency of tuners: the trials or epochs needed to reach a target.

    python -m benchmarks.efficiency core tunekit optuna optuna:GPSampler

A tuner is LIBRARY[:SAMPLER[:PRUNER]]. A curve is the best value so far, as the interquartile mean
over seeds. The target is the worse of two curves' final values. The speedup is the ratio of the
budgets needed to reach it, clipped to [0.1, 10] per problem. Curves are cached in .benchmarks/.
Those of tunekit are recomputed unless --reuse is given.
"""

import argparse
import re
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import gmean, trim_mean

from benchmarks.problems import SUITES, Problem
from benchmarks.tuners import run_tuner

CACHE_DIRECTORY = Path(".benchmarks")


def load_or_run_curves(
    tuner: str, problem: Problem, n_seeds: int, reuse: bool
) -> tuple[np.ndarray, float]:
    """Return one curve per seed, and the mean CPU seconds per run."""
    path = CACHE_DIRECTORY / re.sub(r"\W", "_", tuner) / f"{problem.name.replace('/', '_')}.npz"
    if reuse and path.exists() and len((cached := np.load(path))["curves"]) >= n_seeds:
        return cached["curves"], float(cached["seconds"])
    problem.create_instance(0)
    start = time.process_time()
    curves = np.array([run_tuner(tuner, problem, seed) for seed in range(n_seeds)])
    seconds = (time.process_time() - start) / n_seeds
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(path, curves=curves, seconds=seconds)
    return curves, seconds


def compute_interquartile_mean(curves: np.ndarray) -> np.ndarray:
    return trim_mean(curves, 0.25, axis=0)


def compute_speedup(curves: np.ndarray, baseline_curves: np.ndarray) -> float:
    mean = compute_interquartile_mean(curves)
    baseline_mean = compute_interquartile_mean(baseline_curves)
    target = max(mean[-1], baseline_mean[-1])
    budget, baseline_budget = np.argmax(mean <= target) + 1, np.argmax(baseline_mean <= target) + 1
    return float(np.clip(baseline_budget / budget, 0.1, 10))


def print_table(
    problems: list[Problem], curves: list[np.ndarray], baseline_curves: list[np.ndarray]
) -> None:
    ratios = defaultdict(list)
    for problem, runs, baseline_runs in zip(problems, curves, baseline_curves, strict=True):
        ratios[problem.family].append(compute_speedup(runs, baseline_runs))
    for family, family_ratios in ratios.items():
        print(
            f"  {family:18} {gmean(family_ratios):5.2f}x   "
            + " ".join(f"{r:.2f}" for r in family_ratios)
        )
    print(f"  {'all':18} {gmean(np.concatenate(list(ratios.values()))):5.2f}x")


def plot_curves(
    titles: list[str], curves: dict[str, list[np.ndarray]], unit: str, path: str
) -> None:
    from matplotlib import pyplot

    row_count = -(-len(titles) // 4)
    figure, axes = pyplot.subplots(
        row_count, 4, figsize=(12, 2.1 * row_count), layout="constrained"
    )
    for index, (title, panel) in enumerate(zip(titles, axes.flat, strict=False)):
        lines = {name: compute_interquartile_mean(runs[index]) for name, runs in curves.items()}
        for name, line in lines.items():
            panel.plot(np.arange(1, len(line) + 1), line, label=name)
        low = min(line.min() for line in lines.values())
        high = max(line[len(line) // 12] for line in lines.values())
        panel.set_ylim(low - 0.05 * (high - low), high)
        panel.set_title(title, fontsize=10)
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.supxlabel(unit)
    figure.supylabel("best loss so far")
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("tuners", nargs="+")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--baseline-seeds", type=int, help="overrides --seeds for other libraries")
    parser.add_argument("--only", default="", help="regular expression for problem names")
    parser.add_argument("--reuse", action="store_true")
    parser.add_argument("--plot", metavar="PNG")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    problems = [p for p in SUITES[args.suite] if re.search(args.only, p.name)]
    curves = {}
    for name in args.tuners:
        is_baseline = not name.startswith("tunekit")
        n_seeds = (is_baseline and args.baseline_seeds) or args.seeds
        runs = [
            load_or_run_curves(name, problem, n_seeds, args.reuse or is_baseline)
            for problem in problems
        ]
        curves[name] = [run_curves for run_curves, _ in runs]
        seconds_per_unit = sum(seconds for _, seconds in runs) / sum(p.budget for p in problems)
        print(
            f"{name}: {seconds_per_unit * 1e3:.1f} ms per trial or epoch, including the objective"
        )
        if name != args.tuners[0]:
            print_table(problems, curves[args.tuners[0]], curves[name])
    if args.plot:
        unit = "epochs" if problems[0].epochs else "trials"
        plot_curves([problem.name for problem in problems], curves, unit, args.plot)


if __name__ == "__main__":
    main()

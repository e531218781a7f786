"""Is `estimate_improvement` calibrated, and does stopping on the summary's verdict lose little?

    python -m benchmarks.next_steps.forecast test /tmp/studies --seeds 3

Each study runs for 200 trials, and is forecast from its first 20, 50 and 100. An error is the mean
absolute error as a fraction of the gap between the final best and the first 10 results' median.
The constants of `median` were chosen on "tuning", those of `upper` also on "held-out", and the
verdict's threshold on all three suites.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from benchmarks.next_steps import tasks
from tunekit.analysis.forecast import summarize_forecast

_N_TRIALS = 200
#: Pairs of the number of finished trials and the number of further trials.
_QUESTIONS = (20, 20), (20, 180), (50, 50), (50, 150), (100, 50), (100, 100)


def measure_forecast(
    trials: list[Any], losses: np.ndarray, n_done: int, n_more: int
) -> list[float]:
    """Return whether `upper` held, and the errors of `median`, no gain and the previous gain."""
    forecast = tasks.create_study(0, trials[:n_done]).estimate_improvement(n_more)
    finite = losses[np.isfinite(losses)]
    curve = np.minimum.accumulate(losses).clip(max=finite[0])
    gain = curve[n_done - 1] - curve[n_done + n_more - 1]
    previous_gain = curve[max(0, n_done - n_more - 1)] - curve[n_done - 1]
    errors = np.abs(gain - np.array([forecast.median, 0, previous_gain]))
    return [gain <= forecast.upper, *errors / (np.median(finite[:10]) - curve[-1])]


def measure_stopping(trials: list[Any], losses: np.ndarray) -> list[float]:
    """Check every 10 trials. Return the fractions of the trials saved and of the gain lost."""
    study = tasks.create_study(0, trials[:10])
    for n_done in range(20, _N_TRIALS + 1, 10):
        study.add_trials(trials[n_done - 10 : n_done])
        if (forecast := summarize_forecast(study.history)) and forecast["is_converged"]:
            break
    lost, total = losses[:n_done].min() - losses.min(), losses[0] - losses.min()
    return [1 - n_done / _N_TRIALS, lost / total if total else 0]


def main() -> None:
    args = tasks.parse_arguments(__doc__)
    forecasts, coverages, stops = defaultdict(list), defaultdict(list), []
    for name, evaluate in tasks.list_tasks(args.suite).items():
        for seed in range(args.seeds):
            objective = tasks.create_objective(evaluate, seed)
            trials = tasks.load_trials(args.cache_directory, name, objective, seed, _N_TRIALS)
            losses = np.array([t.value if t.state.name == "COMPLETE" else np.inf for t in trials])
            for question in _QUESTIONS:
                forecasts[question].append(row := measure_forecast(trials, losses, *question))
                coverages[name.partition("/")[0]].append(row[0])
            stops.append(measure_stopping(trials, losses))
    print("| Trials | More | Within `upper` | Error of `median` | No gain | Previous gain |")
    print("|--:|--:|--:|--:|--:|--:|")
    for question, rows in forecasts.items():
        row_format = "| {} | {} | {:.0%} | {:.4f} | {:.4f} | {:.4f} |"
        print(row_format.format(*question, *np.mean(rows, axis=0)))
    print("\nWithin `upper`:", ", ".join(f"{k} {np.mean(v):.0%}" for k, v in coverages.items()))
    saved, lost = np.mean(stops, axis=0)
    print(f"In {len(stops)} studies, stopping saved {saved:.0%} and lost {lost:.1%} of the gain.")


if __name__ == "__main__":
    main()

"""Speed scenarios. Each runs once per library, in a new process."""

import compileall
import gc
import itertools
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks.speed.harness import Harness, create_objective, create_reporting_objective


def measure_sampler(
    harness: Harness,
    name: str,
    n_existing: int,
    n_trials: int,
    n_params: int = 10,
    **objective_options,
) -> None:
    """Time `n_trials` trials in a study that already has `n_existing` trials."""
    objective_options["numeric"] = name == "CmaEsSampler"
    objective = create_objective(n_params, **objective_options)
    directions = ["minimize"] * objective_options.get("n_objectives", 1)
    grid = {f"x{i}": [-1.0, 0.0, 2.0] for i in range(8)} | {"n": [1], "kind": ["a"]}
    arguments = [grid] if name == "GridSampler" else []
    if name == "BruteForceSampler":
        objective = lambda trial: sum(trial.suggest_int(f"n{i}", 0, 9) for i in range(10))  # noqa: E731
    if name == "AutoSampler" and harness.library != "tunekit":
        name = "TPESampler"
    harness.create_study(name, *arguments, directions=directions).optimize(objective, n_trials=12)
    study = harness.create_study(name, *arguments, directions=directions)
    if n_existing:
        harness.add_trials(
            study, harness.create_finished_trials(n_existing, n_params, **objective_options)
        )
        study.optimize(objective, n_trials=1)
    batch_size = max(1, n_trials // 50)
    harness.measure_time(
        "trial",
        lambda: study.optimize(objective, n_trials=batch_size),
        n_trials // batch_size,
        batch_size,
    )


def measure_many_choices(harness: Harness, name: str) -> None:
    study, choices = harness.create_study(name), [f"option {i}" for i in range(1000)]
    run_trials = partial(
        study.optimize, lambda t: len(t.suggest_categorical("c", choices)), n_trials=10
    )
    harness.measure_warm_time("trial", run_trials, 30, 10)


def measure_pruner(harness: Harness, name: str, n_reports: int) -> None:
    pruners = harness.module.pruners
    pruner_factories = {
        "PercentilePruner": lambda: pruners.PercentilePruner(25),
        "PatientPruner": lambda: pruners.PatientPruner(pruners.MedianPruner(), 3),
        "ThresholdPruner": lambda: pruners.ThresholdPruner(upper=9),
        "AutoPruner": lambda: None,
    }
    study = harness.create_study(pruner=pruner_factories.get(name, getattr(pruners, name, None))())
    run_trials = partial(study.optimize, create_reporting_objective(n_reports), n_trials=1)
    harness.measure_warm_time("report and should_prune", run_trials, 20_000 // n_reports, n_reports)


def measure_stored_study(harness: Harness, size: int) -> None:
    module, storage, objective = harness.module, harness.create_storage(), create_objective(10)
    harness.create_study("TPESampler").optimize(objective, n_trials=12)
    study, trials = harness.create_study(storage=storage), harness.create_finished_trials(size)
    harness.measure_time("add_trials", lambda: harness.add_trials(study, trials))
    study_arguments = {"study_name": study.study_name, "storage": storage}
    default_sampler = getattr(module.samplers, "AutoSampler", module.samplers.TPESampler)()
    harness.module.create_study().optimize(objective, n_trials=12)
    harness.measure_time(
        "load and ask",
        lambda: objective(module.load_study(**study_arguments, sampler=default_sampler).ask()),
        5,
    )
    harness.measure_warm_time("trials", lambda: study.trials, 30)
    harness.measure_warm_time("best_trial", lambda: study.best_trial, 100)
    harness.measure_warm_time("trials_dataframe", lambda: study.trials_dataframe(), 30)
    source = {"from_study_name": study.study_name, "from_storage": storage}
    harness.measure_time(
        "copy_study",
        lambda: module.copy_study(**source, to_storage=module.storages.InMemoryStorage()),
    )
    harness.measure_warm_time(
        "optimize, per trial", lambda: study.optimize(objective, n_trials=20), 10, 20
    )
    harness.measure_time("ask and tell", lambda: study.tell(t := study.ask(), objective(t)), 100)
    space = trials[0].distributions
    ask_sequentially = lambda n, space: [study.ask(space) for _ in range(n)]  # noqa: E731
    harness.measure_time(
        "ask_batch, per trial",
        lambda: getattr(study, "ask_batch", ask_sequentially)(20, space),
        3,
        20,
    )


def measure_features(harness: Harness, size: int) -> None:
    """Time each operation over `size` calls on one study or trial."""
    module, objective, counter = harness.module, create_objective(10), itertools.count()
    queue_study, study = harness.create_study(), harness.create_study()
    enqueue_trial = lambda: queue_study.enqueue_trial({"x0": next(counter)}, skip_if_exists=True)  # noqa: E731
    harness.measure_warm_time("enqueue_trial, skip_if_exists", enqueue_trial, size)
    harness.measure_warm_time(
        "study attribute", lambda: study.set_user_attr(f"k{next(counter)}", 1), size
    )

    def set_trial_attrs(trial: Any) -> int:
        return len([trial.set_user_attr(f"k{index}", index) for index in range(size)])

    harness.measure_time("trial attribute", partial(study.optimize, set_trial_attrs, 1), 3, size)
    harness.measure_time(
        "trial attribute, after ask", lambda: set_trial_attrs(study.ask()), 3, size
    )
    wide_study = harness.create_study("TPESampler")
    harness.measure_time(
        "parameter", partial(wide_study.optimize, create_objective(size), 1), 12, size
    )
    fixed_study = harness.create_study()
    fixed_study.sampler = module.samplers.PartialFixedSampler(
        {"x0": 1.0}, module.samplers.TPESampler(seed=0)
    )
    harness.measure_warm_time(
        "trial with a fixed parameter", partial(fixed_study.optimize, objective, 10), 10, 10
    )


def measure_pareto_front(harness: Harness, size: int) -> None:
    study = harness.create_study(directions=["minimize"] * 2)
    harness.add_trials(study, harness.create_finished_trials(size, n_objectives=2))
    harness.measure_time("trials", lambda: study.trials)
    harness.measure_time("best_trials", lambda: study.best_trials)


def measure_memory(harness: Harness, size: int) -> None:
    study, process = harness.create_study(), psutil.Process()
    initial_rss = process.memory_info().rss
    study.optimize(create_objective(10), n_trials=size)
    if harness.library == "tunekit":
        len(study.history.results)  # Build the arrays that model-based samplers use.
    gc.collect()
    harness.results["bytes per trial"] = (process.memory_info().rss - initial_rss) / size, False


def measure_analysis(harness: Harness, size: int) -> None:
    study, plots = harness.create_study(), harness.module.visualization
    reporting_objective, objective = create_reporting_objective(5), create_objective(9)
    study.optimize(lambda trial: reporting_objective(trial) + objective(trial), n_trials=size)
    harness.measure_warm_time(
        "importance", lambda: harness.module.importance.get_param_importances(study), 3
    )
    warm_up_study = harness.create_study()
    warm_up_study.optimize(objective, n_trials=5)
    names = "optimization_history intermediate_values slice parallel_coordinate timeline edf"
    for name in [*names.split(), "param_importances", "contour", "rank"]:
        plot = getattr(plots, f"plot_{name}")
        if name in ("contour", "rank"):
            plot = partial(plot, params=["x0", "x1", "kind"])
        plot(warm_up_study)
        harness.measure_time(f"plot_{name}", partial(plot, study), 3)
    multi_objective_study = harness.create_study(directions=["minimize"] * 2)
    harness.add_trials(multi_objective_study, harness.create_finished_trials(size, n_objectives=2))
    harness.measure_warm_time(
        "plot_pareto_front", lambda: plots.plot_pareto_front(multi_objective_study), 3
    )
    harness.measure_time(
        "plot_hypervolume_history",
        lambda: plots.plot_hypervolume_history(multi_objective_study, [600, 2]),
        3,
    )


def measure_startup_and_cli(harness: Harness) -> None:
    def run_command(*arguments: object) -> None:
        subprocess.run(list(map(str, arguments)), check=True, capture_output=True)

    # Compile bytecode as pip does. Otherwise a checkout may be recompiled on every start.
    compileall.compile_dir(harness.module.__path__[0], quiet=1)
    harness.measure_warm_time(
        "import", lambda: run_command(sys.executable, "-c", f"import {harness.library}"), 5
    )
    create_study_script = f"import {harness.library} as lib; lib.create_study()"
    harness.measure_warm_time(
        "import and create_study", lambda: run_command(sys.executable, "-c", create_study_script), 5
    )
    if harness.library == "rustuna":
        return
    with tempfile.TemporaryDirectory() as temporary_directory:
        program = Path(sys.executable).with_name(harness.library)
        url = f"sqlite:///{temporary_directory}/s.db"
        if harness.library == "tunekit":
            (space := Path(temporary_directory, "space.toml")).write_text(
                "x = { low = 0.0, high = 1.0 }"
            )
            ask_arguments = ["ask", url, "--space", space]

            def build_tell_arguments(n: int) -> list[object]:
                return ["tell", url, n, n]

        else:
            study_arguments = ["--storage", url, "--study-name", "s"]
            run_command(program, "create-study", *study_arguments)
            x = harness.module.distributions.FloatDistribution(0, 1)
            search_space_json = f'{{"x": {harness.module.distributions.distribution_to_json(x)}}}'
            ask_arguments = ["ask", *study_arguments, "--search-space", search_space_json]

            def build_tell_arguments(n: int) -> list[object]:
                return ["tell", *study_arguments, "--trial-number", n, "--values", n]

        run_command(program, *ask_arguments)
        study = harness.module.load_study(study_name=None, storage=url)
        study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=30)
        harness.measure_time("ask", lambda: run_command(program, *ask_arguments), 4)
        numbers = iter(range(31, 35))
        harness.measure_time(
            "tell", lambda: run_command(program, *build_tell_arguments(next(numbers))), 2
        )
        trials_arguments = [url] if harness.library == "tunekit" else study_arguments
        harness.measure_time("trials", lambda: run_command(program, "trials", *trials_arguments), 3)

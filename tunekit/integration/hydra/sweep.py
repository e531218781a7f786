"""One run of the Hydra sweeper."""

import logging
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from tunekit.core.records import COMPLETE
from tunekit.integration.hydra.overrides import OverrideSpace
from tunekit.integration.hydra.plugin import SweeperConfig
from tunekit.integration.hydra.workers import LauncherExecution
from tunekit.logging import get_logger
from tunekit.running import Job, Limits, RunOptions, run_trials
from tunekit.samplers import SAMPLERS_BY_NAME
from tunekit.study import Study, create_study
from tunekit.trial.outcome import convert_values
from tunekit.utils.validation import require_integer, require_one_of

_logger = get_logger(__name__)
_DEFAULT_TOTAL_TRIALS = 20


def run_sweep(sweeper: Any, options: SweeperConfig, arguments: list[str]) -> None:
    config, config_loader = sweeper.config, sweeper.hydra_context.config_loader
    space = OverrideSpace(options.params or {}, arguments, config, config_loader)
    require_integer("hydra.sweeper.n_jobs", options.n_jobs, 1)
    sweep_directory = Path(config.hydra.sweep.dir).absolute()
    sweep_directory.mkdir(parents=True, exist_ok=True)
    OmegaConf.save(config, sweep_directory / "multirun.yaml")
    logging.getLogger("alembic").setLevel(logging.WARNING)  # Hydra shows every INFO message.
    with _open_study(options) as study:
        catch = (Exception,) if options.continue_on_error else ()
        run_trials(
            Job(space.suggest_overrides, study, study.handle, catch, False),
            _create_limits(options, len(study.directions)),
            LauncherExecution(
                None, None, None, sweeper=sweeper, space=space, batch_size=options.n_jobs
            ),
            RunOptions(),
        )
        _logger.info("%s", study.summary())
        if study.count_trials([COMPLETE]):
            OmegaConf.save(_collect_results(study), sweep_directory / "optimization_results.yaml")


def _open_study(options: SweeperConfig) -> Study:
    if options.sampler is not None:
        require_one_of("hydra.sweeper.sampler", options.sampler, tuple(SAMPLERS_BY_NAME))
    direction = options.direction
    return create_study(
        storage=options.storage,
        study_name=options.study_name,
        load_if_exists=True,
        direction=None if OmegaConf.is_list(direction) else direction,
        directions=list(direction) if OmegaConf.is_list(direction) else None,
        sampler=SAMPLERS_BY_NAME[options.sampler]() if options.sampler else None,
        seed=options.seed,
    )


def _create_limits(options: SweeperConfig, n_objectives: int) -> Limits:
    try:
        target = None if options.target is None else convert_values(options.target, n_objectives)
    except ValueError as error:
        raise ValueError(f"Invalid hydra.sweeper.target={options.target}: {error}.") from None
    limits = Limits(
        n_trials=options.n_trials,
        timeout=options.timeout,
        total_trials=options.total_trials,
        patience=options.patience,
        target=target,
    )
    return Limits(total_trials=_DEFAULT_TOTAL_TRIALS) if limits == Limits() else limits


def _collect_results(study: Study) -> dict[str, Any]:
    """Return the best trials, under the keys that Hydra's Optuna sweeper uses."""
    if len(study.directions) == 1:
        return {"name": "tunekit", "best_params": study.best_params, "best_value": study.best_value}
    solutions = [{"params": trial.params, "values": trial.values} for trial in study.best_trials]
    return {"name": "tunekit", "solutions": solutions}

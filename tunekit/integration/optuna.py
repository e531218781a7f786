"""Import of Optuna studies through Optuna's public API."""

import os
from pathlib import Path
from typing import Any

from tunekit import distributions
from tunekit.exceptions import StorageError
from tunekit.storages import InMemoryStorage, StorageLike, get_storage
from tunekit.study import Study, copy_study, create_study, load_study
from tunekit.trial import FrozenTrial, TrialState


def import_optuna_study(
    source: Any, storage: StorageLike | None = None, *, study_name: str | None = None
) -> Study:
    """Copy an Optuna study's trials and attributes atomically.

    Args:
        source: An Optuna study, or the path, URL or object of its storage.
        storage: The destination storage. Defaults to an in-memory storage.
        study_name: The study to copy. Required if `source` contains several studies.

    Returns:
        The imported study.

    Raises:
        StorageError: `source` is not an Optuna storage or cannot be read.
        ValueError: `study_name` does not identify exactly one study in `source`.
        DuplicatedStudyError: `storage` already has a study with the same name.
    """
    if not hasattr(source, "get_trials"):
        studies = load_optuna_studies(source)
        if study_name not in studies and (study_name is not None or len(studies) != 1):
            raise ValueError(f"study_name must be one of {list(studies)}; got {study_name=}.")
        source = studies[study_name or next(iter(studies))]
    staging, storage = InMemoryStorage(), get_storage(storage)
    directions = [direction.name.lower() for direction in source.directions]
    copy = create_study(storage=staging, study_name=source.study_name, directions=directions)
    copy.add_trials(map(_convert_trial, source.get_trials(deepcopy=False)))
    for key, value in source.user_attrs.items():
        copy.set_user_attr(key, value)
    if source.metric_names:
        copy.set_metric_names(source.metric_names)
    copy_study(from_study_name=copy.study_name, from_storage=staging, to_storage=storage)
    return load_study(study_name=copy.study_name, storage=storage)


def load_optuna_studies(source: Any) -> dict[str, Any]:
    try:
        import optuna
    except ModuleNotFoundError:
        raise ImportError("Importing a study requires Optuna: pip install optuna") from None
    from sqlalchemy.exc import SQLAlchemyError

    try:
        if isinstance(source, str | os.PathLike):
            source = _open_storage(optuna, source)
        names = optuna.get_all_study_names(source)
    except (SQLAlchemyError, optuna.exceptions.OptunaError, RuntimeError) as error:
        # SQLAlchemy's messages may contain the URL. Optuna's explain how to upgrade an old schema.
        fallback = type(error).__name__ if isinstance(error, SQLAlchemyError) else error
        cause = getattr(error.__cause__ or error, "orig", None) or fallback
        raise StorageError(f"Cannot read source as an Optuna storage: {cause}") from None
    return {name: optuna.load_study(study_name=name, storage=source) for name in names}


def _open_storage(optuna: Any, location: str | os.PathLike[str]) -> Any:
    if (path := Path(location)).is_file():
        with path.open("rb") as file:
            if file.read(11) == b'{"op_code":':
                backend = optuna.storages.journal.JournalFileBackend(str(path))
                return optuna.storages.JournalStorage(backend)
    return optuna.storages.RDBStorage(_build_url(location), skip_table_creation=True)


def _build_url(location: str | os.PathLike[str]) -> str:
    """Return the URL for `location`, with the same parsing and default drivers as tunekit."""
    from tunekit.storages.rdb import RDBStorage
    from tunekit.storages.urls import create_dialect

    RDBStorage(location)  # Raises if the driver is missing, without connecting.
    if not (dialect := create_dialect(location)).exists():  # Optuna would create it.
        raise StorageError(f"The source file {dialect} does not exist.")
    return dialect.url.render_as_string(hide_password=False)


def _convert_trial(trial: Any) -> FrozenTrial:
    state = TrialState[trial.state.name]
    if state is TrialState.RUNNING:  # Its worker cannot finish the copy, so requeue it.
        state = TrialState.WAITING
    is_queued = state is TrialState.WAITING
    return FrozenTrial(
        trial.number,
        state,
        # Optuna sets a pruned trial's value to its last intermediate value.
        trial.values if state is TrialState.COMPLETE else None,
        trial.system_attrs.get("fixed_params", {}) | trial.params if is_queued else trial.params,
        {name: convert_distribution(item) for name, item in trial.distributions.items()},
        trial.user_attrs,
        trial.intermediate_values,
        getattr(trial, "constraints", {}),
        trial.datetime_start,
        trial.datetime_complete,
    )


def convert_distribution(source: Any) -> distributions.BaseDistribution:
    if hasattr(source, "choices"):
        return distributions.CategoricalDistribution(source.choices)
    is_integer = type(source).__name__.startswith("Int")
    cls = distributions.IntDistribution if is_integer else distributions.FloatDistribution
    return cls(source.low, source.high, source.log, source.step)

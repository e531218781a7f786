"""Creating, loading, copying and deleting studies."""

import os
import time
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from tunekit.core.transitions import release_leases
from tunekit.exceptions import DuplicatedStudyError, StudyNotFoundError
from tunekit.history import Source
from tunekit.logging import get_logger
from tunekit.pruners import AutoPruner, BasePruner
from tunekit.repository.proposer import require_shared_params
from tunekit.samplers import AutoSampler, BaseSampler
from tunekit.storages import BaseStorage, StorageLike, get_storage
from tunekit.study import algorithms
from tunekit.study.direction import DirectionLike, StudyDirection, parse_directions
from tunekit.study.roots import add_root
from tunekit.study.sources import encode_sources
from tunekit.study.study import Study
from tunekit.trial import FrozenTrial
from tunekit.utils.validation import require_integer, suggest_similar_name

_logger = get_logger("tunekit.study")
_DEFAULT_NAME = "default"
_MAX_NAME_LENGTH = 10_000


def create_study(
    *,
    storage: StorageLike | None = None,
    sampler: BaseSampler | None = None,
    pruner: BasePruner | None = None,
    study_name: str | None = None,
    direction: DirectionLike | None = None,
    directions: Sequence[DirectionLike] | None = None,
    load_if_exists: bool = False,
    seed: int | None = None,
    learn_from: Iterable[Study] | None = None,
    directory: str | os.PathLike[str] | None = None,
) -> Study:
    """Create a study, or load the existing one if `load_if_exists` is true.

    The seed, sampler and pruner are stored with the study. Passing one replaces the stored value.

    Args:
        storage: The path of a SQLite file, a SQLAlchemy URL or a storage object. By default, the
            study is kept in memory.
        sampler: Chooses the parameters. Defaults to `AutoSampler` for a new study.
        pruner: Stops unpromising trials early. Defaults to `AutoPruner` for a new study.
        study_name: The study's name. If it is omitted and `load_if_exists` is true, the storage's
            only study is used, or else the one named "default".
        direction: "minimize", the default, or "maximize".
        directions: The direction of each objective, for a multi-objective study.
        load_if_exists: Resume the study if it already exists.
        seed: Makes the search reproducible. By default, a new study stores a random seed.
        learn_from: Earlier studies of a similar problem, to guide the search. Parameters are
            matched by name. A snapshot is stored with the study, so pass them only once.
        directory: The root of the trial directories, which is stored with the study. A relative
            path moves with a SQLite file. With a database server, every worker needs access to it.
            Defaults to a directory next to a SQLite file, or a temporary one for an in-memory
            study.

    Returns:
        The study.

    Raises:
        DuplicatedStudyError: `study_name` already exists, and `load_if_exists` is false.
        ValueError: The direction differs from the stored one, or the study to resume is ambiguous.
        StorageError: The storage cannot be opened or written.

    Examples:
        >>> import tunekit
        >>> study = tunekit.create_study(storage="study.db", load_if_exists=True, seed=0)
        >>> study.optimize(lambda trial: abs(trial.suggest_int("n", 0, 9) - 3), total_trials=10)
        >>> tunekit.load_study(storage="study.db").best_params
        {'n': 3}
    """
    storage = get_storage(storage)
    requested = parse_directions(direction, directions)
    options = _encode_options(sampler, pruner, seed)
    ids = storage.list_studies() if load_if_exists else {}
    if study_name is None and load_if_exists:
        use_default = not ids or _DEFAULT_NAME in ids
        study_name = _DEFAULT_NAME if use_default else _find_study(storage, None)[0]
    name = f"study-{uuid.uuid4().hex[:8]}" if study_name is None else _check_name(study_name)
    stored = storage.read_settings(ids[name]) if name in ids else {}
    if directory is not None:
        options["directories"] = add_root(stored.get("directories", ()), directory, storage)
    if learn_from is not None:
        options["sources"] = encode_sources(learn_from, stored.get("sources", ()))
        if name in ids:
            history = Study(storage, ids[name], name).history
            require_shared_params(history, [Source(*source) for source in options["sources"]])
        active = sampler or (stored and algorithms.decode_algorithm("sampler", stored["sampler"]))
        if options["sources"] and active and not active.is_model_based:
            raise ValueError(f"learn_from requires a model-based sampler; got sampler={active!r}.")
    if name not in ids:
        defaults = _encode_options(AutoSampler(), AutoPruner(), int.from_bytes(os.urandom(4)))
        settings: dict[str, Any] = {"directions": requested or ["minimize"], "user_attrs": {}}
        settings |= {"metric_names": None, **defaults, **options}
        try:
            study_id = storage.create_study(name, settings)
        except DuplicatedStudyError as error:
            if not load_if_exists:
                raise DuplicatedStudyError(f"{error} Pass load_if_exists=True to resume.") from None
        else:
            _logger.info("Created study %r in %s.", name, storage)
            return Study(storage, study_id, name, sampler, pruner)
    _, study_id = _find_study(storage, name)
    actual = storage.read_settings(study_id)["directions"]
    if requested and requested != actual:
        raise ValueError(
            f"Study {name!r} has direction={','.join(actual)}; got direction={','.join(requested)}."
            " Omit the direction, or use another study_name."
        )
    _store_options(storage, study_id, options)
    _logger.info("Opened study %r in %s.", name, storage)
    return Study(storage, study_id, name, sampler, pruner)


def load_study(
    *,
    study_name: str | None = None,
    storage: StorageLike,
    sampler: BaseSampler | None = None,
    pruner: BasePruner | None = None,
) -> Study:
    """Load an existing study, without creating a file or tables.

    Args:
        study_name: The study's name. Optional if the storage contains only one study.
        storage: The path of a SQLite file, a SQLAlchemy URL or a storage object.
        sampler: Replaces the stored sampler.
        pruner: Replaces the stored pruner.

    Returns:
        The study.

    Raises:
        StudyNotFoundError: The study or file does not exist. The message lists those that do.
        ValueError: `study_name` is omitted, and the storage contains several studies.
        StorageError: The storage cannot be read.
    """
    storage = get_storage(storage)
    name, study_id = _find_study(storage, study_name)
    _store_options(storage, study_id, _encode_options(sampler, pruner, None))
    study = Study(storage, study_id, name, sampler, pruner)
    storage.close()  # Server connections are limited, and `learn_from` may load many studies.
    return study


def delete_study(*, study_name: str, storage: StorageLike) -> None:
    """Permanently delete a study and its trials. Trial directories are not deleted.

    Args:
        study_name: The name of the study to delete.
        storage: The path of a SQLite file, a SQLAlchemy URL or a storage object.

    Raises:
        StudyNotFoundError: There is no such study.
    """
    storage = get_storage(storage)
    storage.delete_study(_find_study(storage, _check_name(study_name))[1])


def copy_study(
    *,
    from_study_name: str | None,
    from_storage: StorageLike,
    to_storage: StorageLike,
    to_study_name: str | None = None,
) -> None:
    """Copy a consistent snapshot of a study. This is safe while workers run.

    Trial directories are not copied, and the copy uses its own.

    Args:
        from_study_name: The study's name. May be None if `from_storage` contains only one study.
        from_storage: The source: a path, a URL or a storage object.
        to_storage: The destination: a path, a URL or a storage object.
        to_study_name: The copy's name. Defaults to the original's.

    Raises:
        StudyNotFoundError: There is no such study.
        DuplicatedStudyError: The copy's name already exists in `to_storage`.
    """
    source = get_storage(from_storage)
    name, study_id = _find_study(source, from_study_name)
    new_name = name if to_study_name is None else _check_name(to_study_name)
    settings, records = source.read_study(study_id)
    get_storage(to_storage).create_study(new_name, settings, release_leases(records, time.time()))


def get_all_study_names(storage: StorageLike) -> list[str]:
    """List the studies in a storage.

    Args:
        storage: The path of a SQLite file, a SQLAlchemy URL or a storage object.

    Returns:
        The study names, oldest first. The list is empty if the file does not exist.
    """
    return list(get_storage(storage).list_studies())


@dataclass(frozen=True)
class StudySummary:
    """An overview of a study, as returned by `get_all_study_summaries`.

    Attributes:
        study_name: The study's name.
        directions: Whether each objective is minimised or maximised.
        n_trials: The number of trials, in any state.
        best_trial: The best trial. None if there are several objectives or no feasible result.
        user_attrs: The study's user attributes.
        datetime_start: The start time of the first trial.
    """

    study_name: str
    directions: list[StudyDirection]
    n_trials: int
    best_trial: FrozenTrial | None
    user_attrs: dict[str, Any]
    datetime_start: datetime | None

    @property
    def direction(self) -> StudyDirection:
        """The direction of a single-objective study."""
        if len(self.directions) > 1:
            raise RuntimeError("This study has several objectives. Use `directions`.")
        return self.directions[0]


def get_all_study_summaries(
    storage: StorageLike, include_best_trial: bool = True
) -> list[StudySummary]:
    """Summarise each study in a storage.

    Args:
        storage: The path of a SQLite file, a SQLAlchemy URL or a storage object.
        include_best_trial: Whether to look up each study's best trial.

    Returns:
        A summary of each study, oldest first.
    """
    storage, summaries = get_storage(storage), []
    for name, study_id in storage.list_studies().items():
        study, best = Study(storage, study_id, name), None
        if include_best_trial and len(study.directions) == 1:
            with suppress(ValueError):
                best = study.best_trial
        n_trials, start, attrs = study.count_trials(), study.datetime_start, study.user_attrs
        summaries.append(StudySummary(name, study.directions, n_trials, best, attrs, start))
    return summaries


def _check_name(name: str) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= _MAX_NAME_LENGTH:
        expected = f"a string of 1 to {_MAX_NAME_LENGTH:,} characters"
        raise ValueError(f"study_name must be {expected}; got study_name={name!r:.80}.")
    return str(name)


def _find_study(storage: BaseStorage, name: str | None) -> tuple[str, int]:
    ids = storage.list_studies()
    if name is None and len(ids) == 1:
        return next(iter(ids.items()))
    if name in ids:
        return name, ids[name]
    location = f"{storage}. {storage.describe_contents()}"
    if name is not None:
        hint = suggest_similar_name(str(name), ids)
        raise StudyNotFoundError(f"There is no study {name!r} in {location}{hint}")
    if ids:
        raise ValueError(f"study_name is required to select a study in {location}")
    raise StudyNotFoundError(f"There is no study in {location}")


def _encode_options(
    sampler: BaseSampler | None, pruner: BasePruner | None, seed: int | None
) -> dict[str, Any]:
    """Return the settings for the arguments that are not None."""
    require_integer("seed", seed, 0, optional=True)
    roles = {"sampler": sampler, "pruner": pruner}
    options = {r: algorithms.encode_algorithm(r, a) for r, a in roles.items() if a is not None}
    return options if seed is None else {**options, "seed": int(seed)}


def _store_options(storage: BaseStorage, study_id: int, options: dict[str, Any]) -> None:
    # Writing only on a change lets the same call open a read-only file.
    if options and (stored := storage.read_settings(study_id)) != {**stored, **options}:
        storage.edit_settings(study_id, lambda settings: {**settings, **options})

"""The options of the commands that can create a study."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from tunekit import pruners, samplers
from tunekit.cli import common
from tunekit.space.toml_file import read_space
from tunekit.storages import get_storage
from tunekit.study import Study, create_study, load_study
from tunekit.study.stored_space import SPACE_ATTR

_SAMPLERS = samplers.SAMPLERS_BY_NAME | {"grid": samplers.BruteForceSampler}
_PRUNERS: dict[str, Callable[[], pruners.BasePruner]] = {
    "auto": pruners.AutoPruner,
    "none": pruners.NopPruner,
    "median": pruners.MedianPruner,
    "halving": pruners.SuccessiveHalvingPruner,
    "hyperband": pruners.HyperbandPruner,
}


def add_study_options(command: Any) -> Any:
    options = [
        common.storage_argument,
        common.study_option,
        click.option(
            "--space",
            "path",
            type=click.Path(exists=True, dir_okay=False, path_type=Path),
            help="TOML file of the search space. It is stored with the study.",
        ),
        click.option(
            "--maximize/--minimize", default=None, help="Default for a new study: minimize."
        ),
        click.option(
            "--direction",
            "directions",
            type=click.Choice(["minimize", "maximize"]),
            multiple=True,
            help="Direction of an objective. Repeat it for each objective.",
        ),
        click.option("--seed", type=click.IntRange(0), help="Seed for a reproducible search."),
        click.option("--sampler", type=click.Choice(list(_SAMPLERS))),
        click.option("--pruner", type=click.Choice(list(_PRUNERS))),
        click.option(
            "--learn-from",
            metavar="STORAGE",
            multiple=True,
            help="Guide the search with the studies in STORAGE. A snapshot of them is stored.",
        ),
        click.option(
            "--directory",
            type=click.Path(file_okay=False),
            help="Root of the trial directories. Default: next to the SQLite file.",
        ),
        common.json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def find_space_table(study: Study | None, path: Path | None) -> dict[str, Any] | None:
    """Return the table of the space file `path`, or else the one stored with `study`."""
    if path is not None:
        return read_space(path)
    table = study.user_attrs.get(SPACE_ATTR) if study else None
    return table if isinstance(table, dict) else None


def load_space_table(storage: str, name: str | None, path: Path | None) -> dict[str, Any]:
    table = find_space_table(None if path else common.find_study(storage, name), path)
    if table is None:
        raise click.UsageError("--space is required, because no search space is stored yet.")
    return table


def get_directions(options: Mapping[str, Any]) -> list[str] | None:
    maximize, directions = options["maximize"], list(options["directions"])
    if maximize is None:
        return directions or None
    if directions:
        raise click.UsageError("--direction cannot be used with --maximize or --minimize.")
    return ["maximize" if maximize else "minimize"]


def open_or_create_study(
    location: str, name: str | None, table: dict[str, Any] | None, **options: Any
) -> Study:
    storage = get_storage(location)
    sampler, pruner = options["sampler"], options["pruner"]
    name = common.resolve_study_name(storage, name)
    sources = [
        load_study(storage=source, study_name=item)
        for source in map(common.open_nonempty_storage, options["learn_from"])
        for item in source.list_studies()
        if source.get_identity() != storage.get_identity() or name not in (None, item)
    ]
    study = create_study(
        storage=storage,
        study_name=name,
        directions=get_directions(options),
        sampler=_SAMPLERS[sampler]() if sampler else None,
        pruner=_PRUNERS[pruner]() if pruner else None,
        seed=options["seed"],
        learn_from=sources or None,
        directory=options["directory"],
        load_if_exists=True,
    )
    if table and study.user_attrs.get(SPACE_ATTR) != table:
        study.set_user_attr(SPACE_ATTR, table)
    return study

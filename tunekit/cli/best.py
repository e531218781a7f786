"""The `best` command."""

from pathlib import Path
from typing import Any

import click

from tunekit.cli import common
from tunekit.study.best_params import get_best_params
from tunekit.utils.nesting import nest_params

_FORMATS = {".json": "json", ".yaml": "yaml", ".yml": "yaml", ".toml": "toml"}


@click.command("best")
@common.storage_argument
@common.study_option
@click.option(
    "-o",
    "--output",
    type=common.output_path,
    help="A *.json, *.yaml or *.toml file. Default: JSON on stdout.",
)
@common.json_option
def write_best(storage: str, name: str | None, output: Path | None, as_json: bool) -> None:
    """Write the parameters of the confirmed winner, or else of the best trial, nested by dots."""
    file_format = _FORMATS.get(output.suffix.lower()) if output else "json"
    if file_format is None:
        raise click.UsageError(f"--output must end in {', '.join(_FORMATS)}; got {output}.")
    study = common.open_study(storage, name)
    if len(study.directions) > 1:
        raise click.ClickException(
            f"A study with {len(study.directions)} objectives has no single best trial. "
            "`tunekit trials --top N` lists the Pareto front first."
        )
    number, is_confirmed, params = get_best_params(study)
    text = _format_config(params, file_format)
    if output is None:
        click.echo(text, nl=False)
        return
    common.reject_database_path(output)
    output.write_bytes(text.encode())
    data = {"output": str(output), "number": number, "is_confirmed": is_confirmed}
    label = "the confirmed winner" if is_confirmed else "the best trial"
    common.print_result(as_json, data, f"Wrote {label}, number {number}, to {output}.")


def _format_config(params: dict[str, Any], file_format: str) -> str:
    if file_format == "yaml":
        import yaml

        return yaml.safe_dump(nest_params(params), sort_keys=False, allow_unicode=True)
    if file_format == "json":
        return common.to_strict_json(nest_params(params), indent=2) + "\n"
    import tomli_w

    for name, value in params.items():
        try:
            tomli_w.dumps({name: value})
        except TypeError:
            raise ValueError(
                f"TOML cannot represent {name}={value!r:.60}. Use YAML or JSON."
            ) from None
    return tomli_w.dumps(nest_params(params))

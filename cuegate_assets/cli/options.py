"""Options and settings lookup that several subcommands share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cuegate_assets.common.text import escape_control_characters

if TYPE_CHECKING:
    from cuegate_assets.pipeline.graph import StageGraph

EXISTING_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
DEFAULT_CONFIG = Path("cuegate.yaml")
config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    envvar="CUEGATE_CONFIG",
    help="The settings file. Default: cuegate.yaml; without one, the demo's, for commands that only read a build.",
)
pilot_option = click.option(
    "--pilot", is_flag=True, help="Read the pilot build. Default: only if there is no full build."
)


def resolve_config_path(config: Path | None) -> Path:
    """Return `config` if it is set, else `cuegate.yaml` in the working directory if it exists, else the demo's."""
    from cuegate_assets.settings import DEMO_CONFIG

    return config or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else DEMO_CONFIG)


def load_existing_build_graph(config: Path | None, *, pilot: bool) -> "StageGraph":
    """Return the graph of the full build, or of the pilot if `pilot` is set or there is no full build."""
    from cuegate_assets.common.errors import UsageError
    from cuegate_assets.datasets.registry import build_stage_graph
    from cuegate_assets.pipeline.pilot import get_pilot_directory
    from cuegate_assets.settings import load_settings
    from cuegate_assets.tables.store import TableStore

    settings = load_settings(resolve_config_path(config))
    if not pilot and TableStore(settings.output).read_all_metadata():
        return build_stage_graph(settings)
    stage_options = (
        metadata.settings["options"]
        for metadata in TableStore(get_pilot_directory(settings)).read_all_metadata().values()
    )
    if pilot_sizes := [options["pilot_size"] for options in stage_options if options.get("pilot_size")]:
        return build_stage_graph(settings, pilot_size=pilot_sizes[0])
    if pilot:
        raise UsageError(f"{settings.output} contains no pilot build. Create one with `cuegate run --sample 5`.")
    raise UsageError(f"{settings.output} contains no build. Create one with `cuegate run`.")


def print_error(message: str) -> None:
    click.echo(f"Error: {escape_control_characters(message)}", err=True)

"""`cuegate init`."""

from pathlib import Path

import click

from cuegate_assets.cli.options import DEFAULT_CONFIG
from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.files import create_file_if_absent


@click.command("init")
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path), default=".")
def run_init_command(directory: Path) -> None:
    """Write a starter cuegate.yaml."""
    path = directory / DEFAULT_CONFIG
    if not create_file_if_absent(path, (Path(__file__).parents[1] / "starter.yaml").read_bytes()):
        raise UsageError(f"{path} already exists. Edit it, or pass another DIRECTORY.")
    click.echo(f"Wrote {path}. Point it at your files and models, then run: cuegate plan --config {path}")

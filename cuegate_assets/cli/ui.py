"""`cuegate ui`."""

import os
import sys
from pathlib import Path

import click

from cuegate_assets.cli.options import config_option, resolve_config_path


@click.command("ui")
@config_option
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
def run_ui_command(config: Path | None, port: int) -> None:
    """Start Dagster's UI and daemon on 127.0.0.1."""
    from cuegate_assets.orchestration.factory import build_definitions
    from cuegate_assets.orchestration.instance import create_dagster_home
    from cuegate_assets.settings import load_settings

    config_path = resolve_config_path(config).absolute()
    settings = load_settings(config_path)
    build_definitions(settings)  # reports invalid settings here, instead of as a traceback in the browser
    environment = {"DAGSTER_HOME": str(create_dagster_home(settings.output)), "CUEGATE_CONFIG": str(config_path)}
    if "[" in environment["DAGSTER_HOME"]:  # Dagster globs for `dagster.yaml`, so it misses the telemetry setting
        environment["DAGSTER_DISABLE_TELEMETRY"] = "1"
    click.echo(f"Starting the UI for {config_path} at http://127.0.0.1:{port}/asset-groups")
    command = ["-m", "dagster", "dev", "-m", "cuegate_assets.definitions", "-h", "127.0.0.1", "-p", str(port)]
    os.execve(sys.executable, [sys.executable, *command], os.environ | environment)

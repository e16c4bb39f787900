"""`cuegate run` and `cuegate demo`."""

import sys
from pathlib import Path

import click

from cuegate_assets.cli.options import DEFAULT_CONFIG, config_option, print_error


@click.command("run")
@click.argument("assets", nargs=-1)
@config_option
@click.option("--retry-failed", is_flag=True, help="Retry the requests that failed in earlier runs.")
@click.option(
    "--sample",
    type=click.IntRange(1),
    metavar="N",
    help="Build a pilot on N videos of each dataset, in <output>/pilot.",
)
def run_build_command(assets: tuple[str, ...], config: Path | None, retry_failed: bool, sample: int | None) -> None:
    """Build ASSETS and their dependencies. Default: all assets."""
    from cuegate_assets.common.interruption import run_with_signal_handling

    sys.exit(
        run_with_signal_handling(
            lambda: _build_assets_and_print_summary(config or DEFAULT_CONFIG, assets, sample, retry_failed=retry_failed)
        )
    )


@click.command("demo")
def run_demo_command() -> None:
    """Build both datasets on the CPU, into data/demo."""
    from cuegate_assets.common.interruption import run_with_signal_handling

    sys.exit(run_with_signal_handling(lambda: _build_assets_and_print_summary(None, (), None, retry_failed=False)))


def _build_assets_and_print_summary(
    config: Path | None, assets: tuple[str, ...], pilot_size: int | None, *, retry_failed: bool
) -> int:
    """Build `assets` under `config`, by default the demo's. Print the summary, and return the exit status."""
    from cuegate_assets.settings import DEMO_CONFIG, load_settings

    settings = load_settings(config or DEMO_CONFIG)  # before the slow imports, so that invalid settings fail fast
    from cuegate_assets.cli.summary import print_run_summary
    from cuegate_assets.datasets.registry import build_stage_graph
    from cuegate_assets.orchestration.runner import materialize_graph_assets
    from cuegate_assets.planning.prompt_overrides import warn_unused_prompt_overrides

    graph = build_stage_graph(settings, pilot_size=pilot_size)
    warn_unused_prompt_overrides(graph)  # before any request, so that the user can stop the run
    report = materialize_graph_assets(graph, assets, retry_failed=retry_failed)
    print_run_summary(graph, report)
    if pilot_size and not report.errors:
        click.echo(
            "\nA pilot has no release. Read it with `cuegate review --pilot`, and price the rest with `cuegate plan`."
        )
    for message in dict.fromkeys(map(str, report.errors)):
        print_error(message)
    return report.exit_status

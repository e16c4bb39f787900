"""`cuegate explain`."""

from pathlib import Path

import click

from cuegate_assets.cli.options import config_option, load_existing_build_graph, pilot_option
from cuegate_assets.common.text import escape_control_characters


@click.command("explain")
@click.argument("query", nargs=-1, required=True)
@config_option
@pilot_option
def run_explain_command(query: tuple[str, ...], config: Path | None, pilot: bool) -> None:
    """Show whether a row is in the release, and why.

    QUERY is an id, a video path, an annotation as FILE:LINE, or part of a question's text.
    """
    from cuegate_assets.reports.explain import explain_release_status_and_lineage

    click.echo(
        escape_control_characters(
            "\n".join(
                explain_release_status_and_lineage(load_existing_build_graph(config, pilot=pilot), " ".join(query))
            )
        )
    )

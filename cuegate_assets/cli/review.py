"""`cuegate review`."""

import socket
from pathlib import Path

import click

from cuegate_assets.cli.options import config_option, load_existing_build_graph, pilot_option
from cuegate_assets.common.errors import UsageError


@click.command("review")
@config_option
@pilot_option
@click.option("--port", type=click.IntRange(0, 65535), default=3001, show_default=True, help="0 selects a free port.")
def run_review_command(config: Path | None, pilot: bool, port: int) -> None:
    """Serve the review pages on 127.0.0.1, and save your decisions."""

    from aiohttp import web

    from cuegate_assets.models.runtime import PipelineRunResources
    from cuegate_assets.review.server import create_review_app

    graph = load_existing_build_graph(config, pilot=pilot)
    try:
        server_socket = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(f"Cannot listen on port {port} ({error.strerror}). Pass another --port.") from None
    with server_socket, PipelineRunResources(graph.settings) as runtime:
        app = create_review_app(graph, runtime.decoders)
        click.echo(f"Reviewing {graph.store.output} at http://127.0.0.1:{server_socket.getsockname()[1]}/")
        click.echo(f"Marks are saved in {graph.settings.decisions}. Ctrl-C stops the server.")
        web.run_app(app, sock=server_socket, print=None, access_log=None, shutdown_timeout=1)

"""Time one build through the command line, Python and Dagster's UI: first from scratch, then with no changes."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import click
from dagster import DagsterRunStatus
from dagster_graphql import DagsterGraphQLClient

from benchmarks.resource_usage import measure_command
from benchmarks.scale import create_scaled_project
from cuegate_assets.common.progress import console
from cuegate_assets_tests.support.project import SyntheticProject
from cuegate_assets_tests.support.server import ScriptedModelServer
from cuegate_assets_tests.support.ui import start_ui_server

BuildFunction = Callable[[], object]


@contextmanager
def _open_cli_interface(project: SyntheticProject) -> Iterator[BuildFunction]:
    yield lambda: measure_command(project.build_command_line("run"))


@contextmanager
def _open_python_interface(project: SyntheticProject) -> Iterator[BuildFunction]:
    """Yield a function that builds `project` in this process, which has already imported CueGate."""

    def run_build() -> None:
        with console.capture():
            assert project.run_with_dagster().errors == []

    yield run_build


@contextmanager
def _open_ui_interface(project: SyntheticProject) -> Iterator[BuildFunction]:
    """Yield a function that launches the "Materialize all" job and waits for it to finish. No browser is open."""
    with start_ui_server(project, subprocess.DEVNULL) as url:
        client = DagsterGraphQLClient("127.0.0.1", urlsplit(url).port)

        def run_build() -> None:
            run_id = client.submit_job_execution("__ASSET_JOB")
            while (status := client.get_run_status(run_id)) != DagsterRunStatus.SUCCESS:
                assert status != DagsterRunStatus.FAILURE
                time.sleep(0.5)

        yield run_build


def _time_build(run_build: BuildFunction) -> float:
    start_time = time.monotonic()
    run_build()
    return time.monotonic() - start_time


def compare_interfaces(project: SyntheticProject) -> None:
    """Print each interface's build times, and assert that all produce identical files."""
    results = []
    for name, open_interface in {
        "command line": _open_cli_interface,
        "Python": _open_python_interface,
        "UI": _open_ui_interface,
    }.items():
        with open_interface(project) as run_build:
            print(f"  {name}: {_time_build(run_build):.1f} s, and {_time_build(run_build):.1f} s again", flush=True)
        results.append(project.read_data_files())
        shutil.rmtree(project.store.output)
    assert results[0] and all(files == results[0] for files in results)


@click.command(help=__doc__)
@click.option("--times", type=float, multiple=True, default=(0.002, 0.1), help="A multiple of the published size.")
def main(times: tuple[float, ...]) -> None:
    for scale in times:
        print(f"both graphs at {scale:g} times the published size")
        with tempfile.TemporaryDirectory() as directory, ScriptedModelServer(record_requests=False) as server:
            compare_interfaces(create_scaled_project(Path(directory), server, scale))


if __name__ == "__main__":
    main()

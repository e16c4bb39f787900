"""Measure the command line at the size of the published datasets, with scripted models and tiny clips."""

import os
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from benchmarks.input_videos import write_distinct_copy
from benchmarks.resource_usage import ResourceUsage, measure_command
from cuegate_assets.video.fingerprint import TRACK_DTYPE, VideoFingerprint
from cuegate_assets.video.matching import find_video_copies
from cuegate_assets_tests.support.project import SyntheticProject, build_annotation_record
from cuegate_assets_tests.support.rendering import encode_video_file, render_panning_frame
from cuegate_assets_tests.support.server import ScriptedModelServer

PUBLISHED_VIDEO_COUNT, PUBLISHED_ROW_COUNT = 1818, 25_000


def _measure_and_print(label: str, command: list[str]) -> ResourceUsage:
    print(f"{label}: {(resource_usage := measure_command(command))}", flush=True)
    return resource_usage


def _add_streaming_rows(project: SyntheticProject, row_count: int) -> SyntheticProject:
    """Add `row_count` annotations to `project` and return it. Each has its own video, as most real rows do."""
    names = [f"{index // 1000}/{index}.mp4" for index in range(row_count)]
    records = (
        build_annotation_record(name, 1 + n % 10 / 10, f"What is thing {n}?\nA. A cup\nB. A pan")
        for n, name in enumerate(names)
    )
    project.with_annotation_records(records, clips=())
    content = encode_video_file(
        project.directory / "clip.mp4", ((n, render_panning_frame(0, n, 32, 32)) for n in range(8)), 4
    ).read_bytes()
    for index, name in enumerate(names):
        write_distinct_copy(content, project.directory / "clips" / name, index)
    os.sync()
    return project


def create_scaled_project(directory: Path, server: ScriptedModelServer, scale: float) -> SyntheticProject:
    """Return a project with both datasets at `scale` times the published size.

    It uses the default settings, but has no streaming validation split, because all its clips have identical frames.
    """
    project = _add_streaming_rows(
        SyntheticProject(directory, server.url).with_stories(round(PUBLISHED_VIDEO_COUNT * scale)),
        round(PUBLISHED_ROW_COUNT * scale),
    )
    del project.raw_settings["multihop"]["validation_fraction"], project.raw_settings["streaming"]["cue_style"]
    return project


def _benchmark_full_build(
    directory: Path, server: ScriptedModelServer, scale: float
) -> tuple[SyntheticProject, ResourceUsage]:
    project = create_scaled_project(directory, server, scale)
    resource_usage = _measure_and_print(
        f"both graphs at {scale:g} times the published size", project.build_command_line("run")
    )
    metadata_by_table = project.store.read_all_metadata()
    request_count = sum(
        usage.get("requests", 0) for metadata in metadata_by_table.values() for usage in metadata.usage.values()
    )
    print(
        f"  {request_count:,} requests; "
        + ", ".join(
            f"{metadata.name} {metadata.seconds:.0f} s"
            for metadata in metadata_by_table.values()
            if metadata.seconds >= 2
        )
    )
    return project, resource_usage


def benchmark_published_size(directory: Path) -> ResourceUsage:
    with ScriptedModelServer(record_requests=False) as server:
        project, resource_usage = _benchmark_full_build(directory, server, 1)
        server.record_requests = True
        _measure_and_print("the same again", project.build_command_line("run"))
        assert not server.received_requests
        _measure_and_print("importing Dagster and polars", [sys.executable, "-c", "import dagster, polars"])
        _measure_and_print("plan", project.build_command_line("plan"))
    cuegate = project.build_command_line()[:3]
    _measure_and_print(
        "explain", project.build_command_line("explain", project.read_table("keepers")["question_id"][0])
    )
    for table in ("keepers", "current"):
        _measure_and_print(f"audit {table}", [*cuegate, "audit", str(project.store.get_table_path(table))])
    _measure_and_print("--help", [*cuegate, "--help"])
    return resource_usage


def benchmark_annotation_stages(directory: Path, row_count: int = 250_000) -> None:
    project = _add_streaming_rows(SyntheticProject(directory, "http://127.0.0.1/v1"), row_count)
    _measure_and_print(
        f"{row_count:,} annotations and videos to known_issues", project.build_command_line("run", "known_issues")
    )


def time_copy_search(video_count: int) -> float:
    """Return the seconds that the copy search takes on simulated fingerprints of 60 s videos; 10% are copies."""
    rng = np.random.default_rng(0)

    def create_fingerprint(hashes: np.ndarray, fps: int) -> VideoFingerprint:
        tracks = np.zeros(hashes.shape, TRACK_DTYPE)
        tracks["time"], tracks["appearance"] = np.arange(hashes.shape[1]) / fps, hashes
        return VideoFingerprint(list(tracks))

    queries, references = {}, {}
    for index in range(video_count):
        hashes, other_hashes = rng.integers(0, 2**64, (2, 2, 300), np.uint64)  # a video without bars has two tracks
        references[f"reference {index}"] = create_fingerprint(hashes, 5)
        queries[f"query {index}"] = create_fingerprint((other_hashes if index % 10 else hashes ^ 0b1011)[:, ::5], 1)
    start_time = time.monotonic()
    assert len(find_video_copies(queries, references).copies) == video_count // 10
    return time.monotonic() - start_time


@click.command(help=__doc__)
@click.option("--times", type=float, help="Also builds both graphs at this multiple of the published size.")
def main(times: float | None) -> None:
    small_s, large_s = time_copy_search(300), time_copy_search(3000)
    print(
        f"content overlap: {small_s:.2f} s for 300 videos a side, "
        f"{large_s:.2f} s for 3,000, {large_s / small_s:.1f}× the time"
    )
    with tempfile.TemporaryDirectory() as directory:
        benchmark_annotation_stages(Path(directory) / "annotations")
        published_usage = benchmark_published_size(Path(directory) / "published")
        if times:
            with ScriptedModelServer(record_requests=False) as server:
                _, resource_usage = _benchmark_full_build(Path(directory) / "larger", server, times)
            print(
                f"  {resource_usage.seconds / published_usage.seconds:.1f}× the time, "
                f"{resource_usage.cpu_s / published_usage.cpu_s:.1f}× the CPU"
            )


if __name__ == "__main__":
    main()

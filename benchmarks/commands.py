"""Compare video processing through `cuegate run` with the baseline tools.

CueGate's times include start-up and hashing; the baselines' exclude start-up. Pass a VIDEO of at least 40 s to use your
own footage.
"""

import tempfile
from pathlib import Path

import click

from benchmarks import baselines
from benchmarks.input_videos import prepare_input_video, write_distinct_copy
from benchmarks.resource_usage import ResourceUsage, measure_command, measure_function
from benchmarks.video import ONE_SHORT_WINDOW, THREE_WINDOWS
from cuegate_assets.video.preflight import TimeWindow
from cuegate_assets_tests.support.project import SyntheticProject, write_json_lines
from cuegate_assets_tests.support.server import ScriptedModelServer


def _write_video_copies(video: Path, directory: Path, video_count: int) -> list[Path]:
    content = video.read_bytes()
    return [write_distinct_copy(content, directory / f"{index}.mp4", index) for index in range(video_count)]


def _print_comparison(label: str, cuegate_usage: ResourceUsage, baseline_usage: ResourceUsage) -> None:
    print(
        f"{label}: {baseline_usage.cpu_s / cuegate_usage.cpu_s:.1f}× in CPU time\n"
        f"  ours: {cuegate_usage}; theirs: {baseline_usage}",
        flush=True,
    )


def _run_baseline_preflight(paths: list[Path], windows: list[TimeWindow]) -> list[bool]:
    return [is_loadable for path in paths for is_loadable in baselines.preflight_with_decord(path, windows)]


def _prepare_baseline_captions(paths: list[Path]) -> int:
    return sum(
        baselines.can_trainer_load(path) and baselines.detect_cuts_and_encode_frames(path)[1] > 0 for path in paths
    )


def benchmark_preflight(directory: Path, video: Path, video_count: int, windows: list[TimeWindow]) -> None:
    project = SyntheticProject(directory, "http://127.0.0.1/v1").with_annotation_records([], clips=())
    paths = _write_video_copies(video, directory / "clips", video_count)
    question = {"prompt": [{"role": "user", "content": "Is it raining?"}], "ground_truth": "No"}
    entries = ({"video": path.name, "video_start": start, "video_end": end} for path in paths for start, end in windows)
    write_json_lines(directory / "qa.jsonl", (question | {"videos": [entry]} for entry in entries))
    cuegate_usage = measure_command(project.build_command_line("run", "preflight"))
    baseline_usage, expected = measure_function(_run_baseline_preflight, paths, windows)
    assert (project.read_table("preflight")["verdict"] == "ok").to_list() == expected
    _print_comparison(
        f"cuegate run preflight, {video_count} videos with {len(windows)} window(s) each", cuegate_usage, baseline_usage
    )


def benchmark_captions(directory: Path, video: Path, video_count: int) -> None:
    """Compare caption preparation. CueGate also sends the frames, to a server whose own time is not counted."""
    with ScriptedModelServer(lambda _: "A scene.", record_requests=False) as server:
        project = SyntheticProject(directory, server.url).with_stories(0)
        paths = _write_video_copies(video, directory / "stories", video_count)
        cuegate_usage = measure_command(project.build_command_line("run", "captions_1080p"))
    baseline_usage, expected = measure_function(_prepare_baseline_captions, paths)
    assert project.read_table("captions_1080p")["video_id"].n_unique() == expected
    _print_comparison(f"cuegate run captions_1080p, {video_count} videos", cuegate_usage, baseline_usage)


@click.command(help=__doc__)
@click.argument("video", type=Path, required=False)
def main(video: Path | None) -> None:
    video = video or prepare_input_video("real", 1080, 40)
    with tempfile.TemporaryDirectory() as directory:
        benchmark_preflight(Path(directory) / "start-up", video, 1, ONE_SHORT_WINDOW)
        benchmark_preflight(Path(directory) / "one", video, 100, ONE_SHORT_WINDOW)
        benchmark_preflight(Path(directory) / "three", video, 12, THREE_WINDOWS)
        benchmark_captions(Path(directory) / "captions", video, 6)


if __name__ == "__main__":
    main()

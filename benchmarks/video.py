"""Compare the preflight and caption preparation functions with the baseline tools. Pass VIDEOS to use your own."""

import statistics
from pathlib import Path

import click

from benchmarks import baselines
from benchmarks.input_videos import prepare_input_video, write_looped_video
from benchmarks.resource_usage import measure_function
from cuegate_assets.video.analysis import analyze_video
from cuegate_assets.video.frames import Clip, sample_jpeg_frames
from cuegate_assets.video.preflight import TimeWindow, preflight_windows
from cuegate_assets.video.probe import probe_video

ONE_SHORT_WINDOW, ONE_LONG_WINDOW, THREE_WINDOWS = [(0, 5.0)], [(0, 27.3)], [(0, 14.0), (0, 27.3), (8.5, 38.5)]
_ROUNDS = 3


def _run_cuegate_preflight(path: Path, windows: list[TimeWindow]) -> list[bool]:
    return [result.status == "ok" for result in preflight_windows(path, windows, 2, 60, 200_704)]


def _prepare_caption_frames(path: Path) -> tuple[list[float], int]:
    analysis = analyze_video(path)
    clips = (
        Clip(path, "", *segment, 2_073_600)
        for segment in baselines.compute_caption_frame_times(analysis.cuts, analysis.duration_s)
    )
    return analysis.cuts, sum(len(sample_jpeg_frames(clip).jpegs) for clip in clips)


def compare_preflight(path: Path, windows: list[TimeWindow]) -> None:
    ratios = []
    for _ in range(_ROUNDS):
        (cuegate_usage, actual), (baseline_usage, expected) = (
            measure_function(implementation, path, windows)
            for implementation in (_run_cuegate_preflight, baselines.preflight_with_decord)
        )
        assert actual == expected, (actual, expected)
        ratios.append(baseline_usage.cpu_s / cuegate_usage.cpu_s)
    print(
        f"preflight, {path.name} to {windows[-1][1]:g} s, {sum(actual)} of {len(windows)} windows sound: "
        f"{statistics.median(ratios):.1f}× ({min(ratios):.1f}–{max(ratios):.1f})"
    )


def compare_captions(path: Path) -> None:
    cuegate_usage, (cuts, frame_count) = measure_function(_prepare_caption_frames, path)
    baseline_usage, (baseline_cuts, baseline_frame_count) = measure_function(
        baselines.detect_cuts_and_encode_frames, path
    )
    check_usage, _ = measure_function(baselines.can_trainer_load, path)
    matching_cut_count = sum(any(abs(cut - other) <= 0.2 for other in baseline_cuts) for cut in cuts)
    print(
        f"shots and caption frames, {path.name}: {baseline_usage.cpu_s / cuegate_usage.cpu_s:.1f}×, "
        f"or {(baseline_usage.cpu_s + check_usage.cpu_s) / cuegate_usage.cpu_s:.1f}× "
        f"if they also check that the trainer loads it\n"
        f"  ours: {cuegate_usage}, {frame_count} frames; theirs: {baseline_usage}, {baseline_frame_count} frames\n"
        f"  {matching_cut_count} cuts agree within 0.2 s, of our {len(cuts)} and their {len(baseline_cuts)}"
    )


def _write_corrupt_copy(path: Path) -> Path:
    content = bytearray(path.read_bytes())
    content[len(content) // 3 : len(content) // 3 + 50_000] = bytes(50_000)
    (corrupt_path := path.with_stem("damaged")).write_bytes(content)
    return corrupt_path


@click.command(help=__doc__)
@click.argument("videos", nargs=-1, type=Path)
def main(videos: tuple[Path, ...]) -> None:
    for path in videos or [
        *(prepare_input_video("real", height, 40) for height in (360, 720, 1080)),
        prepare_input_video("rendered", 720, 40),
    ]:
        for windows in (ONE_SHORT_WINDOW, ONE_LONG_WINDOW, THREE_WINDOWS):
            if windows[-1][1] < probe_video(path).duration:
                compare_preflight(path, windows)
    if not videos:
        compare_preflight(_write_corrupt_copy(prepare_input_video("real", 360, 40)), ONE_LONG_WINDOW)
    for path in videos or (prepare_input_video("real", 1080, 40), prepare_input_video("rendered", 720, 40)):
        compare_captions(path)
    if not videos:
        usage, _ = measure_function(
            _prepare_caption_frames, write_looped_video(prepare_input_video("real", 1080, 40), 10)
        )
        print(f"shots and caption frames, a 1080p video ten times as long: {usage}")


if __name__ == "__main__":
    main()

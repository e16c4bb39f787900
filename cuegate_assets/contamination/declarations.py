"""The source and the coverage check that a stage declares when it compares videos with benchmarks."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cuegate_assets.common.errors import UsageError
from cuegate_assets.contamination.overlaps import list_benchmark_videos
from cuegate_assets.contamination.settings import Benchmark
from cuegate_assets.pipeline.stage import Check, Source
from cuegate_assets.tables.checks import MAX_OFFENDERS, Result, create_unknown_check_result
from cuegate_assets.video.listing import is_non_hidden_video_path


def declare_benchmark_source(name: str, benchmarks: list[Benchmark]) -> Source:
    """Return the source for `benchmarks`: annotations, video directories, and named files that listing skips."""
    benchmark_roots = [(benchmark, benchmark.video_root) for benchmark in benchmarks if benchmark.video_root]

    def list_videos_skipped_by_directory_scan() -> list[Path]:
        paths = []
        for benchmark, video_root in benchmark_roots:
            with suppress(UsageError, FileNotFoundError):  # the stage reports a file that cannot be read
                relative_paths, _ = list_benchmark_videos(benchmark)
                paths += [video_root / video for video in sorted(relative_paths) if not is_non_hidden_video_path(video)]
        return paths

    paths = [benchmark.annotations for benchmark in benchmarks]
    video_roots = [video_root for _, video_root in benchmark_roots]
    return Source(
        name, "The benchmarks to keep out of training.", paths, video_roots, list_videos_skipped_by_directory_scan
    )


def declare_uncomparable_videos_check(stage_name: str) -> Check:
    return Check(
        "benchmark_coverage",
        "Videos, on either side, that neither name nor content can match.",
        lambda store: check_benchmark_comparison_coverage(store.read_metadata(stage_name).notes["coverage"]),
    )


def check_benchmark_comparison_coverage(coverage: Mapping[str, Mapping[str, Any]]) -> Result:
    """Warn about dataset or benchmark videos that neither name nor content can match. They never count as clean."""
    if not coverage:
        return create_unknown_check_result("no benchmark is configured")
    if empty_names := [name for name, counts in coverage.items() if not counts["videos"]]:
        return create_unknown_check_result(f"{empty_names[0]} lists no video")
    undecided, lines, pool_undecided_count = [], [], 0
    for name, counts in coverage.items():
        undecided += [f"{name}: {video}" for video in counts["cannot_tell"]]
        pool_undecided_count += counts["pool_untold"]
        lines.append(
            f"{name}: {counts['matched']} of {counts['videos']} videos overlap, "
            f"cannot tell for {len(counts['cannot_tell'])} of them and {counts['pool_untold']} of the pool's"
        )
    count = len(undecided) + pool_undecided_count
    return Result("warn" if count else "pass", count, "; ".join(lines), offenders=undecided[:MAX_OFFENDERS])

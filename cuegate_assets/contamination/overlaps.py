"""Finding the videos that are also in a benchmark, by path, by origin and by footage."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from cuegate_assets.contamination.fingerprint_sets import ContentHashes, FingerprintSet, compare_fingerprint_sets
from cuegate_assets.contamination.origins import SourceVideoId, parse_video_origin
from cuegate_assets.contamination.settings import Benchmark
from cuegate_assets.readers.paths import VideoPathResolver, resolve_video_aliases_to_files
from cuegate_assets.readers.records import read_video_paths
from cuegate_assets.video.decoder_pool import DecoderPool
from cuegate_assets.video.fingerprint import QUERY_FPS, REFERENCE_FPS


@dataclass(frozen=True)
class _VideoOriginFingerprintIndex:
    """A dataset's videos, indexed by origin and by fingerprint."""

    by_origin: dict[SourceVideoId, list[str]]
    fingerprint_set: FingerprintSet


def _index_videos_by_origin_and_fingerprint(
    content_hashes: ContentHashes, decoders: DecoderPool, video_root: Path, benchmarks: list[Benchmark], fps: int
) -> _VideoOriginFingerprintIndex:
    by_origin: dict[SourceVideoId, list[str]] = {}
    for video in content_hashes:
        if origin := parse_video_origin(video):
            by_origin.setdefault(origin, []).append(video)
    has_videos = any(benchmark.video_root for benchmark in benchmarks)
    return _VideoOriginFingerprintIndex(
        by_origin,
        FingerprintSet.fingerprint_videos(
            decoders, video_root, content_hashes if has_videos else dict.fromkeys(content_hashes), fps
        ),
    )


def list_benchmark_videos(benchmark: Benchmark) -> tuple[set[str], set[str]]:
    """Return the relative paths of the videos inside the root of `benchmark`, and the paths outside that root."""
    paths = VideoPathResolver(benchmark.base_directory, {})
    relative_by_path = {
        video: paths.get_relative_path(video) for video in read_video_paths(benchmark.annotations, benchmark.fields)
    }
    relative_paths = set(filter(None, relative_by_path.values()))
    if video_root := benchmark.video_root:
        resolved_paths = resolve_video_aliases_to_files(
            video_root, [name for name in relative_paths if not (video_root / name).is_file()]
        )
        relative_paths = {resolved_paths.get(name, name) for name in relative_paths}
    return relative_paths, {path for path, relative in relative_by_path.items() if not relative}


def _match_dataset_videos_to_benchmark(
    benchmark: Benchmark, pool: _VideoOriginFingerprintIndex, decoders: DecoderPool
) -> tuple[list[tuple[str, str]], dict[str, object]]:
    """Return each video of `pool` that is in `benchmark` with its evidence, and the coverage of the comparison."""
    relative_paths, external_paths = list_benchmark_videos(benchmark)
    # A path from another machine still identifies its origin. Only its file name may be published.
    display_names = {name: name for name in relative_paths} | {
        path: PureWindowsPath(path).name for path in external_paths
    }
    origins = {name: origin for name in display_names if (origin := parse_video_origin(name))}
    match_kinds = {
        (video, name): "source" for name, origin in origins.items() for video in pool.by_origin.get(origin, [])
    }
    match_kinds = {
        (name, name): "path" for name in relative_paths.intersection(pool.fingerprint_set.videos)
    } | match_kinds
    benchmark_hashes = decoders.hash_files(benchmark.video_root, sorted(relative_paths)) if benchmark.video_root else {}
    benchmark_set = FingerprintSet.fingerprint_videos(
        decoders, benchmark.base_directory, benchmark_hashes, REFERENCE_FPS
    )
    comparison = compare_fingerprint_sets(pool.fingerprint_set, benchmark_set)
    match_kinds = dict.fromkeys(comparison.copies, "content") | match_kinds
    # A video with an inconclusive match in the other set never counts as compared.
    undecided_pool = {video for video, _ in comparison.undecided}
    undecided = {name for _, name in comparison.undecided}
    distinctive_names = benchmark_set.get_videos_with_distinct_frames()
    matched = {name for _, name in match_kinds}
    uncompared_names = sorted(
        display_names[name]
        for name in ((display_names.keys() - origins.keys() - distinctive_names) | undecided) - matched
    )
    matches = [
        (video, f"{benchmark.name}: same {match_kind} as {display_names[name]}")
        for (video, name), match_kind in sorted(match_kinds.items())
    ]
    compared_videos = {video for videos in pool.by_origin.values() for video in videos}
    if distinctive_names:
        compared_videos |= pool.fingerprint_set.get_videos_with_distinct_frames()
    compared_videos = (compared_videos - undecided_pool) | {video for video, _ in match_kinds}
    uncompared_count = sum(video not in compared_videos for video in pool.fingerprint_set.videos)
    return matches, {
        "videos": len(display_names),
        "matched": len(matched),
        "cannot_tell": uncompared_names,
        "pool_untold": uncompared_count,
    }


class BenchmarkOverlaps(NamedTuple):
    evidence: dict[str, list[str]]  # for each video that is in a benchmark
    coverage: dict[str, dict[str, object]]  # for each benchmark, how much could be compared


def find_benchmark_overlaps(
    content_hashes: ContentHashes,
    video_root: Path,
    benchmarks: list[Benchmark],
    decoders: DecoderPool,
    fps: int = QUERY_FPS,
) -> BenchmarkOverlaps:
    """Compare the videos with each of `benchmarks`. A caller that needs denser fingerprints anyway passes `fps`."""
    pool, overlaps = (
        _index_videos_by_origin_and_fingerprint(
            content_hashes if benchmarks else {}, decoders, video_root, benchmarks, fps
        ),
        BenchmarkOverlaps({}, {}),
    )
    for number, benchmark in enumerate(benchmarks, 1):
        name = f"{benchmark.name} ({number})" if benchmark.name in overlaps.coverage else benchmark.name
        matches, overlaps.coverage[name] = _match_dataset_videos_to_benchmark(benchmark, pool, decoders)
        for video, detail in matches:
            overlaps.evidence.setdefault(video, []).append(detail)
    return overlaps

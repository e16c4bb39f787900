"""The `videos` stage: lists the input videos, and drops those that are unreadable, small, copies or in a benchmark."""

from dataclasses import replace
from pathlib import Path

from cuegate_assets.common.text import escape_control_characters
from cuegate_assets.contamination.fingerprint_sets import FingerprintSet, map_copies_to_originals
from cuegate_assets.contamination.overlaps import find_benchmark_overlaps
from cuegate_assets.contamination.settings import Benchmark
from cuegate_assets.contamination.split_store import read_split_assignments
from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.footage.video_ids import derive_file_id_from_path, derive_video_id_from_hash
from cuegate_assets.datasets.multihop.review_targets import DATASET
from cuegate_assets.datasets.multihop.schemas import VIDEOS, VideoRow
from cuegate_assets.pipeline.pilot import (
    assign_size_stratified_ranks,
    get_video_file_sizes,
    select_lowest_ranked_videos,
)
from cuegate_assets.tables.outcome import Drop, Outcome
from cuegate_assets.video.analysis import VideoAnalysis, analyze_video
from cuegate_assets.video.decoder_pool import DecodeJob, DecoderPool
from cuegate_assets.video.fingerprint import REFERENCE_FPS
from cuegate_assets.video.listing import list_input_video_paths
from cuegate_assets.video.probe import UnreadableVideoError


def _is_utf8(path: str) -> bool:
    """Return whether `path` is valid UTF-8, as tables require. Python decodes invalid bytes as lone surrogates."""
    return not any("\ud800" <= character <= "\udfff" for character in path)


def compute_effective_resolution(width: int, height: int) -> float:
    """Return the height of an equally sharp 16:9 frame: 1080 for each of 1080×1920, 1440×1080 and 1920×800."""
    return max(min(width, height), max(width, height) * 9 / 16)


def describe_below_min_resolution(width: int, height: int, min_resolution: int) -> str | None:
    """Return the drop detail if the size is below `min_resolution`, and otherwise None."""
    if compute_effective_resolution(width, height) >= min_resolution:
        return None
    return f"{width}×{height} is below multihop.min_resolution ({min_resolution}p)"


def list_sampled_videos(video_root: Path, pilot_size: int | None) -> dict[str, int]:
    """Return the pilot draw of each video under `video_root`, by path. `pilot_size`, if set, limits the videos."""
    return select_lowest_ranked_videos(
        assign_size_stratified_ranks(get_video_file_sizes(video_root, list_input_video_paths(video_root))), pilot_size
    )


def _build_video_file_drop(path: str, reason: MultihopDropReason, detail: str) -> Drop:
    return Drop(derive_file_id_from_path(path), reason, f"{path}: {detail}", video=path)


def _build_video_row(
    path: str,
    draw: int,
    content_hash: str | None,
    analysis: VideoAnalysis | UnreadableVideoError | None,
    min_resolution: int,
) -> VideoRow | Drop:
    """Return the video's row, or a drop if it is unreadable or below `min_resolution`."""
    if not _is_utf8(path):
        return _build_video_file_drop(
            escape_control_characters(path), MultihopDropReason.UNREADABLE, "rename it, in UTF-8"
        )
    if content_hash is None or analysis is None or isinstance(analysis, UnreadableVideoError):
        return _build_video_file_drop(path, MultihopDropReason.UNREADABLE, f"{analysis or 'it cannot be opened'}")
    analysis = VideoAnalysis(*analysis)
    if detail := describe_below_min_resolution(analysis.width, analysis.height, min_resolution):
        return _build_video_file_drop(path, MultihopDropReason.LOW_RESOLUTION, detail)
    return VideoRow(
        video_id=derive_video_id_from_hash(content_hash),
        video=path,
        content=content_hash,
        width=analysis.width,
        height=analysis.height,
        duration_s=analysis.duration_s,
        cuts=analysis.cuts,
        is_plain=analysis.is_plain,
        draw=draw,
    )


def _map_duplicate_videos_to_originals(
    videos: list[VideoRow], video_root: Path, splits_path: Path, decoders: DecoderPool
) -> dict[str, str]:
    """Return the path of the original of each copy.

    The original is the video that an earlier build used, so that its questions and review decisions stay. Among new
    videos it is the longest, and then the sharpest.
    """
    assignments = [assignment for assignment in read_split_assignments(splits_path) if assignment.dataset == DATASET]
    first_indices = {assignment.content: index for index, assignment in reversed(list(enumerate(assignments)))}
    stored_paths = {assignment.video for assignment in assignments}

    def get_duplicate_video_sort_key(video: VideoRow) -> tuple[object, ...]:
        quality = (-round(video["duration_s"]), -video["width"] * video["height"])
        age = first_indices.get(video["content"], len(assignments))
        return age, *quality, video["content"], video["video"] not in stored_paths

    content_hashes = {video["video"]: video["content"] for video in sorted(videos, key=get_duplicate_video_sort_key)}
    return (
        map_copies_to_originals(FingerprintSet.fingerprint_videos(decoders, video_root, content_hashes, REFERENCE_FPS))
        if len(videos) > 1
        else {}
    )


def build_video_inventory(
    decoders: DecoderPool,
    video_root: Path,
    min_resolution: int,
    benchmarks: list[Benchmark],
    splits_path: Path,
    pilot_size: int | None,
) -> Outcome:
    """List the videos under `root`, and keep one copy of each that is readable, large enough and in no benchmark."""
    draws_by_path = list_sampled_videos(video_root, pilot_size)
    content_hashes = decoders.hash_files(video_root, filter(_is_utf8, draws_by_path))
    jobs = [DecodeJob(video_root / path, content_hash) for path, content_hash in content_hashes.items()]
    analyses = dict(
        zip(content_hashes, decoders.run_jobs_with_cache("Reading videos", analyze_video, jobs), strict=True)
    )
    results = {
        path: _build_video_row(path, draw, content_hashes.get(path), analyses.get(path), min_resolution)
        for path, draw in draws_by_path.items()
    }
    usable = {path: result for path, result in results.items() if not isinstance(result, Drop)}
    copies = _map_duplicate_videos_to_originals(list(usable.values()), video_root, splits_path, decoders)
    overlaps = find_benchmark_overlaps(
        {path: content_hashes[path] for path in usable}, video_root, benchmarks, decoders, REFERENCE_FPS
    )
    # A copy can match a benchmark by file name when its original does not, so the original inherits the match.
    benchmark_evidence = {copies[path]: evidence for path, evidence in overlaps.evidence.items() if path in copies}
    benchmark_evidence |= overlaps.evidence
    for path, original in copies.items():
        results[path] = _build_video_file_drop(path, MultihopDropReason.COPY, f"the same footage as {original}")
    for path, evidence in benchmark_evidence.items():
        results[path] = _build_video_file_drop(path, MultihopDropReason.BENCHMARK_OVERLAP, evidence[0])
    return replace(Outcome.of(VIDEOS, len(draws_by_path), results.values()), notes={"coverage": overlaps.coverage})

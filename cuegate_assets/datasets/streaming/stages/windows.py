"""The clip of a row's window, and the `preflight` stage, which tests whether each window can be decoded."""

from pathlib import Path

import polars as pl

from cuegate_assets.common.errors import UsageError
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.streaming.drop_reasons import ExclusionReason
from cuegate_assets.datasets.streaming.schemas import PREFLIGHT, QuestionPoolRow, WindowDecodeCheckRow
from cuegate_assets.tables.outcome import Outcome
from cuegate_assets.video.clips import build_training_clip, create_unedited_clip
from cuegate_assets.video.decoder_pool import DecodeJob, DecoderPool
from cuegate_assets.video.frames import Clip
from cuegate_assets.video.listing import VIDEO_SUFFIXES
from cuegate_assets.video.preflight import (
    PreflightResult,
    TimeWindow,
    is_trainer_video_loader_installed,
    preflight_windows,
)
from cuegate_assets.video.probe import UnreadableVideoError


def build_window_clip(video_root: Path, row: QuestionPoolRow, policy: FramePolicy) -> Clip:
    """Return the clip of `row` with the frames that the trainer gets, and timestamps starting at 0."""
    assert row["content"] is not None
    return build_training_clip(
        video_root, row["content"], create_unedited_clip(row["video"], row["video_start"], row["video_end"]), policy
    )


def _describe_missing_video(video_root: Path, video: str) -> str:
    """Return the detail for a `video` that cannot be opened, naming what exists at or near its path."""
    path = video_root / video
    if path.is_dir():
        return f"{video} is a folder, not a video"
    if path.exists():
        return f"{video} may not be read"
    same_stem_paths = [other for suffix in VIDEO_SUFFIXES if (other := path.with_suffix(suffix)).exists()]
    return f"there is no {video}, but there is {same_stem_paths[0].name}" if same_stem_paths else f"there is no {video}"


def run_preflight(
    base_pool: pl.DataFrame, decoders: DecoderPool, video_root: Path, policy: FramePolicy, ask_trainer: bool
) -> Outcome:
    """Return for each row whether its window is decodable, and whether a trainer can load it from the source file."""
    if ask_trainer and not is_trainer_video_loader_installed():
        raise UsageError(
            "streaming.preflight is 'trainer', which requires decord, qwen-vl-utils and torch. "
            "Install cuegate[loader], or set it to 'auto'."
        )
    rows = base_pool.select("sample_id", "video", "content", "video_start", "video_end").rows()
    windows: dict[tuple[str, str], set[TimeWindow]] = {}
    for _, video, content_hash, start, end in rows:
        if content_hash:
            windows.setdefault((video, content_hash), set()).add((start, end))
    decode_arguments = (policy.fps, policy.max_frames, policy.max_pixels, ask_trainer)
    jobs = [
        DecodeJob(video_root / video, content_hash, (sorted(spans), *decode_arguments))
        for (video, content_hash), spans in windows.items()
    ]
    results: dict[tuple[str, TimeWindow], PreflightResult] = {}
    for ((video, _), spans), video_results in zip(
        windows.items(), decoders.run_jobs_with_cache("Preflight", preflight_windows, jobs), strict=True
    ):
        for index, span in enumerate(sorted(spans)):
            if isinstance(video_results, UnreadableVideoError):
                results[video, span] = PreflightResult("unreadable", str(video_results))
            else:
                results[video, span] = PreflightResult(*video_results[index])

    def build_preflight_row(
        sample_id: str, video: str, content_hash: str | None, start: float, end: float
    ) -> WindowDecodeCheckRow:
        if not content_hash:
            detail = _describe_missing_video(video_root, video)
            return WindowDecodeCheckRow(
                sample_id=sample_id, verdict=ExclusionReason.MISSING_VIDEO, detail=detail, source_end=None
            )
        result = results[video, (start, end)]
        return WindowDecodeCheckRow(
            sample_id=sample_id, verdict=result.status, detail=result.detail, source_end=result.source_end
        )

    return Outcome.of(PREFLIGHT, base_pool.height, (build_preflight_row(*values) for values in rows))

"""The `captions_1080p` stage: requests captions from the captioner, or imports them from a captions file."""

import itertools
from pathlib import Path

import polars as pl

from cuegate_assets.common.text import sanitize_model_text
from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.footage.caption_file import (
    CaptionSegment,
    ImportedCaptionLookup,
    VideoCaptionsRecord,
)
from cuegate_assets.datasets.multihop.schemas import CAPTIONS, VIDEOS, CaptioningSetupMetadata, CaptionRow, VideoRow
from cuegate_assets.datasets.multihop.settings import CaptionFramePolicy
from cuegate_assets.models.request import Failure, Prose, Request
from cuegate_assets.models.role import Ask, Role
from cuegate_assets.tables.outcome import Drop, Outcome
from cuegate_assets.video.frames import Clip, sample_midpoint_times
from cuegate_assets.video.shots import split_shots_into_segments

_MIN_GAP_S = 0.5  # a shorter gap is a rounding error


def caption_videos(
    videos: pl.DataFrame,
    captioner: Role,
    video_root: Path,
    frames: CaptionFramePolicy,
    captions_path: Path | None,
) -> Outcome:
    """Split each video into segments and caption each. A video with an entry in the file `released` uses that."""
    video_rows = VIDEOS.rows(videos)
    content_hashes = {video["video"]: video["content"] for video in video_rows}
    imported_entries = (
        ImportedCaptionLookup(captions_path).match_captions_to_videos(content_hashes) if captions_path else {}
    )
    results: dict[str, list[CaptionRow | Drop]] = {}
    segments: list[tuple[VideoRow, int, float, float]] = []
    for video in video_rows:
        entry = imported_entries.get(video["video"])
        results[video["video_id"]] = _import_captions(video, entry) if entry else []
        if not entry:
            spans = split_shots_into_segments(video["cuts"], video["duration_s"])
            segments += [(video, index, start, end) for index, (start, end) in enumerate(spans)]
    rows_in = len(segments) + sum(map(len, results.values()))

    def build_segment_clip(segment: tuple[VideoRow, int, float, float]) -> Clip:
        video, _, start, end = segment
        frame_count = min(max(1, round((end - start) * frames.fps)), frames.max_frames)
        return Clip(
            video_root / video["video"],
            video["content"],
            start,
            end,
            sample_midpoint_times(start, end, frame_count),
            frames.max_pixels,
        )

    async def caption_segment(ask: Ask, segment: tuple[VideoRow, int, float, float]) -> CaptionRow | Drop:
        video, index, start, end = segment
        reply = await ask(Request("caption", Prose, max_tokens=768))
        if isinstance(reply, Failure):
            return Drop(_format_segment_id(video, index), reply.reason, reply.detail)
        meta = CaptioningSetupMetadata(
            model=captioner.model.public_model_name,
            max_pixels=frames.max_pixels,
            fps=frames.fps,
            max_frames=frames.max_frames,
        )
        return _build_caption_row(video, index, CaptionSegment(start=start, end=end, caption=reply.text), meta)

    for (video, *_), result in zip(segments, captioner.map(caption_segment, segments, build_segment_clip), strict=True):
        results[video["video_id"]].append(result)
    return Outcome.of(CAPTIONS, rows_in, itertools.chain.from_iterable(results.values()))


def _import_captions(video: VideoRow, entry: VideoCaptionsRecord) -> list[CaptionRow | Drop]:
    """Return the captions of `entry`, with a drop for each uncaptioned gap and each caption past the video's end.

    A gap remains where a request failed in the build that wrote the file.
    """
    results: list[CaptionRow | Drop] = []
    covered_until_s = 0.0
    for segment in [*sorted(entry.segments, key=lambda segment: segment.start), None]:
        start = segment.start if segment else video["duration_s"]
        if start - covered_until_s > _MIN_GAP_S:
            detail = f"the released captions have none for {covered_until_s:.1f}–{start:.1f} s"
            results.append(Drop(_format_segment_id(video, len(results)), MultihopDropReason.NO_CAPTION, detail))
        if segment and segment.start >= video["duration_s"]:
            detail = f"the released captions have one at {segment.start:.1f} s, where the video has ended"
            results.append(Drop(_format_segment_id(video, len(results)), MultihopDropReason.NO_CAPTION, detail))
            covered_until_s = segment.end
        elif segment:
            results.append(_build_caption_row(video, len(results), segment, entry.meta))
            covered_until_s = segment.end
    return results


def _format_segment_id(video: VideoRow, index: int) -> str:
    return f"{video['video_id']}/s{index}"


def _build_caption_row(
    video: VideoRow, index: int, segment: CaptionSegment, meta: CaptioningSetupMetadata
) -> CaptionRow:
    return CaptionRow(
        segment_id=_format_segment_id(video, index),
        video_id=video["video_id"],
        start=segment.start,
        end=segment.end,
        caption=sanitize_model_text(segment.caption),
        _caption_meta=meta,
    )


def build_caption_file_rows(videos: pl.DataFrame, captions: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `captions_1080p.jsonl`, one per video."""
    by_video = captions.group_by("video_id", maintain_order=True).agg(
        pl.struct("start", "end", "caption").alias("segments"), pl.col("_caption_meta").first()
    )
    return videos.select("video_id", "video", "content").join(by_video, on="video_id", maintain_order="left")

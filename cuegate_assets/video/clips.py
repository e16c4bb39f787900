"""The `clip` column of a row, and the frame sampling rule that training and model requests share."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.config.video import MIN_CLIP_DURATION_S, FramePolicy
from cuegate_assets.video.frames import Clip, sample_uniform_times

MIN_FRAME_COUNT = 4  # as in qwen-vl-utils
ALL_FRAMES_FPS = 100  # at this frame rate, a loader samples every frame of any clip


class TimeSpan(TypedDict):
    start: float
    end: float


class SourceVideoSpans(TypedDict):
    source: str  # relative to the video root
    spans: list[TimeSpan]  # source times in seconds, in playback order; together they are contiguous


class QwenVideoArgument(TypedDict):
    """A video argument of qwen-vl-utils."""

    video: str
    video_start: float
    video_end: float


def create_unedited_clip(source: str, start: float, end: float) -> SourceVideoSpans:
    return SourceVideoSpans(source=source, spans=[TimeSpan(start=start, end=end)])


def get_bounds(spans: Sequence[TimeSpan]) -> tuple[float, float]:
    """Return the earliest start and the latest end of `spans`."""
    return min(span["start"] for span in spans), max(span["end"] for span in spans)


def get_clip_duration(spans: Sequence[TimeSpan]) -> float:
    """Return the timestamp of the rendered clip's last frame. Its first frame is at 0."""
    start, end = get_bounds(spans)
    return max(round(end - start, 6), MIN_CLIP_DURATION_S)


def compute_sampled_frame_count(length_s: float, policy: FramePolicy) -> int:
    """Return how many frames `policy` samples from `length_s`. It is even, since the model reads frames in pairs."""
    count = min(max(math.floor(length_s * policy.fps + 1e-6), MIN_FRAME_COUNT), policy.max_frames)
    return max(2, count // 2 * 2)


def compute_source_times_in_playback_order(spans: Sequence[TimeSpan], sample_count: int) -> tuple[float, ...]:
    """Return the source times of a clip's `sample_count` frames, in playback order.

    The full range of `spans` is sampled once, including both ends. Each span takes the frame pairs whose midpoint
    lies in it, so every permutation of `spans` has the same frames.
    """
    times = sample_uniform_times(*get_bounds(spans), sample_count)
    if len(spans) == 1:
        return times
    frame_pairs = list(zip(times[::2], times[1::2], strict=True))
    return tuple(
        time for span in spans for pair in frame_pairs if span["start"] <= sum(pair) / 2 < span["end"] for time in pair
    )


def map_source_interval_to_clip_times(
    spans: Sequence[TimeSpan], sample_count: int, start: float, end: float
) -> list[float]:
    """Return the clip timestamps of the frames whose source time is in [`start`, `end`)."""
    frames = zip(
        sample_uniform_times(0, get_clip_duration(spans), sample_count),
        compute_source_times_in_playback_order(spans, sample_count),
        strict=True,
    )
    return [label for label, time in frames if start <= time < end]


def build_training_clip(video_root: Path, content_hash: str, clip: SourceVideoSpans, policy: FramePolicy) -> Clip:
    """Return the frames that a row is trained on, with their timestamps in the trainer's prompt."""
    start, end = get_bounds(clip["spans"])
    sample_count = compute_sampled_frame_count(end - start, policy)
    times, labels = (
        compute_source_times_in_playback_order(clip["spans"], sample_count),
        sample_uniform_times(0, get_clip_duration(clip["spans"]), sample_count),
    )
    custom_labels = None if labels == times else labels
    return Clip(video_root / clip["source"], content_hash, start, end, times, policy.max_pixels, custom_labels)


def build_rendered_clip_video_argument(dataset: str, content_hash: str, clip: SourceVideoSpans) -> QwenVideoArgument:
    """Return the entry for a row's rendered clip. Its path is relative to the output directory of `localize`."""
    spans = [(float(span["start"]), float(span["end"])) for span in clip["spans"]]
    name = (
        f"clips/{dataset}-{compute_digest(content_hash, spans, False)[:20]}.mp4"  # False is part of released clip names
    )
    return QwenVideoArgument(video=name, video_start=0.0, video_end=get_clip_duration(clip["spans"]))

"""Analysis of a whole video in one pass, before any model request: size, duration, cuts and corruption."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cuegate_assets.video.decode import decode_frames_at_indices, decode_reference_frames
from cuegate_assets.video.frame_conversion import DecodedFrame
from cuegate_assets.video.probe import UnreadableVideoError, probe_video
from cuegate_assets.video.shots import find_shot_cut_times
from cuegate_assets.video.trainer_loader import find_loader_video_end_argument


class VideoAnalysis(NamedTuple):
    width: int
    height: int
    duration_s: float
    is_plain: bool  # whether a trainer's loader reads the correct frames directly from the whole file
    cuts: list[float]


def analyze_video(path: Path) -> VideoAnalysis:
    """Return the analysis of the video at `path`. Raises `UnreadableVideoError` if it is corrupt or has one frame."""
    stream_info = probe_video(path)
    if len(stream_info.times) < 2:
        raise UnreadableVideoError("the video has only 1 frame; at least 2 are required")
    decoded_frames = _iter_valid_reference_frames(path)
    if (first_frame := next(decoded_frames, None)) is None:
        raise UnreadableVideoError(f"none of the video's {len(stream_info.times):,} frames can be decoded")
    is_plain = find_loader_video_end_argument(stream_info, first_frame, 0, stream_info.duration) == stream_info.duration

    def record_frame_interlacing(decoded_frame: DecodedFrame) -> DecodedFrame:  # it may start mid-stream
        nonlocal is_plain
        is_plain = is_plain and not decoded_frame.is_interlaced
        return decoded_frame

    cuts = find_shot_cut_times(itertools.chain([first_frame], map(record_frame_interlacing, decoded_frames)))
    return VideoAnalysis(stream_info.width, stream_info.height, stream_info.duration, is_plain, cuts)


def _iter_valid_reference_frames(path: Path) -> Iterator[DecodedFrame]:
    """Yield the reference frames. They reveal every cut, and all corruption that lasts longer than one frame."""
    stream_info = probe_video(path)
    if stream_info.irregularity:
        timed_frames = decode_reference_frames(path)
    else:
        reference_indices = [
            index for index, pts in enumerate(stream_info.pts) if pts not in stream_info.non_reference_pts
        ]
        timed_frames = (
            (stream_info.times[index], decoded_frame)
            for index, decoded_frame in decode_frames_at_indices(path, reference_indices, fast_decode=True)
        )
    for time, decoded_frame in timed_frames:
        if decoded_frame is None:
            raise UnreadableVideoError(f"damaged picture at {max(0, time):.1f} s")
        yield decoded_frame

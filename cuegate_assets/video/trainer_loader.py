"""Whether a trainer's loader can read a source directly: the sampling of qwen-vl-utils 0.0.14, without torch."""

import math

from cuegate_assets.video.frame_conversion import DecodedFrame
from cuegate_assets.video.probe import TIME_TOLERANCE_S, VideoStreamInfo

_MAX_ASPECT_RATIO = 200  # the loader rejects a higher ratio of the longer side to the shorter


def compute_frame_index_range(total_frames: int, video_fps: float, start: float, end: float) -> range:
    """Return the frame indices that the loader samples from. The loader assumes a constant `video_fps`."""
    duration = total_frames / video_fps
    first = math.ceil(max(0, min(start, duration)) * video_fps)
    last = min(math.floor(max(0, min(end, duration)) * video_fps), total_frames - 1)
    return range(first, last + 1)


def compute_loader_frame_ranges(stream_info: VideoStreamInfo, start: float, end: float) -> list[range]:
    """Return the frame range for decord, which reads the rate from the header, and torchcodec, which computes it."""
    total_frames = len(stream_info.times)
    rates = (stream_info.fps, total_frames / (stream_info.end_time - stream_info.times[0]))
    return [compute_frame_index_range(total_frames, rate, start, end) for rate in rates]


def find_loader_video_end_argument(
    stream_info: VideoStreamInfo, decoded_frame: DecodedFrame, start: float, end: float
) -> float | None:
    """Return the `video_end` that loads the window correctly from the source, or None if a clip must be rendered.

    The value is valid for decord and torchcodec at any sampling rate, since the range's last frame is always sampled.
    It is `end`, or a microsecond more where the loader would round down: 4.1 s × 30 is 122.99999999999999.
    """
    is_too_narrow = max(stream_info.width, stream_info.height) > _MAX_ASPECT_RATIO * min(
        stream_info.width, stream_info.height
    )
    needs_conversion = (
        decoded_frame.is_hdr
        or decoded_frame.is_anamorphic
        or decoded_frame.is_interlaced
        or not decoded_frame.is_stored_upright
    )
    if stream_info.irregularity or needs_conversion or is_too_narrow:
        return None
    for requested_end in (end, end + TIME_TOLERANCE_S):
        if all(
            len(indices) >= 2 and indices[-1] == stream_info.get_frame_index(end)
            for indices in compute_loader_frame_ranges(stream_info, start, requested_end)
        ):
            return requested_end
    return None

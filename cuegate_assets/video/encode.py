"""Clip encoding: small constant-rate H.264 files that contain only the frames to train on."""

import io
import math
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter

from cuegate_assets.common.files import create_and_fsync_file
from cuegate_assets.video import watchdog
from cuegate_assets.video.frame_conversion import Pixels
from cuegate_assets.video.frames import Clip, decode_clip, decode_clips
from cuegate_assets.video.probe import UnreadableVideoError

_TICKS_PER_S = 90_000
# Frames a second apart are weakly correlated, so a wide motion search gains nothing. Chroma subsampling would lose
# more than the compression does. A fixed quantizer keeps the error the same at every frame rate.
_X264_OPTIONS = {"preset": "ultrafast", "qp": "14", "x264-params": "colormatrix=smpte170m"}


def encode_mp4(frames: Sequence[Pixels], duration_s: float, pixel_format: str = "yuv444p") -> bytes:
    """Return an MP4 of `frames`, with the first at 0 and the last at `duration_s`."""
    # One tick less, so that a loader that reads from 0 to `duration_s` never loses the last frame to rounding.
    ticks_per_frame = math.ceil(duration_s / (len(frames) - 1) * _TICKS_PER_S) - 1
    buffer, converter = io.BytesIO(), VideoReformatter()
    with av.open(buffer, "w", "mp4", container_options={"video_track_timescale": str(_TICKS_PER_S)}) as container:
        stream = container.add_stream("libx264", Fraction(_TICKS_PER_S, ticks_per_frame), dict(_X264_OPTIONS))
        stream.height, stream.width, _ = frames[0].shape
        stream.pix_fmt, stream.codec_context.thread_count = pixel_format, 1
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame = converter.reformat(frame, format=pixel_format, dst_colorspace=Colorspace.ITU601, threads=1)
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return buffer.getvalue()


def encode_browser_compatible_mp4(clip: Clip, duration_s: float) -> bytes:
    """Return `clip` as an MP4 with 4:2:0 chroma subsampling, which every browser supports."""
    return encode_mp4(decode_clip(clip), duration_s, "yuv420p")


def render_clip_files(
    clips: Sequence[Clip], durations_s: Sequence[float], temp_paths: Sequence[Path]
) -> dict[int, str] | OSError:
    """Write `clips`, which share one source, to `temp_paths` in one decoding pass.

    Return the error message for each unreadable clip, by index. An `OSError` from a write is returned, not raised,
    since it does not mean that the video is unreadable.
    """
    errors = {}
    for index, frames in decode_clips(clips):
        if isinstance(frames, UnreadableVideoError):
            errors[index] = str(frames)
            continue
        try:
            temp_paths[index].unlink(missing_ok=True)  # A retry after a decoder crash finds its own partial file.
            create_and_fsync_file(temp_paths[index], encode_mp4(frames, durations_s[index]))
        except OSError as error:
            return error
        watchdog.reset_timeout()
    return errors

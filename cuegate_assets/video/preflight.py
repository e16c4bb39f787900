"""Checking that a window's frames decode, and whether a trainer can read them directly from the source."""

import importlib.util
from pathlib import Path
from typing import Literal, NamedTuple

from cuegate_assets.config.video import FramePolicy
from cuegate_assets.video import watchdog
from cuegate_assets.video.clips import build_training_clip, create_unedited_clip
from cuegate_assets.video.decode import decode_frames_at_times
from cuegate_assets.video.frame_conversion import DecodedFrame
from cuegate_assets.video.frames import get_frame_validation_error
from cuegate_assets.video.probe import TransientDecodeError, VideoStreamInfo, probe_video
from cuegate_assets.video.trainer_loader import compute_loader_frame_ranges, find_loader_video_end_argument

TimeWindow = tuple[float, float]
_PAST_END_TOLERANCE_S = 0.5  # annotators round their times, and the audio stream is often longer than the video stream


class PreflightResult(NamedTuple):
    status: Literal["ok", "unreadable", "query_past_end"]
    detail: str = ""
    source_end: float | None = None  # see `find_loader_video_end_argument`
    source_frame_count: int = 0  # the frames in the window when a loader reads the source
    size: tuple[int, int] | None = None  # of the policy's frames


def is_trainer_video_loader_installed() -> bool:
    return all(map(importlib.util.find_spec, ("decord", "qwen_vl_utils", "torch", "torchvision")))


def preflight_windows(
    path: Path,
    windows: list[TimeWindow],
    fps: float,
    max_frames: int,
    max_pixels: int,
    use_trainer_loader: bool = False,
) -> list[PreflightResult]:
    """Return a result for each of `windows`, from one pass over the frames that `fps` and `max_frames` select.

    With `use_trainer_loader`, qwen-vl-utils and decord must also load the window from the source.
    """
    stream_info, policy = (
        probe_video(path),
        FramePolicy(fps=fps, max_frames=max(2, max_frames), max_pixels=max_pixels),
    )
    end_time = max(stream_info.end_time, stream_info.duration)
    results: dict[TimeWindow, PreflightResult] = {}
    windows_by_time: dict[float, list[TimeWindow]] = {}
    for window in windows:
        if window[1] > end_time + _PAST_END_TOLERANCE_S:
            results[window] = PreflightResult("query_past_end", f"the video ends at {end_time:.2f} s")
            continue
        for time in build_training_clip(path, "", create_unedited_clip("", *window), policy).source_times:
            windows_by_time.setdefault(time, []).append(window)
    for time, decoded_frame in decode_frames_at_times(path, windows_by_time, fast_decode=True):
        for window in windows_by_time[time]:
            if window in results and results[window].status != "ok":
                continue
            if error := get_frame_validation_error(time, decoded_frame, window[1]):
                results[window] = PreflightResult("unreadable", error)
            elif decoded_frame and (
                window not in results or decoded_frame.is_interlaced
            ):  # interlacing may start mid-stream
                results[window] = _create_decodable_window_result(stream_info, decoded_frame, window, max_pixels)
    for window, result in results.items():
        if use_trainer_loader and result.status == "ok" and not _can_trainer_load_video_window(path, window):
            results[window] = PreflightResult("unreadable", "qwen-vl-utils cannot load it with decord")
    return [results[window] for window in windows]


def _create_decodable_window_result(
    stream_info: VideoStreamInfo, decoded_frame: DecodedFrame, window: TimeWindow, max_pixels: int
) -> PreflightResult:
    end, size = (
        find_loader_video_end_argument(stream_info, decoded_frame, *window),
        decoded_frame.compute_model_input_size(max_pixels),
    )
    if end is None:
        return PreflightResult("ok", size=size)
    source_frame_count = min(map(len, compute_loader_frame_ranges(stream_info, window[0], end)))
    return PreflightResult("ok", source_end=end, source_frame_count=source_frame_count, size=size)


def _can_trainer_load_video_window(path: Path, window: TimeWindow) -> bool:
    from qwen_vl_utils.vision_process import VIDEO_READER_BACKENDS

    watchdog.reset_timeout()
    try:
        VIDEO_READER_BACKENDS["decord"]({"video": str(path), "video_start": window[0], "video_end": window[1]})
    except MemoryError:
        raise TransientDecodeError("the decoder ran out of memory") from None
    except Exception:  # decord raises many types, with messages that name the path
        return False
    return True

"""Baseline implementations of the video processing, with the common tools: decord, PySceneDetect and Pillow."""

import io
import math
from pathlib import Path

import decord
import numpy as np
import scenedetect
from PIL import Image

from cuegate_assets.video.frames import sample_midpoint_times
from cuegate_assets.video.preflight import TimeWindow
from cuegate_assets.video.shots import split_shots_into_segments
from cuegate_assets.video.trainer_loader import compute_frame_index_range


def preflight_with_decord(path: Path, windows: list[TimeWindow], fps: float = 2, max_frames: int = 768) -> list[bool]:
    """Return whether decord loads each of `windows` from the video at `path`."""

    def can_load_window(window: TimeWindow) -> bool:
        try:
            reader = decord.VideoReader(str(path), num_threads=1)
            frames = compute_frame_index_range(len(reader), reader.get_avg_fps(), *window)
            frame_count = int(min(max(len(frames) / reader.get_avg_fps() * fps, 4), max_frames)) // 2 * 2
            reader.get_batch(np.linspace(frames[0], frames[-1], frame_count).round().astype(int))
        except (decord.DECORDError, RuntimeError):
            return False
        return True

    return [can_load_window(window) for window in windows]


def can_trainer_load(path: Path) -> bool:
    """Return whether the trainer loads the whole video at `path` under the default frame policy."""
    return preflight_with_decord(path, [(0, math.inf)], fps=1, max_frames=140)[0]


def compute_caption_frame_times(cuts: list[float], duration: float) -> list[tuple[float, float, tuple[float, ...]]]:
    """Return the start, end and frame times, one per second, of each segment between `cuts`."""
    return [
        (start, end, sample_midpoint_times(start, end, round(end - start)))
        for start, end in split_shots_into_segments(cuts, duration)
    ]


def detect_cuts_and_encode_frames(path: Path) -> tuple[list[float], int]:
    """Return the cut times of the video at `path`, and the number of caption frames encoded as JPEG."""
    cuts = [start.seconds for start, _ in scenedetect.detect(str(path), scenedetect.ContentDetector())[1:]]
    reader, jpeg_count = decord.VideoReader(str(path), num_threads=1), 0
    for _, _, times in compute_caption_frame_times(cuts, len(reader) / reader.get_avg_fps()):
        for frame in reader.get_batch([int(time_s * reader.get_avg_fps()) for time_s in times]).asnumpy():
            Image.fromarray(frame).save(io.BytesIO(), "JPEG", quality=90)
            jpeg_count += 1
    return cuts, jpeg_count

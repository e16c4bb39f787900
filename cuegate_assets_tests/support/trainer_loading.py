"""Utilities that load a `videos` entry through the trainer's own loader, qwen-vl-utils."""

import math
from unittest import mock

from cuegate_assets_tests.support.rendering import read_barcode

READER_BACKENDS = ("decord", "torchcodec")


def load_video_entry(entry, reader="decord"):
    """Return the frames of `entry` as height × width × 3 arrays, and each frame's timestamp in the prompt."""
    from qwen_vl_utils import vision_process

    with mock.patch.object(vision_process, "get_video_reader_backend", lambda: reader):
        frames, metadata = vision_process.fetch_video(entry, image_patch_size=16, return_video_metadata=True)
    assert metadata["video_backend"] == reader
    return frames.permute(0, 2, 3, 1).byte().numpy(), [
        int(index) / metadata["fps"] for index in metadata["frames_indices"]
    ]


def load_frame_numbers(entry, reader="decord"):
    """Return the barcode number of each frame that `reader` loads for `entry`."""
    return [read_barcode(frame) for frame in load_video_entry(entry, reader)[0]]


def get_frame_number_at(numbers_by_tick, time_s, fps=30):
    """Return the number of the last frame displayed by `time_s`, or of the first frame if `time_s` precedes it."""
    ticks = [tick for tick in numbers_by_tick if tick <= math.floor(time_s * fps + 1e-4)]
    return numbers_by_tick[max(ticks, default=min(numbers_by_tick))]

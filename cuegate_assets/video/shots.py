"""Detecting shot boundaries, and splitting shots into segments that are short enough to caption."""

import itertools
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from cuegate_assets.video.frame_conversion import DecodedFrame, FrameScaler
from cuegate_assets.video.frames import sample_uniform_times

MIN_SEGMENT_S, MAX_SEGMENT_S = 2.0, 10.0
_MIN_PIXEL_DIFFERENCE = 15.0  # mean absolute difference of two frames' pixels, out of 255
_MIN_COLOR_DIFFERENCE = 8.0  # the same for their sorted values, which motion hardly changes
# The minimum ratio of a cut's difference to its neighbors': if the colors change, and if they do not.
_MIN_RATIO_NEW_COLORS, _MIN_RATIO_SAME_COLORS = 1.4, 3.5
_NEIGHBOR_RADIUS = 2


def _compute_mean_pixel_difference(first: NDArray[np.int16], second: NDArray[np.int16]) -> float:
    return float(np.abs(first - second).mean())


def find_shot_cut_times(decoded_frames: Iterable[DecodedFrame]) -> list[float]:
    """Return the times of the hard cuts in `decoded_frames`."""
    scaler, previous_pixels = FrameScaler(interpolation="POINT"), None
    differences: list[float] = []
    candidates = []  # index into `differences`, time, and the minimum ratio for a cut
    for time, frame, *_ in decoded_frames:
        pixels = scaler.scale_frame(frame, 128, 72).astype(np.int16).reshape(-1, 3)
        if previous_pixels is not None:
            differences.append(_compute_mean_pixel_difference(pixels, previous_pixels))
            if differences[-1] >= _MIN_PIXEL_DIFFERENCE:
                has_new_colors = (
                    _compute_mean_pixel_difference(np.sort(pixels, axis=0), np.sort(previous_pixels, axis=0))
                    >= _MIN_COLOR_DIFFERENCE
                )
                candidates.append(
                    (len(differences) - 1, time, _MIN_RATIO_NEW_COLORS if has_new_colors else _MIN_RATIO_SAME_COLORS)
                )
        previous_pixels = pixels
    return [
        round(time, 3)
        for index, time, min_ratio in candidates
        if differences[index] >= min_ratio * _get_max_nearby_frame_difference(differences, index)
    ]


def _get_max_nearby_frame_difference(differences: list[float], index: int) -> float:
    return max(
        differences[max(0, index - _NEIGHBOR_RADIUS) : index] + differences[index + 1 : index + 1 + _NEIGHBOR_RADIUS],
        default=0,
    )


def split_shots_into_segments(cuts: list[float], duration: float) -> list[tuple[float, float]]:
    """Return segments that cover `duration`. A short shot is merged with the next, and a long one is split evenly."""
    boundaries = [0.0]
    for cut in cuts:
        if cut - boundaries[-1] >= MIN_SEGMENT_S and duration - cut >= MIN_SEGMENT_S:
            boundaries.append(cut)
    return [
        segment
        for start, end in itertools.pairwise([*boundaries, duration])
        for segment in itertools.pairwise(
            sample_uniform_times(start, end, math.ceil((end - start) / MAX_SEGMENT_S) + 1)
        )
    ]

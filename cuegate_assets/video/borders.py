"""Removing letterbox and pillarbox bars from a grayscale frame."""

import numpy as np

from cuegate_assets.video.frame_conversion import Pixels

_LEVEL_TOLERANCE = 10  # of 255, for compression noise in a bar
_MIN_BAR_FRACTION = 0.02
_MIN_CONTENT_FRACTION = 0.15
_EDGE_PIXELS = 2  # inside a bar, which scaling and compression blend with it


def find_letterbox_crop_box(gray: Pixels) -> tuple[slice, slice]:
    """Return the rows and columns of `gray` that lie inside its bars, which may have any one color."""
    height, width = gray.shape
    top, left = _measure_letterbox_bar_height(gray), _measure_letterbox_bar_height(gray.T)
    if top or left:  # a copy may add bars around those of its original
        inner_top, inner_left = top + _EDGE_PIXELS, left + _EDGE_PIXELS
        inner = gray[inner_top : height - inner_top, inner_left : width - inner_left]
        if inner.size and (bar_height := _measure_letterbox_bar_height(inner)):
            top = inner_top + bar_height
        if inner.size and (bar_width := _measure_letterbox_bar_height(inner.T)):
            left = inner_left + bar_width
    return slice(top, height - top), slice(left, width - left)


def _measure_letterbox_bar_height(gray: Pixels) -> int:
    """Return the number of rows in the bars at the top and the bottom.

    Bars come in equal pairs, so the thinner one counts: a dark sky or a blank margin beside one bar is content.
    """
    level = int(gray[0, gray.shape[1] // 2])
    if abs(int(gray[-1, 0]) - level) > _LEVEL_TOLERANCE:
        return 0
    is_flat = (gray.max(axis=1) <= min(255, level + _LEVEL_TOLERANCE)) & (
        gray.min(axis=1) >= max(0, level - _LEVEL_TOLERANCE)
    )
    row_count = int(np.argmin(is_flat & is_flat[::-1]))
    is_bar = _MIN_BAR_FRACTION <= row_count / len(gray) <= (1 - _MIN_CONTENT_FRACTION) / 2
    return row_count if is_bar else 0

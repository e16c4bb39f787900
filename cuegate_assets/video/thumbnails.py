"""Pixel comparison of nearly static videos, since a perceptual hash cannot distinguish similar slides."""

import base64
import functools
import io
import itertools
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cuegate_assets.video.borders import find_letterbox_crop_box
from cuegate_assets.video.frame_conversion import DecodedFrame, FrameScaler, Pixels
from cuegate_assets.video.frames import encode_jpeg

_THUMBNAIL_SIDE = 128
_COMPARED_SIDE = 64
_DESCRIPTOR_SIDE = 8
_NEIGHBOR_COUNT = 4
_BLOCK_SIZE = 256  # rows of the distance matrix in memory at once
# Differences in levels of 255.
_MAX_STILL_CHANGE = 12
_MAX_COPY_LUMA_DIFFERENCE, _MAX_COPY_COLOR_DIFFERENCE = 12, 36
_MIN_CONTENT_DIFFERENCE = 50
_MAX_DESCRIPTOR_RMS = 20
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)


class ThumbnailMatchLevel(Enum):
    EQUAL = auto()
    SIMILAR = auto()  # as after strong compression, bars or mirroring, but also after a small edit
    DIFFERENT = auto()


def _resize_to_square(pixels: Pixels, side: int) -> NDArray[np.int16]:
    return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR), np.int16)


class StaticVideoDetector:
    """Tracks whether every frame so far equals the first, apart from compression noise."""

    def __init__(self) -> None:
        self.is_still = True
        self._first: NDArray[np.int16] | None = None

    def add_frame(self, gray: Pixels) -> None:
        if self.is_still:
            pixels = _resize_to_square(gray, _COMPARED_SIDE)
            self._first = pixels if self._first is None else self._first
            self.is_still = bool(np.abs(pixels - self._first).max() <= _MAX_STILL_CHANGE)


def encode_thumbnail(decoded_frame: DecodedFrame) -> str:
    """Return a small square JPEG of `decoded_frame`, in base64."""
    pixels = FrameScaler().scale_tone_map_and_deinterlace(decoded_frame, _THUMBNAIL_SIDE, _THUMBNAIL_SIDE)
    return base64.b64encode(encode_jpeg(pixels, quality=95)).decode()


def _decode_full_and_cropped_thumbnail(thumbnail: str, side: int) -> list[NDArray[np.int16]]:
    """Return the thumbnail whole and without its bars, at `side` × `side` pixels."""
    image = Image.open(io.BytesIO(base64.b64decode(thumbnail)))
    pixels = np.asarray(image)
    return [
        _resize_to_square(pixels, side),
        _resize_to_square(pixels[find_letterbox_crop_box(np.asarray(image.convert("L")))], side),
    ]


class _ThumbnailWithLocalRanges(NamedTuple):
    """Pixels with the range of each one's 3×3 neighborhood. The edge, which may contain part of a bar, is excluded."""

    pixels: NDArray[np.int16]
    low: NDArray[np.int16]
    high: NDArray[np.int16]

    def flip_horizontally(self) -> "_ThumbnailWithLocalRanges":
        return _ThumbnailWithLocalRanges(*(array[:, ::-1] for array in self))

    def has_same_content(self, other: "_ThumbnailWithLocalRanges") -> bool:
        """Whether each pixel of both is near its range in the other, as it is after blur or a shift by one pixel."""
        return all(
            np.maximum(first.pixels - second.high, second.low - first.pixels).max() < _MIN_CONTENT_DIFFERENCE
            for first, second in ((self, other), (other, self))
        )


@functools.lru_cache(maxsize=128)
def _load_thumbnail_pixel_ranges(thumbnail: str) -> list[_ThumbnailWithLocalRanges]:
    views = []
    for pixels in _decode_full_and_cropped_thumbnail(thumbnail, _COMPARED_SIDE):
        shifts = np.stack([pixels[1 + y : y - 3, 1 + x : x - 3] for y in range(3) for x in range(3)])
        views.append(_ThumbnailWithLocalRanges(pixels[2:-2, 2:-2], shifts.min(axis=0), shifts.max(axis=0)))
    return views


def compare_thumbnails(thumbnail: str, other: str) -> ThumbnailMatchLevel:
    """Only whole frames can be `EQUAL`: two slides may well differ just in the side or position of one shape."""
    views, other_views = _load_thumbnail_pixel_ranges(thumbnail), _load_thumbnail_pixel_ranges(other)
    difference = views[0].pixels - other_views[0].pixels
    has_same_luma = np.abs(difference @ _LUMA_WEIGHTS).max() <= _MAX_COPY_LUMA_DIFFERENCE
    if has_same_luma and np.abs(difference).max() <= _MAX_COPY_COLOR_DIFFERENCE:
        return ThumbnailMatchLevel.EQUAL
    pairs = itertools.product(views, [*other_views, *(view.flip_horizontally() for view in other_views)])
    return (
        ThumbnailMatchLevel.SIMILAR
        if any(itertools.starmap(_ThumbnailWithLocalRanges.has_same_content, pairs))
        else ThumbnailMatchLevel.DIFFERENT
    )


def find_similar_thumbnails(thumbnails: Sequence[str], others: Sequence[str]) -> set[tuple[int, int]]:
    """Return index pairs that give each thumbnail of either list its nearest ones in the other, if those are close."""
    if not (thumbnails and others):
        return set()
    descriptors, other_descriptors = (
        np.array(
            [view for thumbnail in side for view in _decode_full_and_cropped_thumbnail(thumbnail, _DESCRIPTOR_SIDE)],
            np.float32,
        )
        for side in (thumbnails, others)
    )
    pairs = {
        *_find_nearest_thumbnail_descriptors(descriptors, other_descriptors),
        *(
            (index, other_index)
            for other_index, index in _find_nearest_thumbnail_descriptors(other_descriptors, descriptors)
        ),
    }
    return {(index // 2, other_index // 2) for index, other_index in pairs}  # two views of each


def _find_nearest_thumbnail_descriptors(
    descriptors: NDArray[np.float32], others: NDArray[np.float32]
) -> Iterator[tuple[int, int]]:
    # The sum with its mirror image is the same for both orientations.
    folded = ((side + side[:, :, ::-1])[:, :, : _DESCRIPTOR_SIDE // 2] / 2 - 128 for side in (descriptors, others))
    rows, columns = (side.reshape(len(side), -1) for side in folded)
    column_norms, count = (columns**2).sum(axis=1), min(2 * _NEIGHBOR_COUNT, len(columns))
    for start in range(0, len(rows), _BLOCK_SIZE):
        block = rows[start : start + _BLOCK_SIZE]
        distances = (block**2).sum(axis=1)[:, None] + column_norms - 2 * block @ columns.T
        for row, nearest in enumerate(np.argpartition(distances, count - 1)[:, :count]):
            is_close = distances[row, nearest] <= rows.shape[1] * _MAX_DESCRIPTOR_RMS**2
            yield from ((start + row, column) for column in nearest[is_close].tolist())

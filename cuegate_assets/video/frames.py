"""Sampling the frames of a clip, as pixels for a trainer or as JPEGs for a model request."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.video.decode import decode_frames_at_times
from cuegate_assets.video.frame_conversion import DecodedFrame, FrameScaler, Pixels
from cuegate_assets.video.probe import TIME_TOLERANCE_S, UnreadableVideoError

_TIME_DECIMALS = 4  # of a sampled time
# Training-size frames must match the trainer's, and at that size JPEG artifacts at default quality are visible.
_MAX_HIGH_QUALITY_PIXELS = 768 * 1024
_HIGH_QUALITY_JPEG, _DEFAULT_JPEG = {"quality": 96, "subsampling": "4:4:4"}, {"quality": 90}


@dataclass(frozen=True)
class Clip:
    """The frames displayed at `times` in one video. A frame that starts after `end` is never used."""

    path: Path
    content: str  # the file's content hash, which identifies it regardless of `path`
    start: float
    end: float
    times: tuple[float, ...]  # in playback order
    max_pixels: int  # per frame
    labels: tuple[float, ...] | None = None  # the timestamps in the prompt, if they differ from `times`

    @property
    def identity(self) -> str:
        base_digest = compute_digest(self.content, float(self.start), float(self.end), self.times, self.max_pixels)
        return (
            compute_digest(base_digest, self.labels, False) if self.labels else base_digest
        )  # False is part of stored cache keys

    @property
    def source_times(self) -> list[float]:
        """The times to decode. A time within rounding error of `end` is replaced by `end`."""
        return [self.end if time > self.end - 10**-_TIME_DECIMALS else time for time in self.times]


@dataclass(frozen=True)
class JpegFrames:
    jpegs: list[bytes]
    times: list[float]
    width: int
    height: int

    @property
    def pixel_count(self) -> int:
        """The total pixel count of all frames."""
        return len(self.jpegs) * self.width * self.height


def sample_uniform_times(start: float, end: float, count: int) -> tuple[float, ...]:
    """Return `count` evenly spaced times from `start` to `end`, inclusive."""
    return tuple(np.linspace(start, end, count).round(_TIME_DECIMALS).tolist())


def sample_midpoint_times(start: float, end: float, count: int) -> tuple[float, ...]:
    """Return the midpoints of `count` equal intervals, which avoids the cuts at `start` and `end`."""
    return sample_uniform_times(start, end, 2 * count + 1)[1::2]


def get_frame_validation_error(time: float, decoded_frame: DecodedFrame | None, end: float) -> str | None:
    """Return why `decoded_frame`, decoded for `time`, is invalid in a clip that ends at `end`, or None if valid."""
    if decoded_frame is None:
        return f"damaged picture at {time:.1f} s"
    if decoded_frame.time > end + TIME_TOLERANCE_S:
        return f"no picture by {end:g} s: the first comes at {decoded_frame.time:.2f} s"
    return None


def decode_clips(clips: Sequence[Clip]) -> Iterator[tuple[int, list[Pixels] | UnreadableVideoError]]:
    """Yield the index and frames of each of `clips` as soon as it is complete. They share one file, decoded once.

    Models and trainers both get their frames from here. Only the frames of incomplete clips stay in memory.
    """
    indices_by_time: dict[float, list[int]] = defaultdict(list)
    for index, clip in enumerate(clips):
        for time in set(clip.source_times):
            indices_by_time[time].append(index)
    missing_counts = Counter(index for indices in indices_by_time.values() for index in indices)
    pixels_by_clip: dict[int, dict[float, Pixels]] = {index: {} for index in missing_counts}
    sizes: dict[int, tuple[int, int]] = {}
    scaler, scaled_frame = FrameScaler(interpolation="BICUBIC"), None
    pixels_by_size: dict[tuple[int, int], Pixels] = {}  # the current frame, by size
    for time, decoded_frame in decode_frames_at_times(clips[0].path, indices_by_time):
        if decoded_frame is not scaled_frame:
            pixels_by_size, scaled_frame = {}, decoded_frame
        for index in (index for index in indices_by_time[time] if index in pixels_by_clip):
            clip = clips[index]
            if error := get_frame_validation_error(time, decoded_frame, clip.end):
                del pixels_by_clip[index]
                yield index, UnreadableVideoError(error)
                continue
            assert decoded_frame is not None
            size = sizes.setdefault(index, decoded_frame.compute_model_input_size(clip.max_pixels))
            if size not in pixels_by_size:
                pixels_by_size[size] = scaler.scale_tone_map_and_deinterlace(decoded_frame, *size)
            pixels_by_clip[index][time] = pixels_by_size[size]
            missing_counts[index] -= 1
            if not missing_counts[index]:
                pixels_by_time = pixels_by_clip.pop(index)
                yield index, [pixels_by_time[time] for time in clip.source_times]


def decode_clip(clip: Clip) -> list[Pixels]:
    _, result = next(decode_clips([clip]))
    if isinstance(result, UnreadableVideoError):
        raise result
    return result


def sample_jpeg_frames(clip: Clip) -> JpegFrames:
    """Decode the frames of `clip` and return them as JPEGs."""
    frames = decode_clip(clip)
    height, width, _ = frames[0].shape
    options = _HIGH_QUALITY_JPEG if width * height <= _MAX_HIGH_QUALITY_PIXELS else _DEFAULT_JPEG
    times = [round(time, 3) for time in clip.labels or clip.times]
    return JpegFrames([encode_jpeg(pixels, **options) for pixels in frames], times, width, height)


def encode_jpeg(pixels: Pixels, **options: object) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", **options)
    return buffer.getvalue()

"""Perceptual hashes of a video's frames, which survive re-encoding, scaling, bars and mirroring."""

import base64
import functools
import hashlib
import math
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cuegate_assets.video.borders import find_letterbox_crop_box
from cuegate_assets.video.decode import decode_reference_frames
from cuegate_assets.video.frame_conversion import FrameScaler, Pixels
from cuegate_assets.video.probe import open_video, probe_video
from cuegate_assets.video.thumbnails import StaticVideoDetector, encode_thumbnail

# Increment when `compute_signature` returns other values. It is no code version, since the cached signature of a
# deleted video cannot be recomputed, and still keeps that video's copies in its split.
SIGNATURE_VERSION = "signature-1"
QUERY_FPS, REFERENCE_FPS = 1, 5  # the dense side has a frame close to each of the sparse side's
# `appearance` hashes a frame. `motion` hashes its change over the last second, which tells two recordings of one fixed
# camera apart; it is 0 where nothing has changed, or so much that `appearance` shows it.
TRACK_DTYPE = np.dtype([("time", "<f4"), ("appearance", "<u8"), ("motion", "<u8")])
Track = NDArray[np.void]  # of `TRACK_DTYPE`, in time order
# A hash is the signs of 8×8 DCT coefficients. Mirroring negates those of odd horizontal frequency, and so these bits.
MIRROR_MASK = np.uint64(0xAAAA_AAAA_AAAA_AAAA)
MAX_DISTANCE = 8  # bits between the hashes of two versions of one frame

_MAX_SIDE = 160  # pixels; enough to locate the edge of a bar
_MIN_CONTRAST = 6.0  # standard deviation of 255. A flat frame, such as a black one, would match every other
_MIN_HASH_CHANGE = 6  # bits before a hash counts as a new one
_MOTION_INTERVAL_S = 1.0
_MIN_MOTION = 0.25  # norm of the change in the spectrum; compression noise is less
_MAX_MOTION_BITS = 12  # change of `appearance` within one scene
_MIN_DISTINCT_HASHES = 3
_CENTER_FRACTION = 0.88  # of each side; this view matches a copy whose edges were cropped


class SerializedVideoFingerprint(NamedTuple):
    """The cached form of a video's fingerprint, stored as JSON."""

    stream_hash: str  # of the packets, which a new tag or audio track leaves unchanged
    tracks: list[str]  # in base64
    thumbnail: str | None
    is_still: bool


@dataclass(frozen=True)
class VideoFingerprint:
    tracks: list[Track]  # one for each view of the frames: whole, without bars, and the center
    thumbnail: str | None = None  # of the middle frame, if the video is still or not distinctive
    is_still: bool = False  # whether every frame looks like the first

    @classmethod
    def deserialize_fingerprint(cls, signature: SerializedVideoFingerprint) -> Self:
        tracks = [np.frombuffer(base64.b64decode(track), TRACK_DTYPE) for track in signature.tracks]
        return cls(tracks, signature.thumbnail, signature.is_still)

    @functools.cached_property
    def has_enough_distinct_frames(self) -> bool:
        """Whether its frames differ enough from each other for a copy to be recognized by their order."""
        return any(
            len(find_frame_hash_change_indices(track["appearance"])) >= _MIN_DISTINCT_HASHES
            for track in self.tracks[:1]
        )


def find_frame_hash_change_indices(hashes: NDArray[np.uint64], min_change: int = _MIN_HASH_CHANGE) -> NDArray[np.intp]:
    """Return the index of each hash that starts a run of similar ones, so that a title card counts once."""
    indices, previous = [], None
    for index, bits in enumerate(hashes.tolist()):
        if previous is None or (bits ^ previous).bit_count() >= min_change:
            indices.append(index)
            previous = bits
    return np.array(indices, np.intp)


@functools.cache
def _get_dct_basis(size: int) -> NDArray[np.float32]:
    return (np.cos(np.pi * np.outer(np.arange(1, 9), np.arange(size) + 0.5) / size) / size).astype(np.float32)


def _hash_spectrum(spectrum: NDArray[np.float32]) -> int:
    return int.from_bytes(np.packbits(spectrum > 0).tobytes())


class _FrameHashSequenceBuilder:
    def __init__(self) -> None:
        self.entries: list[tuple[float, int, int]] = []
        self._recent: deque[tuple[float, NDArray[np.float32], int]] = deque(maxlen=2 * REFERENCE_FPS)

    def add_frame(self, time: float, gray: Pixels) -> None:
        pixels = gray.astype(np.float32)
        if pixels.std() < _MIN_CONTRAST:
            return
        spectrum = _get_dct_basis(gray.shape[0]) @ pixels @ _get_dct_basis(gray.shape[1]).T
        appearance, motion = _hash_spectrum(spectrum), 0
        if self._recent:
            _, earlier_spectrum, earlier_appearance = min(
                self._recent, key=lambda entry: abs(time - entry[0] - _MOTION_INTERVAL_S)
            )
            change = spectrum - earlier_spectrum
            is_same_scene = (appearance ^ earlier_appearance).bit_count() <= _MAX_MOTION_BITS
            if is_same_scene and np.linalg.norm(change) >= _MIN_MOTION:
                motion = _hash_spectrum(change)
        self._recent.append((time, spectrum, appearance))
        self.entries.append((time, appearance, motion))


def _crop_center(gray: Pixels) -> Pixels:
    top, left = (round(side * (1 - _CENTER_FRACTION) / 2) for side in gray.shape)
    return gray[top : gray.shape[0] - top, left : gray.shape[1] - left]


def _hash_video_stream(path: Path) -> str:
    packets = hashlib.sha256()
    with open_video(path) as (container, stream):
        for packet in container.demux(stream):
            packets.update(bytes(packet))
    return packets.hexdigest()[:32]


def compute_signature(path: Path, fps: float) -> SerializedVideoFingerprint:
    """Hash `fps` frames of each second of the video at `path`. Raises `UnreadableVideoError`."""
    scaler, stillness = FrameScaler("gray"), StaticVideoDetector()
    whole, content, center = _FrameHashSequenceBuilder(), _FrameHashSequenceBuilder(), _FrameHashSequenceBuilder()
    next_time, middle_time, middle_frame, size, has_bars = 0.0, probe_video(path).duration / 2, None, None, False
    for time, decoded_frame in decode_reference_frames(path):
        if decoded_frame is None or time < next_time:
            continue
        next_time = (math.floor(time * fps + 1e-6) + 1) / fps - 1e-6
        if middle_frame is None or time <= middle_time:
            middle_frame = decoded_frame
        size = size or [min(side, _MAX_SIDE) for side in decoded_frame.display_size]
        gray = scaler.scale_frame(decoded_frame.frame, *size)
        stillness.add_frame(gray)
        cropped = gray[find_letterbox_crop_box(gray)]
        has_bars |= cropped.shape != gray.shape
        whole.add_frame(time, gray)
        content.add_frame(time, cropped)
        center.add_frame(time, _crop_center(cropped))
    builders = [whole, content, center] if has_bars else [whole, center]
    tracks = [np.array(builder.entries, TRACK_DTYPE) for builder in builders if builder.entries]
    needs_thumbnail = stillness.is_still or not VideoFingerprint(tracks).has_enough_distinct_frames
    return SerializedVideoFingerprint(
        _hash_video_stream(path),
        [base64.b64encode(track.tobytes()).decode() for track in tracks],
        encode_thumbnail(middle_frame) if middle_frame and needs_thumbnail else None,
        stillness.is_still,
    )

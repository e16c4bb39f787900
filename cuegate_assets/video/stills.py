"""Single frames for the review pages, at their display aspect ratio."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.video.decode import decode_frames_at_times
from cuegate_assets.video.frame_conversion import FrameScaler
from cuegate_assets.video.frames import encode_jpeg

_SMALL_SIDE, _DEFAULT_SIDE, _LARGE_SIDE = 256, 640, 3840


@dataclass(frozen=True)
class StillFrameRequest:
    path: Path
    content_hash: str
    time: float
    max_side: int = _DEFAULT_SIDE

    @property
    def cache_key(self) -> str:
        return compute_digest(self.content_hash, self.time, self.max_side)

    def copy_with_small_size(self) -> "StillFrameRequest":
        return replace(self, max_side=_SMALL_SIDE)

    def copy_with_large_size(self) -> "StillFrameRequest":
        return replace(self, max_side=_LARGE_SIDE)


def extract_thumbnails(stills: Sequence[StillFrameRequest]) -> dict[StillFrameRequest, bytes]:
    """Return a JPEG for each of `stills`, which share one video. Skip corrupt frames, and never upscale."""
    jpegs, scaler = {}, FrameScaler()
    for time, decoded_frame in decode_frames_at_times(stills[0].path, (still.time for still in stills)):
        for still in (still for still in stills if still.time == time):
            if decoded_frame:
                scale = min(1, still.max_side / max(decoded_frame.display_size))
                width, height = (max(1, round(side * scale)) for side in decoded_frame.display_size)
                jpegs[still] = encode_jpeg(
                    scaler.scale_tone_map_and_deinterlace(decoded_frame, width, height), quality=80
                )
    return jpegs

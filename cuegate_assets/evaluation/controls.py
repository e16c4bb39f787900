"""The video conditions of an evaluation: the full clip, and controls that each remove some information."""

from collections.abc import Callable
from dataclasses import replace

from cuegate_assets.common.hashing import create_rng
from cuegate_assets.video.frames import Clip


def _select_last_frame(clip: Clip) -> Clip:
    """Return `clip` with only its latest source frame, which is the same for both rows of a pair."""
    return replace(clip, times=(max(clip.times),), labels=(clip.labels or clip.times)[-1:])


def _shuffle_frames(clip: Clip) -> Clip:
    """Return `clip` with its frames shuffled, identically for both rows of a pair. The time labels still ascend."""
    times = sorted(clip.times)
    create_rng("shuffled", clip.content, times).shuffle(times)
    return replace(clip, times=tuple(times), labels=clip.labels or clip.times)


VIDEO_CONDITIONS: dict[str, Callable[[Clip], Clip | None]] = {
    "video": lambda clip: clip,
    "no video": lambda _: None,
    "one frame": _select_last_frame,
    "shuffled frames": _shuffle_frames,
}

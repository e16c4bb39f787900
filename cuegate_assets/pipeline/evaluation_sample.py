"""The samples on which `cuegate evaluate` scores a model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from cuegate_assets.video.frames import Clip

# Maps a reply's final answer, or None if it has none, to (metric name, is correct) pairs.
ScoringFunction = Callable[[str | None], Iterable[tuple[str, bool]]]


@dataclass(frozen=True)
class EvaluationSample:
    """A question on a clip, with its expected answer and its scoring function."""

    question: str
    answer: str
    clip: Clip
    max_tokens: int
    score_parts: ScoringFunction
    pair_id: str | None = None

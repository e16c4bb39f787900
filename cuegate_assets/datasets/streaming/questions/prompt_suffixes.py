"""The text that the training tables append to a question: the cue wrapper and the direct-answer instructions."""

import polars as pl

from cuegate_assets.datasets.streaming.schemas import VerifiableAnswerFormat

CUE_PREFIX = "\n\nThe video holds visual evidence for this question.\nCue: "
CUE_SUFFIX = "\nFind that evidence, check what it shows, and judge the answer for yourself."
DIRECT_ANSWER_INSTRUCTIONS = {
    VerifiableAnswerFormat.MULTIPLE_CHOICE.value: "\nReply with the label of the right option and nothing else.",
    VerifiableAnswerFormat.BINARY.value: "\nReply with Yes or No and nothing else.",
    VerifiableAnswerFormat.COUNTING.value: "\nReply with one integer and nothing else.",
}


def append_cue_to_question(question: pl.Expr, cue: pl.Expr) -> pl.Expr:
    """Return `question` followed by `cue` in its wrapper, or null where `cue` is null."""
    return question + CUE_PREFIX + cue + CUE_SUFFIX

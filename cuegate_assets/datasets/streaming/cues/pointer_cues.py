"""Pointer cues: a time span, a region and a subject, formatted by code. No free-text request contains the answer.

The request with the frames selects only from enumerated times and regions. The request for the subject contains only
the question's stem. The request with the options only classifies whether a span or a region would reveal the answer.
"""

import functools
import math
from enum import StrEnum, auto
from typing import Any, Literal, NamedTuple

from pydantic import Field, create_model

from cuegate_assets.common.text import extract_word_stems, sanitize_model_text, split_casefolded_words
from cuegate_assets.common.timestamps import format_clock_time
from cuegate_assets.datasets.streaming.questions.option_parser import ParsedQuestion
from cuegate_assets.models.request import Choice, Reply, Request

_REGIONS = {
    "centre": "in the centre",
    **{side: f"on the {side}" for side in ("left", "right")},
    **{side: f"at the {side}" for side in ("top", "bottom", "upper left", "upper right", "lower left", "lower right")},
}
_MAX_SUBJECT_WORDS = 8
NOT_IN_WINDOW = "not in the window"  # the last value of the schema's `region` enum


class CueSubjectRejectionReason(StrEnum):
    """Why a subject was rejected, or why a pointer cue has only a subject."""

    NOT_A_SHORT_PHRASE = auto()
    ECHOES_AN_OPTION = auto()
    POINTER_MAY_LEAK = auto()  # the answer type is unknown, so the cue has neither a span nor a region


class AllowedCueParts(NamedTuple):
    """Whether a pointer cue may contain a time span and a region."""

    span: bool
    region: bool


class EvidenceSpanAndRegionReply(Reply):
    start: str
    end: str
    region: str


class CueSubjectReply(Reply):
    subject: str = Field(pattern=r"^the [A-Za-z][A-Za-z' -]{1,70}$")  # a noun phrase, with no number or time


UNSURE = "unsure"
# What a cue may contain, by what the answer depends on. `UNSURE` is first, since a default reply takes the first value.
ALLOWED_BY_ANSWER_TYPE = {
    UNSURE: AllowedCueParts(span=False, region=False),
    "time": AllowedCueParts(span=False, region=True),
    "place": AllowedCueParts(span=True, region=False),
    "both": AllowedCueParts(span=False, region=False),
    "other": AllowedCueParts(span=True, region=True),
}


def build_answer_type_request(question: str) -> Request[Choice]:
    """Return the request that classifies `question`, with its options, as a key of `ALLOWED_BY_ANSWER_TYPE`."""
    return Request("answer_type", Choice, {"question": " ".join(question.split())}, tuple(ALLOWED_BY_ANSWER_TYPE))


@functools.lru_cache(maxsize=1024)
def _create_span_and_region_reply_type(times: tuple[str, ...]) -> type[EvidenceSpanAndRegionReply]:
    """Return a subclass of `Pointer` whose schema allows only `times`, the regions and `NOT_IN_WINDOW`."""
    time_type: Any = Literal[times]
    region_type: Any = Literal[(*_REGIONS, NOT_IN_WINDOW)]
    return create_model(
        "Pointer",
        __base__=EvidenceSpanAndRegionReply,
        start=(time_type, ...),
        end=(time_type, ...),
        region=(region_type, ...),
    )


def build_evidence_location_request(stem: str, start: float, end: float) -> Request[EvidenceSpanAndRegionReply]:
    """Return the request for a span and a region. Valid times are the window's whole seconds and bounds in tenths."""
    bounds = min(math.ceil(start * 10) / 10, end), max(math.floor(end * 10) / 10, start)
    times = tuple(f"{time:g}" for time in sorted({*bounds, *range(math.ceil(start), math.floor(end) + 1)}))
    fields = {"question": stem, "start": times[0], "end": times[-1], "regions": ", ".join(_REGIONS)}
    return Request("point", _create_span_and_region_reply_type(times), fields)


def build_cue_subject_request(stem: str, attempt: int) -> Request[CueSubjectReply]:
    """Return the request for a noun phrase that names what to watch. `attempt` is its sample number."""
    return Request("subject", CueSubjectReply, {"question": stem}, sample=attempt)


def find_cue_subject_rejection_reason(subject: str, question: ParsedQuestion) -> CueSubjectRejectionReason | None:
    """Return the reason to reject `subject`, or None.

    It is compared with every option, since rejecting only matches of the correct option would leak the answer.
    """
    if len(split_casefolded_words(subject)) > _MAX_SUBJECT_WORDS or not extract_word_stems(subject):
        return CueSubjectRejectionReason.NOT_A_SHORT_PHRASE
    option_only_stems = extract_word_stems(" ".join(option.text for option in question.options)) - extract_word_stems(
        question.stem
    )
    return CueSubjectRejectionReason.ECHOES_AN_OPTION if extract_word_stems(subject) & option_only_stems else None


def format_pointer_cue(subject: str, pointer: EvidenceSpanAndRegionReply, allowed: AllowedCueParts) -> str:
    """Return the cue text, such as "Between 0:04 and 0:07, watch the cook's hands, at the lower left"."""
    cue = f"Watch {sanitize_model_text(subject)}"
    if allowed.span:
        start, end = map(format_clock_time, sorted(map(float, (pointer.start, pointer.end))))
        time_phrase = f"Around {start}" if start == end else f"Between {start} and {end}"
        cue = f"{time_phrase}, watch {sanitize_model_text(subject)}"
    return f"{cue}, {_REGIONS[pointer.region]}." if allowed.region else f"{cue}."

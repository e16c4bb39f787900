"""The `cues` stage in both styles. Cues are generated from the stem and the window only, with limited retries."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

import polars as pl
from pydantic import Field

from cuegate_assets.common.text import sanitize_model_text
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.streaming.cues import pointer_cues
from cuegate_assets.datasets.streaming.cues.leak_detection import (
    find_cue_leak_rule_violation,
    find_cue_leak_with_judge_model,
)
from cuegate_assets.datasets.streaming.drop_reasons import CueStatus, ExclusionReason
from cuegate_assets.datasets.streaming.questions.option_parser import build_parsed_question_from_row
from cuegate_assets.datasets.streaming.review_targets import (
    DATASET,
    ROW_DESCRIPTION,
    build_cue_review_target,
    compute_cue_id,
)
from cuegate_assets.datasets.streaming.schemas import (
    BASE_POOL,
    CUES,
    CueRejection,
    CueRow,
    QuestionPoolRow,
    VerifiableAnswerFormat,
)
from cuegate_assets.datasets.streaming.stages.windows import build_window_clip
from cuegate_assets.models.request import Failure, FailureReason, Reply, Request
from cuegate_assets.models.role import Ask, Role
from cuegate_assets.review.decisions import ReviewDecisions
from cuegate_assets.tables.outcome import Outcome
from cuegate_assets.video.frames import Clip


class FreeTextCueReply(Reply):
    cue: str = Field(pattern=r'^(Look|Watch|Focus) [^"\\]+$')  # imperative, since a statement could leak the answer


@dataclass
class _CueGenerationState:
    """The mutable state of cue generation for one training row."""

    row: QuestionPoolRow
    stem: str | None
    status: StrEnum | None = None  # None while the row is pending
    answer_type: str = pointer_cues.UNSURE  # decides what a pointer cue may contain
    subject: str | None = None  # of a pointer cue
    cue: str | None = None  # set only after it passes the leak rules
    rejections: list[CueRejection] = field(default_factory=list)


def _get_stem_without_options(row: QuestionPoolRow) -> str | None:
    """Return the stem of `row`, or None if it is empty or the options could not be separated from it."""
    return (
        None
        if row["response_format"] == VerifiableAnswerFormat.MULTIPLE_CHOICE and not row["options"]
        else row["stem"] or None
    )


def _record_cue_request_failure(state: _CueGenerationState, failure: Failure) -> None:
    """Append `failure` to the rejections, and make it the row's status unless another sample could succeed."""
    state.rejections.append(CueRejection(cue=None, reason=failure.reason))
    if failure.reason is not FailureReason.MALFORMED_REPLY:
        state.status = failure.reason


async def _generate_free_text_cue(ask: Ask, state: _CueGenerationState, max_attempts: int) -> None:
    """Request cues until one passes the leak rules. Retries are immediate, while the frames are still decoded."""
    row = state.row
    fields = {"question": state.stem, "start": f"{row['video_start']:g}", "end": f"{row['video_end']:g}"}
    while len(state.rejections) < max_attempts:
        reply = await ask(Request("cue", FreeTextCueReply, fields, sample=len(state.rejections)))
        if isinstance(reply, Failure):
            _record_cue_request_failure(state, reply)
            if state.status:
                return
        elif leak := find_cue_leak_rule_violation(cue := sanitize_model_text(reply.cue), row):
            state.rejections.append(CueRejection(cue=cue, reason=leak))
        else:
            state.cue = cue
            return
    state.status = CueStatus.REJECTED


async def _judge_cue_for_answer_leak(ask: Ask, state: _CueGenerationState) -> None:
    """Accept `state.cue` if the judge passes it, or else move it to `state.rejections`."""
    assert state.cue is not None
    if reason := await find_cue_leak_with_judge_model(ask, state.cue, state.row):
        state.rejections.append(CueRejection(cue=state.cue, reason=reason))
        state.cue = None
        if reason is FailureReason.PROMPT_TOO_LONG:  # another cue would not shorten the question
            state.status = reason
    else:
        state.status = CueStatus.ACCEPTED


async def _classify_question_answer_type(ask: Ask, state: _CueGenerationState) -> None:
    """Set `state.answer_type` from the question and its options. It stays `UNSURE` if the request fails."""
    reply = await ask(pointer_cues.build_answer_type_request(state.row["question"]))
    if isinstance(reply, Failure):
        _record_cue_request_failure(state, reply)
    else:
        state.answer_type = reply.answer


async def _generate_cue_subject(ask: Ask, state: _CueGenerationState, max_attempts: int) -> None:
    """Request subjects, without frames, until one is valid or `max_attempts` is reached."""
    assert state.stem is not None
    for attempt in range(max_attempts):
        reply = await ask(pointer_cues.build_cue_subject_request(state.stem, attempt))
        if isinstance(reply, Failure):
            _record_cue_request_failure(state, reply)
            if state.status:
                return
        elif reason := pointer_cues.find_cue_subject_rejection_reason(
            reply.subject, build_parsed_question_from_row(state.row)
        ):
            state.rejections.append(CueRejection(cue=reply.subject, reason=reason))
        else:
            state.subject = reply.subject
            return


async def _locate_evidence_and_write_cue(ask: Ask, state: _CueGenerationState) -> None:
    """Request the evidence's span and region, and set `state.status` and `state.cue`.

    The request is also sent for a row that cannot get a cue, to detect a window that lacks the evidence.
    """
    assert state.stem is not None
    reply = await ask(
        pointer_cues.build_evidence_location_request(state.stem, state.row["video_start"], state.row["video_end"])
    )
    if isinstance(reply, Failure):
        state.rejections.append(CueRejection(cue=None, reason=reply.reason))
        state.status = reply.reason
    elif reply.region == pointer_cues.NOT_IN_WINDOW:
        state.status = CueStatus.EVIDENCE_NOT_IN_WINDOW
    elif state.subject:
        if state.answer_type == pointer_cues.UNSURE:
            state.rejections.append(
                CueRejection(cue=None, reason=pointer_cues.CueSubjectRejectionReason.POINTER_MAY_LEAK)
            )
        state.cue = pointer_cues.format_pointer_cue(
            state.subject, reply, pointer_cues.ALLOWED_BY_ANSWER_TYPE[state.answer_type]
        )
        state.status = CueStatus.ACCEPTED
    else:
        state.status = CueStatus.NOTHING_TO_POINT_AT if state.answer_type == "both" else CueStatus.REJECTED


def _create_cue_states(
    base_pool: pl.DataFrame, preflight: pl.DataFrame, excluded_reasons: list[ExclusionReason]
) -> list[_CueGenerationState]:
    """Return a state for each training row, with `status` already set if no style can give it a cue."""
    excluding_verdicts = [
        reason.value for reason in (ExclusionReason.MISSING_VIDEO, ExclusionReason.UNREADABLE, *excluded_reasons)
    ]
    excluded_ids = set(preflight.filter(pl.col("verdict").is_in(excluding_verdicts))["sample_id"])
    states = [
        _CueGenerationState(row, _get_stem_without_options(row))
        for row in BASE_POOL.rows(base_pool.filter(split="train"))
    ]
    for state in states:
        if state.row["sample_id"] in excluded_ids:
            state.status = CueStatus.WINDOW_EXCLUDED
        elif state.stem is None:
            state.status = CueStatus.OPTIONS_NOT_SEPARATED
    return states


def _filter_pending_cue_states(states: list[_CueGenerationState]) -> list[_CueGenerationState]:
    return [state for state in states if not state.status]


def _build_clip_with_source_times(video_root: Path, state: _CueGenerationState, policy: FramePolicy) -> Clip:
    return replace(build_window_clip(video_root, state.row, policy), labels=None)


def write_pointer_cues(
    base_pool: pl.DataFrame,
    preflight: pl.DataFrame,
    cue_writer: Role,
    video_root: Path,
    policy: FramePolicy,
    retries: int,
    excluded_reasons: list[ExclusionReason],
    decisions: Path,
) -> Outcome:
    """Return a pointer cue for each training row, or the reason that it has none."""
    states = _create_cue_states(base_pool, preflight, excluded_reasons)
    cue_writer.map(_classify_question_answer_type, _filter_pending_cue_states(states))
    eligible = [state for state in _filter_pending_cue_states(states) if state.answer_type != "both"]
    cue_writer.map(lambda ask, state: _generate_cue_subject(ask, state, 1 + retries), eligible)
    cue_writer.map(
        _locate_evidence_and_write_cue,
        _filter_pending_cue_states(states),
        lambda state: _build_clip_with_source_times(video_root, state, policy),
    )
    return _build_cues_outcome(base_pool, states, ReviewDecisions(decisions, DATASET))


def write_free_text_cues(
    base_pool: pl.DataFrame,
    preflight: pl.DataFrame,
    cue_writer: Role,
    judge: Role,
    video_root: Path,
    policy: FramePolicy,
    retries: int,
    excluded_reasons: list[ExclusionReason],
    decisions: Path,
) -> Outcome:
    """Return for each training row a cue that passed the leak rules and the judge, or the reason that it has none."""
    states = _create_cue_states(base_pool, preflight, excluded_reasons)
    # Each round covers all pending rows, so that the two models can alternate on the same GPUs.
    while pending := _filter_pending_cue_states(states):
        cue_writer.map(
            lambda ask, state: _generate_free_text_cue(ask, state, 1 + retries),
            pending,
            lambda state: _build_clip_with_source_times(video_root, state, policy),
        )
        judge.map(_judge_cue_for_answer_leak, [state for state in pending if state.cue])
    return _build_cues_outcome(base_pool, states, ReviewDecisions(decisions, DATASET))


def _build_cues_outcome(
    base_pool: pl.DataFrame, states: list[_CueGenerationState], review_decisions: ReviewDecisions
) -> Outcome:
    """Return the `cues` table. A row whose cue a reviewer rejected is kept without the cue."""
    training = base_pool.filter(split="train")
    for state, description in zip(states, training.select(ROW_DESCRIPTION).to_series(), strict=True):
        target = build_cue_review_target(state.row["sample_id"], description, state.cue) if state.cue else None
        if target and review_decisions.is_marked_wrong(target.id, target.about):
            state.rejections.append(CueRejection(cue=state.cue, reason=CueStatus.REJECTED_BY_REVIEWER))
            state.cue, state.status = None, CueStatus.REJECTED_BY_REVIEWER
    return Outcome.of(CUES, training.height, map(_build_cue_row, states))


def _build_cue_row(state: _CueGenerationState) -> CueRow:
    sample_id = state.row["sample_id"]
    return CueRow(
        sample_id=sample_id,
        cue_id=compute_cue_id(sample_id, state.cue) if state.cue else None,
        cue_text=state.cue,
        status=str(state.status),
        rejections=state.rejections,
    )

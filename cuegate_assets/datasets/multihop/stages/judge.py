"""The `judge_verdicts` stage: a second model checks each fact against the captions.

The judge sees both values of a fact, so no verdict depends on the sampled truth values or branch values.
"""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.facts.fact_twins import (
    build_fill_in_blank_request,
    describe_fact,
    is_true_value_checked_first,
)
from cuegate_assets.datasets.multihop.footage.caption_formatting import format_caption_page, paginate_captions
from cuegate_assets.datasets.multihop.kinds import MAX_SUPERFICIAL_FRACTION, ORDER_KIND, Kind
from cuegate_assets.datasets.multihop.questions.composition import compute_answer_from_hops
from cuegate_assets.datasets.multihop.questions.question_groups import (
    build_drops_for_question_rows,
    get_pair_or_question_id,
    get_used_fact_ids,
    group_rows_by_question,
)
from cuegate_assets.datasets.multihop.review_targets import (
    DATASET,
    build_fact_review_target,
    build_question_review_target,
)
from cuegate_assets.datasets.multihop.schemas import (
    CANDIDATES,
    CAPTIONS,
    FACTS,
    JUDGE_VERDICTS,
    CandidateQuestionRow,
    FactRow,
    JudgeVerdictRow,
)
from cuegate_assets.datasets.multihop.settings import QuestionSettings
from cuegate_assets.datasets.multihop.stages.passages import group_captions_by_passage
from cuegate_assets.models.request import Failure
from cuegate_assets.models.role import Ask, Role
from cuegate_assets.review.decisions import ReviewDecisions
from cuegate_assets.tables.outcome import Drop, Outcome, batch_kept_and_dropped_rows
from cuegate_assets.tables.schema import LazyTablePartitionReader, partition_by_column

RowVerdict = list[str] | Drop  # for one row: the ruling on each hop, or the row's drop
_DROP_REASON_BY_RULING = {
    "both": MultihopDropReason.WRONG_BRANCH,
    "neither": MultihopDropReason.NOT_STATED,
    "misattached": MultihopDropReason.ATTACHMENT_ERROR,
}
_ORDER_RULING = "not asked: code has it from the scenes' times"


def get_ruling_drop_reason(fact: FactRow, ruling: str) -> MultihopDropReason | None:
    """Return the drop reason for the judge's `ruling` on `fact`, or None if the ruling is the true value."""
    return None if ruling == fact["true_value"] else _DROP_REASON_BY_RULING.get(ruling, MultihopDropReason.WRONG_BRANCH)


def find_candidate_inconsistency(
    candidate: CandidateQuestionRow, captions: Mapping[float, str]
) -> MultihopDropReason | None:
    """Return the drop reason for a wrong answer or a misquoted caption, or None. `captions` is keyed by start time."""
    if candidate["answer"] != compute_answer_from_hops(candidate["expression"], candidate["hops"]):
        return MultihopDropReason.ANSWER_MISMATCH
    evidence = (citation for hop in candidate["hops"] for citation in hop["evidence"])
    if any(citation["quote"] not in captions.get(citation["start"], "") for citation in evidence):
        return MultihopDropReason.UNFAITHFUL_QUOTE
    return None


async def _judge_fact_against_captions(ask: Ask, fact: FactRow, caption_text: str) -> str | Drop:
    """Return the judge's ruling as text, or the drop to apply to every candidate that uses `fact`."""
    reply = await ask(
        build_fill_in_blank_request(
            "rule", fact, not is_true_value_checked_first(fact), *_DROP_REASON_BY_RULING, scenes=caption_text
        )
    )
    if isinstance(reply, Failure):
        return Drop(fact["fact_id"], reply.reason, f"{fact['fact_id']}: {reply.detail}")
    if reason := get_ruling_drop_reason(fact, reply.answer):
        return Drop(
            fact["fact_id"], reason, f"{fact['fact_id']}: {describe_fact(fact)}; the judge ruled {reply.answer!r}"
        )
    return f"{fact['true_value']}, not {fact['false_value']}"


class PassageQuestionQuota:
    """Enforces one passage's limits on question count, fact reuse and superficial hops."""

    def __init__(self, questions: QuestionSettings, superficial_kinds: set[str]) -> None:
        self._settings, self._superficial_kinds = questions, superficial_kinds
        self._fact_uses: Counter[tuple[str, str]] = Counter()  # row count by (variant, fact_id)
        self._question_count = self._hop_count = self._superficial_hop_count = 0

    def try_admit_question(self, rows: Sequence[CandidateQuestionRow]) -> str | None:
        """Count the question of `rows` and return None, or return a description of the limit that it would exceed."""
        uses = [(row["variant"], hop["fact_id"]) for row in rows for hop in row["hops"] if hop["kind"] != ORDER_KIND]
        hop_count = self._hop_count + len(rows[0]["hops"])
        superficial_count = sum(
            bool({hop["kind"], hop["other_kind"]} & self._superficial_kinds) for hop in rows[0]["hops"]
        )
        if self._question_count == self._settings.per_video:
            return "the passage has its questions"
        if any(self._fact_uses[use] >= self._settings.max_fact_reuse for use in uses):
            return "one of its facts is used enough"
        if (self._superficial_hop_count + superficial_count) / hop_count > MAX_SUPERFICIAL_FRACTION:
            return "the passage has enough hops on colour and text"
        self._fact_uses.update(uses)
        self._question_count, self._hop_count, self._superficial_hop_count = (
            self._question_count + 1,
            hop_count,
            self._superficial_hop_count + superficial_count,
        )
        return None


def _find_reviewer_rejection(
    rows: list[CandidateQuestionRow], facts: Mapping[str, FactRow], review_decisions: ReviewDecisions
) -> Drop | None:
    """Return a drop if a reviewer rejected the question, or a fact or scene order on either of its routes."""
    target = build_question_review_target(get_pair_or_question_id(rows[0]), rows[0]["video_id"], rows[0]["question"])
    for fact_id in get_used_fact_ids(rows[0]):
        if review_decisions.is_marked_wrong(
            fact_id, build_fact_review_target(facts[fact_id]).about if fact_id in facts else None
        ):
            return Drop("", MultihopDropReason.REJECTED_BY_REVIEWER, f"it uses {fact_id}, which was marked wrong")
    if review_decisions.is_marked_wrong(target.id, target.about, *(row["question_id"] for row in rows)):
        return Drop("", MultihopDropReason.REJECTED_BY_REVIEWER, "it was marked wrong")
    return None


def _decide_question_verdicts(
    rows: list[CandidateQuestionRow],
    rulings: Mapping[str, str | Drop],
    captions: Mapping[float, str],
    rejection: Drop | None,
    quota: PassageQuestionQuota,
) -> Sequence[RowVerdict]:
    """Return the verdict for each row of one question, and count the question against `quota` if it is kept."""
    if rejection:
        return build_drops_for_question_rows(rows, rejection)
    for row in rows:
        if reason := find_candidate_inconsistency(row, captions):
            return build_drops_for_question_rows(rows, Drop("", reason))
    for fact_id in get_used_fact_ids(rows[0]):
        if isinstance(ruling := rulings.get(fact_id), Drop):
            return build_drops_for_question_rows(rows, ruling)
    if detail := quota.try_admit_question(rows):
        return build_drops_for_question_rows(rows, Drop("", MultihopDropReason.SURPLUS, detail))
    return [[str(rulings.get(hop["fact_id"], _ORDER_RULING)) for hop in row["hops"]] for row in rows]


def judge_candidate_questions(
    candidates: pl.LazyFrame,
    pixel_checks: pl.DataFrame,
    passages: pl.DataFrame,
    captions_1080p: pl.DataFrame,
    judge: Role,
    questions: QuestionSettings,
    kinds: list[Kind],
    context_characters: int,
    decisions: Path,
) -> Iterator[Outcome]:
    """Keep the candidates whose facts the judge all confirms from the captions, up to each passage's quota.

    A question that a reviewer rejected does not count against the quota.
    """
    review_decisions = ReviewDecisions(decisions, DATASET)
    captions, facts = (
        group_captions_by_passage(passages, captions_1080p),
        partition_by_column(pixel_checks, "passage_id"),
    )
    superficial_kinds = {kind.name for kind in kinds if kind.is_superficial}
    by_passage = LazyTablePartitionReader(candidates, "passage_id")

    async def judge_passage_questions(ask: Ask, passage_id: str) -> list[RowVerdict]:
        rows = CANDIDATES.rows(by_passage[passage_id])
        segments = CAPTIONS.rows(captions[passage_id])
        page_text_by_start: dict[float, str] = {}
        for page in paginate_captions(segments, context_characters):
            page_text_by_start |= dict.fromkeys((segment["start"] for segment in page), format_caption_page(page))
        used_fact_ids = {fact_id for row in rows for fact_id in get_used_fact_ids(row)}
        used_facts = [fact for fact in FACTS.rows(facts[passage_id]) if fact["fact_id"] in used_fact_ids]
        replies = await asyncio.gather(
            *(
                _judge_fact_against_captions(ask, fact, page_text_by_start[fact["evidence"][0]["start"]])
                for fact in used_facts
            )
        )
        rulings = {fact["fact_id"]: reply for fact, reply in zip(used_facts, replies, strict=True)}
        caption_by_start, quota = (
            {segment["start"]: segment["caption"] for segment in segments},
            PassageQuestionQuota(questions, superficial_kinds),
        )
        facts_by_id = {fact["fact_id"]: fact for fact in used_facts}
        verdicts: list[RowVerdict] = []
        for question in group_rows_by_question(rows):
            verdicts += _decide_question_verdicts(
                question,
                rulings,
                caption_by_start,
                _find_reviewer_rejection(question, facts_by_id, review_decisions),
                quota,
            )
        return verdicts

    results = _join_judge_verdicts_with_candidates(judge.map(judge_passage_questions, by_passage.values), by_passage)
    return batch_kept_and_dropped_rows(JUDGE_VERDICTS, by_passage.height, results)


def _join_judge_verdicts_with_candidates(
    verdicts: list[list[RowVerdict]], by_passage: LazyTablePartitionReader
) -> Iterator[JudgeVerdictRow | Drop]:
    """Yield each drop, and each accepted row with its rulings.

    The rows are read again, because holding them in memory during judging would take gigabytes in a large build.
    """
    for passage_id, passage_verdicts in zip(by_passage.values, verdicts, strict=True):
        for index, verdict in enumerate(passage_verdicts):
            if isinstance(verdict, Drop):
                yield verdict
            else:
                yield JudgeVerdictRow(**CANDIDATES.get_row(by_passage[passage_id], index), rulings=verdict)

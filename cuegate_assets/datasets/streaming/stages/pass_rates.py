"""The `pass_rates` stage: how often the student and the teacher answer a row correctly, by `compute_score`."""

import asyncio
from pathlib import Path

import polars as pl

from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.streaming.drop_reasons import ExclusionReason
from cuegate_assets.datasets.streaming.questions.prompt_suffixes import DIRECT_ANSWER_INSTRUCTIONS
from cuegate_assets.datasets.streaming.schemas import (
    PASS_RATES,
    VERIFIABLE_QA,
    QuestionPoolRow,
    StudentTeacherPassRateRow,
)
from cuegate_assets.datasets.streaming.stages.windows import build_window_clip
from cuegate_assets.models.request import Failure, Request, Rollout
from cuegate_assets.models.role import Ask, Role
from cuegate_assets.reward import compute_score
from cuegate_assets.tables.outcome import Drop, Outcome


def measure_pass_rates(
    verifiable_qa: pl.DataFrame,
    student: Role,
    teacher: Role,
    video_root: Path,
    policy: FramePolicy,
    samples: int,
) -> Outcome:
    """Score `samples` replies from each of `student` and `teacher` for every row with `select: pass_rate`."""
    rows = VERIFIABLE_QA.rows(verifiable_qa.filter(select="pass_rate"))
    drops = {
        row["record_id"]: Drop(row["record_id"], ExclusionReason.MISSING_VIDEO, row["video"])
        for row in rows
        if not row["content"]
    }

    async def count_correct_replies(ask: Ask, row: QuestionPoolRow) -> int:
        fields = {"question": row["question"] + DIRECT_ANSWER_INSTRUCTIONS[row["response_format"]]}
        correct_count = 0
        requests = (Request("answer", Rollout, fields, max_tokens=512, sample=index) for index in range(samples))
        for reply in await asyncio.gather(*map(ask, requests)):
            if isinstance(reply, Failure):
                drops[row["record_id"]] = Drop(row["record_id"], reply.reason, reply.detail)
            else:
                correct_count += int(compute_score(solution_str=reply.text, ground_truth=row["ground_truth"]))
        return correct_count

    def count_correct_replies_per_row(role: Role) -> dict[str, int]:
        pending = [row for row in rows if row["record_id"] not in drops]
        correct_counts = role.map(
            count_correct_replies, pending, lambda row: build_window_clip(video_root, row, policy)
        )
        return {row["record_id"]: correct_count for row, correct_count in zip(pending, correct_counts, strict=True)}

    student_scores, teacher_scores = count_correct_replies_per_row(student), count_correct_replies_per_row(teacher)

    def build_pass_rate_row_or_drop(row: QuestionPoolRow) -> StudentTeacherPassRateRow | Drop:
        record_id = row["record_id"]
        return drops.get(record_id) or StudentTeacherPassRateRow(
            record_id=record_id,
            sample_id=row["sample_id"],
            samples=samples,
            student=student_scores[record_id],
            teacher=teacher_scores[record_id],
        )

    return Outcome.of(PASS_RATES, len(rows), map(build_pass_rate_row_or_drop, rows))

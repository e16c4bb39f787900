"""The `solver_trials` stage: drops the questions that the solver already answers, and stops rollouts early."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from cuegate_assets.common.hashing import is_in_hash_based_sample
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.questions.question_groups import (
    build_drops_for_question_rows,
    get_pair_or_question_id,
    group_rows_by_question,
)
from cuegate_assets.datasets.multihop.schemas import JUDGE_VERDICTS, SOLVER_TRIALS, JudgeVerdictRow, SolverTrialRow
from cuegate_assets.datasets.multihop.settings import TooEasySettings
from cuegate_assets.models.request import Failure, Request, Rollout
from cuegate_assets.models.role import Ask, Role
from cuegate_assets.reward import compute_score
from cuegate_assets.tables.outcome import Drop, Outcome, batch_kept_and_dropped_rows
from cuegate_assets.tables.schema import partition_by_column
from cuegate_assets.video.clips import SourceVideoSpans, build_training_clip


def is_too_easy(solved: int, rollouts: int, rule: TooEasySettings) -> bool | None:
    """Return whether the question is too easy, or None if the remaining rollouts could still change the result."""
    drop_at = rule.drop_at or rule.rollouts
    if solved >= drop_at:
        return True
    return False if solved + rule.rollouts - rollouts < drop_at else None


class SolverRolloutCounts(NamedTuple):
    rollouts: int
    solved: int
    full_run: bool


async def run_solver_rollouts_until_decided(
    ask: Ask, row: JudgeVerdictRow, rule: TooEasySettings
) -> SolverRolloutCounts | Failure:
    """Run rollouts of `row` until `is_too_easy` is decided. A `rule.full_run_share` sample of questions runs all."""
    full_run = is_in_hash_based_sample(rule.full_run_share, "full run", get_pair_or_question_id(row))
    solved = rollouts = 0
    while rollouts < rule.rollouts and (full_run or is_too_easy(solved, rollouts, rule) is None):
        reply = await ask(Request("solve", Rollout, {"question": row["question"]}, max_tokens=4096, sample=rollouts))
        if isinstance(reply, Failure):
            return reply
        solved += int(compute_score(solution_str=reply.text, ground_truth=str(row["answer"])))
        rollouts += 1
    return SolverRolloutCounts(rollouts, solved, full_run)


def drop_question_if_too_easy(
    rows: list[JudgeVerdictRow], rollout_counts: list[SolverRolloutCounts | Failure], rule: TooEasySettings
) -> Sequence[SolverTrialRow | Drop]:
    """Return the trial rows of one question, or their drops. A pair is too easy only if both of its rows are."""
    trial_rows = []
    for row, counts in zip(rows, rollout_counts, strict=True):
        if isinstance(counts, Failure):
            return build_drops_for_question_rows(rows, Drop("", counts.reason, counts.detail))
        trial_rows.append(
            SolverTrialRow(**row, rollouts=counts.rollouts, solved=counts.solved, full_run=counts.full_run)
        )
    if all(is_too_easy(row["solved"], row["rollouts"], rule) for row in trial_rows):
        scores = " and ".join(f"{row['solved']} of {row['rollouts']}" for row in trial_rows)
        return build_drops_for_question_rows(rows, Drop("", MultihopDropReason.TOO_EASY, f"solved {scores}"))
    return trial_rows


def drop_easy_questions(
    judge_verdicts: pl.DataFrame,
    videos: pl.DataFrame,
    solver: Role,
    video_root: Path,
    policy: FramePolicy,
    too_easy: TooEasySettings,
) -> Iterator[Outcome]:
    """Run the solver on each row's clip, and drop the questions that it solves at least `rule.drop_at` times."""
    if not too_easy.rollouts:
        yield Outcome(judge_verdicts.height, judge_verdicts.with_columns(rollouts=0, solved=0, full_run=False))
        return
    content_hashes = dict(videos.select("video", "content").iter_rows())
    by_clip = judge_verdicts.with_row_index().group_by("clip", maintain_order=True).agg("index").rows()
    rollout_counts: dict[str, SolverRolloutCounts | Failure] = {}

    async def run_rollouts_for_clip_questions(ask: Ask, group: tuple[SourceVideoSpans, list[int]]) -> None:
        rows = [JUDGE_VERDICTS.get_row(judge_verdicts, index) for index in group[1]]
        results = await asyncio.gather(*(run_solver_rollouts_until_decided(ask, row, too_easy) for row in rows))
        rollout_counts.update(zip((row["question_id"] for row in rows), results, strict=True))

    def iter_solver_trial_rows_and_drops() -> Iterator[SolverTrialRow | Drop]:
        for frame in partition_by_column(judge_verdicts, "passage_id").values():
            for rows in group_rows_by_question(JUDGE_VERDICTS.iter_rows(frame)):
                yield from drop_question_if_too_easy(
                    rows, [rollout_counts[row["question_id"]] for row in rows], too_easy
                )

    solver.map(
        run_rollouts_for_clip_questions,
        by_clip,
        lambda group: build_training_clip(video_root, content_hashes[group[0]["source"]], group[0], policy),
    )
    full_runs = Counter(
        counts.solved
        for counts in rollout_counts.values()
        if isinstance(counts, SolverRolloutCounts) and counts.full_run
    )
    difficulty = [full_runs[solved] for solved in range(too_easy.rollouts + 1)]  # includes dropped rows
    for batch in batch_kept_and_dropped_rows(SOLVER_TRIALS, judge_verdicts.height, iter_solver_trial_rows_and_drops()):
        yield replace(batch, notes={"difficulty": difficulty})

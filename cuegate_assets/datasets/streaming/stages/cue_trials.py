"""The stages that measure the effect of cues: a model answers sampled questions with and without their cue."""

import asyncio
from pathlib import Path

import polars as pl

from cuegate_assets.common.timestamps import rebase_timestamps_in_text
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.streaming.cues.leak_detection import get_answer_and_candidates
from cuegate_assets.datasets.streaming.questions.prompt_suffixes import CUE_PREFIX, CUE_SUFFIX
from cuegate_assets.datasets.streaming.schemas import (
    BASE_POOL,
    CUE_TRIALS,
    TEACHER_TRIALS,
    QuestionPoolRow,
    WithAndWithoutCueTrialRow,
)
from cuegate_assets.datasets.streaming.stages.windows import build_window_clip
from cuegate_assets.models.request import Choice, Failure, Request
from cuegate_assets.models.role import Ask, Role
from cuegate_assets.pipeline.pilot import sample_row_ids_by_video_rank
from cuegate_assets.tables.outcome import Drop, Outcome


def _sample_cued_rows(
    base_pool: pl.DataFrame, cues: pl.DataFrame, sample_size: int
) -> list[tuple[QuestionPoolRow, str]]:
    """Return up to `sample_size` pairs of a pool row and its cue text."""
    cue_texts = dict(cues.drop_nulls("cue_text").select("sample_id", "cue_text").iter_rows())
    rows_with_cue = base_pool.filter(pl.col("sample_id").is_in(list(cue_texts)))
    sample_ids = sample_row_ids_by_video_rank(rows_with_cue.select("sample_id", "draw").iter_rows(), sample_size)
    rows = BASE_POOL.rows(rows_with_cue.filter(pl.col("sample_id").is_in(sample_ids)))
    return [(row, cue_texts[row["sample_id"]]) for row in rows]


async def _ask_with_and_without_cue(
    ask: Ask, row: QuestionPoolRow, task: str, *field_sets: dict[str, str]
) -> WithAndWithoutCueTrialRow | Drop:
    """Send `task` for both `field_sets`, first without the cue and then with it, and score the two replies."""
    answer, candidates = get_answer_and_candidates(row)
    is_correct = []
    for reply in await asyncio.gather(*(ask(Request(task, Choice, fields, candidates)) for fields in field_sets)):
        if isinstance(reply, Failure):
            return Drop(row["sample_id"], reply.reason, reply.detail)
        is_correct.append(reply.answer == answer)
    return WithAndWithoutCueTrialRow(sample_id=row["sample_id"], right_without=is_correct[0], right_with=is_correct[1])


def run_blind_cue_trials(base_pool: pl.DataFrame, cues: pl.DataFrame, blind_solver: Role, sample_size: int) -> Outcome:
    """Run `sample` trials on `blind_solver` without video, to measure how much the cues leak."""

    async def run_trial(ask: Ask, cued_row: tuple[QuestionPoolRow, str]) -> WithAndWithoutCueTrialRow | Drop:
        row, cue = cued_row
        return await _ask_with_and_without_cue(
            ask, row, "guess_answer", *({"question": row["question"], "hint": hint} for hint in ("none", cue))
        )

    cued_rows = _sample_cued_rows(base_pool, cues, sample_size)
    return Outcome.of(CUE_TRIALS, len(cued_rows), blind_solver.map(run_trial, cued_rows))


def run_teacher_cue_trials(
    base_pool: pl.DataFrame,
    cues: pl.DataFrame,
    teacher: Role,
    video_root: Path,
    policy: FramePolicy,
    sample_size: int,
) -> Outcome:
    """Run `sample` trials on `teacher` with the window as in training, to measure its gain from the cues."""

    async def run_trial(ask: Ask, cued_row: tuple[QuestionPoolRow, str]) -> WithAndWithoutCueTrialRow | Drop:
        row, cue = cued_row
        prompts = (
            row["question"],
            row["question"] + CUE_PREFIX + rebase_timestamps_in_text(cue, row["video_start"]) + CUE_SUFFIX,
        )
        return await _ask_with_and_without_cue(ask, row, "choose", *({"question": prompt} for prompt in prompts))

    cued_rows = _sample_cued_rows(base_pool, cues, sample_size)
    trials = teacher.map(run_trial, cued_rows, lambda cued_row: build_window_clip(video_root, cued_row[0], policy))
    return Outcome.of(TEACHER_TRIALS, len(cued_rows), trials)

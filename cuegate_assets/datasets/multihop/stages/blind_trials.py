"""The `blind_trials` stage: measures a language model's accuracy without video or captions. It filters no keeper."""

import asyncio

import polars as pl

from cuegate_assets.datasets.multihop.schemas import (
    BLIND_TRIALS,
    KEEPERS,
    SOURCE,
    MultihopTrainingRow,
    TextOnlyGuessTrialRow,
)
from cuegate_assets.models.request import Choice, Failure, Request
from cuegate_assets.models.role import Ask, Role
from cuegate_assets.pipeline.pilot import sample_row_ids_by_video_rank
from cuegate_assets.tables.outcome import Drop, Outcome


def build_blind_hop_guess_request(condition: str) -> Request[Choice]:
    return Request("guess_hop", Choice, {"claim": condition}, ("true", "false"))


async def _guess_question_hops_without_video(ask: Ask, keeper: MultihopTrainingRow) -> TextOnlyGuessTrialRow | Drop:
    hops, hops_correct = keeper["hops"], []
    replies = await asyncio.gather(*(ask(build_blind_hop_guess_request(hop["condition"])) for hop in hops))
    for hop, reply in zip(hops, replies, strict=True):
        if isinstance(reply, Failure):
            return Drop(keeper["question_id"], reply.reason, reply.detail)
        hops_correct.append((reply.answer == "true") == hop["holds"])
    return TextOnlyGuessTrialRow(
        question_id=keeper["question_id"],
        video_id=keeper["video_id"],
        fact_ids=[hop["fact_id"] for hop in hops],
        hops_right=hops_correct,
    )


def run_blind_trials(keepers: pl.DataFrame, videos: pl.DataFrame, blind_solver: Role, sample_size: int) -> Outcome:
    """Ask the blind solver to guess each hop of `sample` source rows, where a prior on story order can help it."""
    source_rows = keepers.filter(variant=SOURCE)
    sampled_ids = sample_row_ids_by_video_rank(
        source_rows.join(videos, "video_id").select("question_id", "draw").iter_rows(), sample_size
    )
    sampled_rows = source_rows.filter(pl.col("question_id").is_in(sampled_ids))
    return Outcome.of(
        BLIND_TRIALS,
        sampled_rows.height,
        blind_solver.map(_guess_question_hops_without_video, KEEPERS.rows(sampled_rows)),
    )

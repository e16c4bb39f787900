"""The `candidates` stage: composes questions from each passage's confirmed scenes and facts, without a model."""

from collections.abc import Iterator

import polars as pl

from cuegate_assets.common.hashing import create_rng
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.footage.passage_timeline import PassageFrameTimes
from cuegate_assets.datasets.multihop.kinds import Kind
from cuegate_assets.datasets.multihop.questions.composition import compose_source_and_edit_rows
from cuegate_assets.datasets.multihop.questions.question_sampling import QuestionSpecSampler
from cuegate_assets.datasets.multihop.questions.scene_reordering import ScenePrecedenceResolver
from cuegate_assets.datasets.multihop.schemas import (
    CANDIDATES,
    FACTS,
    PASSAGES,
    SCENE_CHECKS,
    CandidateQuestionRow,
    PassageRow,
)
from cuegate_assets.datasets.multihop.settings import QuestionSettings
from cuegate_assets.tables.outcome import Drop, Outcome, batch_kept_and_dropped_rows
from cuegate_assets.tables.schema import partition_by_column

OVERSAMPLING_FACTOR = 4  # candidates per requested question, because one rejected fact drops all that use it


def compose_candidate_questions(
    pixel_checks: pl.DataFrame,
    scene_checks: pl.DataFrame,
    passages: pl.DataFrame,
    videos: pl.DataFrame,
    questions: QuestionSettings,
    policy: FramePolicy,
    kinds: list[Kind],
) -> Iterator[Outcome]:
    """Compose the candidate questions of each passage. A passage that yields none is recorded as a drop."""
    video_paths = dict(videos.select("video_id", "video").iter_rows())
    superficial_kinds = {kind.name for kind in kinds if kind.is_superficial}
    facts_by_passage, scenes_by_passage = (
        partition_by_column(pixel_checks, "passage_id"),
        partition_by_column(scene_checks, "passage_id"),
    )

    def compose_passage_questions(passage: PassageRow) -> Iterator[CandidateQuestionRow | Drop]:
        passage_id = passage["passage_id"]
        facts = FACTS.rows(facts_by_passage[passage_id]) if passage_id in facts_by_passage else []
        scenes = SCENE_CHECKS.rows(scenes_by_passage[passage_id]) if passage_id in scenes_by_passage else []
        order_index = ScenePrecedenceResolver(PassageFrameTimes(passage, policy), scenes)
        specs = list(
            QuestionSpecSampler(
                create_rng("plans", passage_id), facts, order_index, superficial_kinds, questions
            ).sample_specs(OVERSAMPLING_FACTOR * questions.per_video)
        )
        for index, spec in enumerate(specs):
            yield from compose_source_and_edit_rows(
                f"{passage_id}/q{index}", spec, passage, video_paths[passage["video_id"]]
            )
        if not specs:
            detail = f"{len(facts)} confirmed facts and {len(order_index.orders)} sure orders of {len(scenes)} scenes"
            yield Drop(passage_id, MultihopDropReason.NO_CANDIDATES, f"its {detail} make no question")

    results = (result for passage in PASSAGES.iter_rows(passages) for result in compose_passage_questions(passage))
    return batch_kept_and_dropped_rows(CANDIDATES, None, results)

"""Every allowed combination of `hops`, `order_hops` and `routed`, through composition and the judge."""

import asyncio
import itertools
from types import SimpleNamespace

import polars as pl

from cuegate_assets.datasets.multihop.settings import QuestionSettings
from cuegate_assets.datasets.multihop.stages.candidates import compose_candidate_questions
from cuegate_assets.datasets.multihop.stages.judge import judge_candidate_questions
from cuegate_assets.models.request import Choice


async def pick_first_choice(request):
    return Choice(answer=request.choices[0])


JUDGE = SimpleNamespace(map=lambda work, items: [asyncio.run(work(pick_first_choice, item)) for item in items])


def test_every_combination_handles_a_passage_without_confirmed_facts(built, tmp_path):
    multihop = built.settings.multihop
    scenes, passages, videos, captions = map(built.read_table, ("scene_checks", "passages", "videos", "captions_1080p"))
    passage_id, factless_passage_id = passages["passage_id"]
    facts = built.read_table("pixel_checks").filter(passage_id=passage_id)
    assert factless_passage_id in scenes["passage_id"]
    for hops, order_hops, routed in itertools.product(range(2, 9), range(3), (True, False)):
        questions = QuestionSettings(hops=hops, order_hops=order_hops, routed=routed, per_video=1)
        composed = compose_candidate_questions(
            facts, scenes, passages, videos, questions, multihop.policy, multihop.kinds
        )
        candidates = pl.concat(batch.kept for batch in composed)
        judged = judge_candidate_questions(
            candidates.lazy(), facts, passages, captions, JUDGE, questions, multihop.kinds, 24_000, tmp_path / "none"
        )
        assert set(candidates["passage_id"]) == {passage_id}, questions
        assert set(candidates["hops"].list.len()) == {hops}, questions
        assert sum(batch.rows_in for batch in judged) == candidates.height, questions

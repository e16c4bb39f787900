"""The `facts` stage: proposes facts from each scene's captions, and validates them before truth values are sampled."""

import asyncio
import itertools
from dataclasses import dataclass

import polars as pl

from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.facts.fact_proposals import (
    MAX_FACTS_PER_SCENE,
    SceneContext,
    add_false_values_from_other_scenes,
    build_fact_proposal_request,
    convert_proposal_to_fact_rows,
)
from cuegate_assets.datasets.multihop.facts.fact_twins import (
    build_fill_in_blank_request,
    describe_fact,
    is_true_value_checked_first,
)
from cuegate_assets.datasets.multihop.facts.language_priors import (
    drop_guessable_facts,
    estimate_priors,
    select_least_guessable_false_values,
)
from cuegate_assets.datasets.multihop.footage.caption_formatting import filter_captions_by_span, paginate_captions
from cuegate_assets.datasets.multihop.footage.passage_timeline import (
    CUT_LAG_S,
    expand_span,
    is_overlapping,
)
from cuegate_assets.datasets.multihop.kinds import Kind
from cuegate_assets.datasets.multihop.schemas import (
    CAPTIONS,
    FACTS,
    PASSAGES,
    SCENES,
    CaptionRow,
    FactRow,
    PassageRow,
    SceneRow,
)
from cuegate_assets.datasets.multihop.stages.passages import group_captions_by_passage
from cuegate_assets.models.request import Failure
from cuegate_assets.models.role import Ask, Role
from cuegate_assets.tables.outcome import Drop, Outcome
from cuegate_assets.tables.schema import partition_by_column
from cuegate_assets.video.clips import TimeSpan, get_bounds


def allocate_fact_counts_to_scenes(segment_counts: list[int], per_segment: int, per_passage: int) -> list[int]:
    """Return the number of facts to request for each scene: an even part of `per_passage`, and at least one.

    The number is capped at `per_segment` times the scene's entry in `segment_counts`, and at `MAX_FACTS_PER_SCENE`.
    """
    quotas = (len(range(index, per_passage, len(segment_counts))) for index in range(len(segment_counts)))
    return [
        min(per_segment * segment_count, max(1, quota), MAX_FACTS_PER_SCENE)
        for segment_count, quota in zip(segment_counts, quotas, strict=True)
    ]


def describe_insufficient_scenes(
    passage: PassageRow, scenes: list[SceneRow], min_scene_count: int, needs_order: bool
) -> str | None:
    """Return the drop detail if `scenes` cannot support a question, whatever the facts, and otherwise None."""
    if len(scenes) < min_scene_count:
        return f"it has {len(scenes)} of the {min_scene_count} scenes that a question needs"
    extents = [get_bounds([expand_span(passage, span) for span in scene["namings"][0]["places"]]) for scene in scenes]
    if needs_order and min(end for _, end in extents) > max(start for start, _ in extents) + 2 * CUT_LAG_S:
        return "none of its scenes is surely over before another begins"
    return None


@dataclass
class _FactExtractor:
    """Extracts and checks the facts of one passage with the generator."""

    ask: Ask
    scenes: list[SceneRow]
    captions: list[CaptionRow]
    kinds: dict[str, Kind]
    context_characters: int
    balance: bool
    proposed_count: int = 0

    async def extract_facts(self, per_segment: int, per_passage: int) -> list[FactRow | Drop]:
        """Propose facts for every scene, select one twin for each, and return the checked facts and the drops."""
        contexts = [self._build_scene_context(scene) for scene in self.scenes]
        counts = allocate_fact_counts_to_scenes(
            [len(context.captions) for context in contexts], per_segment, per_passage
        )
        proposed = await asyncio.gather(*map(self._propose_facts, contexts, counts))
        passage_facts = [twins[0] for twins in itertools.chain(*proposed) if not isinstance(twins, Drop)]
        scene_proposals = zip(contexts, proposed, strict=True)
        scored_twins = await asyncio.gather(
            *(
                self._cross_check_fact_and_estimate_priors(twins, context, passage_facts)
                for context, scene_twins in scene_proposals
                for twins in scene_twins
            )
        )
        best = iter(
            select_least_guessable_false_values([twins for twins in scored_twins if not isinstance(twins, Drop)])
        )
        results = await asyncio.gather(
            *(
                self._check_fact_against_source_captions(result if isinstance(result, Drop) else next(best))
                for result in scored_twins
            )
        )
        return drop_guessable_facts(results) if self.balance else results

    def _get_span_captions(self, span: TimeSpan) -> list[CaptionRow]:
        """Return the leading captions of `span` that fit in `context_characters`."""
        return next(paginate_captions(filter_captions_by_span(self.captions, span), self.context_characters))

    def _build_scene_context(self, scene: SceneRow) -> SceneContext:
        others = " ".join(caption["caption"] for caption in self.captions if not is_overlapping(caption, scene))
        return SceneContext(scene, self._get_span_captions(scene), others)

    async def _propose_facts(self, context: SceneContext, fact_count: int) -> list[list[FactRow] | Drop]:
        scene_id, names = context.scene["scene_id"], "; ".join(scene["namings"][0]["name"] for scene in self.scenes)
        proposal = await self.ask(build_fact_proposal_request(context, names, self.kinds, fact_count))
        self.proposed_count += 1 if isinstance(proposal, Failure) else max(1, len(proposal.facts))
        if isinstance(proposal, Failure):
            return [Drop(scene_id, proposal.reason, proposal.detail)]
        return convert_proposal_to_fact_rows(proposal, context, self.kinds) or [
            Drop(scene_id, MultihopDropReason.NO_FACTS)
        ]

    async def _cross_check_fact_and_estimate_priors(
        self, twins: list[FactRow] | Drop, context: SceneContext, passage_facts: list[FactRow]
    ) -> list[FactRow] | Drop:
        """Return the candidate twins, with priors if `balance`, or a drop if another span of the scene disagrees."""
        if isinstance(twins, Drop):
            return twins
        scene, fact = context.scene, twins[0]
        for span in (span for span in scene["namings"][0]["places"] if not is_overlapping(span, scene)):
            if drop := await self._check_fact_against_span_captions(fact, span, is_source_span=False):
                return drop
        if not self.balance:
            return twins
        scored_twins = await estimate_priors(
            self.ask, add_false_values_from_other_scenes(twins, passage_facts, context, self.kinds[fact["family"]])
        )
        return (
            Drop(fact["fact_id"], scored_twins.reason, scored_twins.detail)
            if isinstance(scored_twins, Failure)
            else scored_twins
        )

    async def _check_fact_against_source_captions(self, fact: FactRow | Drop) -> FactRow | Drop:
        """Return `fact` if the captions of its scene's own span support it, and otherwise a drop."""
        if isinstance(fact, Drop):
            return fact
        scene = next(scene for scene in self.scenes if scene["scene_id"] == fact["scene_id"])
        span = next(span for span in scene["namings"][0]["places"] if is_overlapping(span, scene))
        return await self._check_fact_against_span_captions(fact, span, is_source_span=True) or fact

    async def _check_fact_against_span_captions(
        self, fact: FactRow, span: TimeSpan, *, is_source_span: bool
    ) -> Drop | None:
        """Return a drop, unless the captions of `span` give the true value.

        If `is_source_span` is false, captions that give neither value are also accepted.
        """
        caption = " ".join(segment["caption"] for segment in self._get_span_captions(span))
        request = build_fill_in_blank_request(
            "check", fact, is_true_value_checked_first(fact), "both", "other", "neither", caption=caption
        )
        if isinstance(reply := await self.ask(request), Failure):
            return Drop(fact["fact_id"], reply.reason, reply.detail)
        if reply.answer == fact["true_value"] or (reply.answer == "neither" and not is_source_span):
            return None
        reason = MultihopDropReason.UNSUPPORTED if is_source_span else MultihopDropReason.AMBIGUOUS_SCENE
        detail = f"the caption at {span['start']:.0f} s gives {reply.answer!r}"
        return Drop(fact["fact_id"], reason, f"{describe_fact(fact)}; {detail}")


def extract_facts_from_captions(
    passages: pl.DataFrame,
    scenes: pl.DataFrame,
    captions_1080p: pl.DataFrame,
    generator: Role,
    kinds: list[Kind],
    per_segment: int,
    per_passage: int,
    min_scene_count: int,
    needs_order: bool,
    context_characters: int,
    balance: bool,
) -> list[Outcome]:
    """Ask the generator to propose facts for each scene, and keep those that pass its checks.

    `rows_in` counts the proposed facts. A scene or a passage without a proposal counts as one row.
    """
    captions, kinds_by_name = group_captions_by_passage(passages, captions_1080p), {kind.name: kind for kind in kinds}
    passages_by_id = {passage["passage_id"]: passage for passage in PASSAGES.iter_rows(passages)}

    async def extract_passage_facts(ask: Ask, frame: pl.DataFrame) -> Outcome:
        passage_id = frame["passage_id"][0]
        if detail := describe_insufficient_scenes(
            passages_by_id[passage_id], SCENES.rows(frame), min_scene_count, needs_order
        ):
            return Outcome.of(FACTS, 1, [Drop(passage_id, MultihopDropReason.TOO_FEW_SCENES, detail)])
        segments = CAPTIONS.rows(captions[passage_id])
        extractor = _FactExtractor(ask, SCENES.rows(frame), segments, kinds_by_name, context_characters, balance)
        results = await extractor.extract_facts(per_segment, per_passage)
        return Outcome.of(FACTS, extractor.proposed_count, results)

    return generator.map(extract_passage_facts, list(partition_by_column(scenes, "passage_id").values()))

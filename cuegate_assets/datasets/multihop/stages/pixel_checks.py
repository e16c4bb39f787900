"""The `pixel_checks` stage: verifies each fact in the training frames of every span that its scene's name matches."""

import asyncio
import math
import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.facts.fact_twins import (
    build_fill_in_blank_request,
    describe_fact,
    find_wording_drop_reason,
)
from cuegate_assets.datasets.multihop.facts.language_priors import compute_log_odds, drop_guessable_facts
from cuegate_assets.datasets.multihop.footage.passage_timeline import PassageFrameTimes, is_overlapping
from cuegate_assets.datasets.multihop.kinds import Kind
from cuegate_assets.datasets.multihop.schemas import (
    FACTS,
    PASSAGES,
    PIXEL_CHECKS,
    SCENE_CHECKS,
    VIDEOS,
    CheckedFactRow,
    FactRow,
)
from cuegate_assets.models.request import ChoiceWithProbabilities, Failure, Request
from cuegate_assets.models.role import Ask, Role
from cuegate_assets.tables.outcome import Drop, Outcome
from cuegate_assets.tables.schema import partition_by_column
from cuegate_assets.video.frames import Clip

_MIN_ODDS = 2  # true against false value; a reply without logprobs always exceeds this


async def _verify_fact_in_both_option_orders(ask: Ask, fact: FactRow) -> Drop | None:
    """Return a drop, unless the verifier chooses the true value in both orders with odds of at least `_MIN_ODDS`.

    For an object that is absent, a verifier still chooses a value, but with odds close to 1.
    """
    log_odds_values = []
    for true_first in (False, True):  # false first: a model with position bias fails early, saving a request
        request = build_fill_in_blank_request("verify", fact, true_first, "unclear")
        reply = await ask(
            Request("verify", ChoiceWithProbabilities, request.fields, request.choices, objections=request.objections)
        )
        if isinstance(reply, Failure):
            return Drop(fact["fact_id"], reply.reason, reply.detail)
        if reply.answer != fact["true_value"]:
            return Drop(
                fact["fact_id"],
                MultihopDropReason.NOT_CONFIRMED,
                f"{describe_fact(fact)}; the verifier saw {reply.answer!r}",
            )
        log_odds_values.append(compute_log_odds(reply, fact["true_value"], fact["false_value"]))
    if (mean_log_odds := statistics.mean(log_odds_values)) < math.log(_MIN_ODDS):
        detail = f"the verifier gave it odds of only {math.exp(mean_log_odds):.1f} to 1"
        return Drop(fact["fact_id"], MultihopDropReason.NOT_CONFIRMED, f"{describe_fact(fact)}; {detail}")
    return None


def _check_fact_wording_and_frame_count(fact: FactRow, kind: Kind, scene_frame_count: int) -> Drop | None:
    """Return a drop if `fact` has invalid wording or too few frames. This needs no request."""
    if reason := find_wording_drop_reason(fact, kind):  # recheck, because the scene may now have its fallback name
        return Drop(fact["fact_id"], reason, describe_fact(fact))
    if scene_frame_count < kind.fewest_frames:
        return Drop(
            fact["fact_id"],
            MultihopDropReason.NOT_VISIBLE,
            f"{describe_fact(fact)}; the policy samples {scene_frame_count} frames here",
        )
    return None


def verify_facts_in_frames(
    facts: pl.DataFrame,
    scene_checks: pl.DataFrame,
    passages: pl.DataFrame,
    videos: pl.DataFrame,
    verifier: Role,
    video_root: Path,
    policy: FramePolicy,
    kinds: list[Kind],
    balance: bool,
) -> Iterator[Outcome]:
    """Keep the facts that the verifier confirms in the frames of `policy`, in every span of their scene."""
    videos_by_id, kinds_by_name = (
        {video["video_id"]: video for video in VIDEOS.iter_rows(videos)},
        {kind.name: kind for kind in kinds},
    )
    timelines = {passage["passage_id"]: PassageFrameTimes(passage, policy) for passage in PASSAGES.iter_rows(passages)}
    renamed_facts = facts.join(scene_checks.select("scene_id", "name"), "scene_id", "left", maintain_order="left")
    renamed_facts = renamed_facts.with_columns(scene=pl.coalesce("name", "scene")).drop("name")
    facts_by_scene = partition_by_column(renamed_facts, "scene_id")
    drops: dict[str, Drop] = {}  # by origin
    frames_seen: Counter[str] = Counter()  # by scene
    scene_clips: list[tuple[str, Clip]] = []
    for scene in (scene for scene in SCENE_CHECKS.iter_rows(scene_checks) if scene["scene_id"] in facts_by_scene):
        timeline, video, scene_frame_count = timelines[scene["passage_id"]], videos_by_id[scene["video_id"]], 0
        for span in scene["places"]:
            if clip := timeline.build_clip_for_span(video_root, video, span):
                scene_clips.append((scene["scene_id"], clip))
                frames_seen[scene["scene_id"]] += len(clip.times)
                scene_frame_count += len(clip.times) if is_overlapping(span, scene) else 0
        for fact in FACTS.iter_rows(facts_by_scene[scene["scene_id"]]):
            if drop := _check_fact_wording_and_frame_count(fact, kinds_by_name[fact["family"]], scene_frame_count):
                drops[fact["origin"]] = drop

    async def verify_clip_facts(ask: Ask, scene_clip: tuple[str, Clip]) -> dict[str, Drop]:
        pending_facts = [fact for fact in FACTS.iter_rows(facts_by_scene[scene_clip[0]]) if fact["origin"] not in drops]
        clip_drops = await asyncio.gather(*(_verify_fact_in_both_option_orders(ask, fact) for fact in pending_facts))
        return {fact["origin"]: drop for fact, drop in zip(pending_facts, clip_drops, strict=True) if drop}

    for clip_drops in verifier.map(verify_clip_facts, scene_clips, lambda scene_clip: scene_clip[1]):
        drops.update(clip_drops)

    def get_checked_fact_or_drop(fact: FactRow) -> CheckedFactRow | Drop:
        if fact["origin"] in drops:
            return drops[fact["origin"]]
        if fact["scene_id"] not in frames_seen:
            return Drop(fact["fact_id"], MultihopDropReason.SCENE_NOT_CONFIRMED, describe_fact(fact))
        return CheckedFactRow(**fact, frames_seen=frames_seen[fact["scene_id"]])

    def filter_pixel_checked_facts(frame: pl.DataFrame) -> Outcome:
        results = [get_checked_fact_or_drop(fact) for fact in FACTS.iter_rows(frame)]
        # The verifier confirms likely facts more often, which unbalances the priors again.
        return Outcome.of(PIXEL_CHECKS, frame.height, drop_guessable_facts(results) if balance else results)

    return map(filter_pixel_checked_facts, partition_by_column(renamed_facts, "passage_id").values())

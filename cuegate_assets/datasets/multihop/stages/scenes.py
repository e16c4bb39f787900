"""The `scenes` stage: groups a passage's segments into scenes, and gives each scene a distinguishing name."""

import asyncio
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl
from pydantic import Field

from cuegate_assets.common.hashing import create_rng
from cuegate_assets.common.text import extract_word_stems, sanitize_model_text
from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.facts.fact_twins import fix_indefinite_article, strip_quotes
from cuegate_assets.datasets.multihop.facts.text_rules import mentions_relative_time
from cuegate_assets.datasets.multihop.footage.caption_formatting import (
    format_caption_page,
    paginate_captions,
    split_sentences,
)
from cuegate_assets.datasets.multihop.footage.passage_timeline import is_overlapping, merge_spans
from cuegate_assets.datasets.multihop.schemas import CAPTIONS, SCENES, CaptionRow, SceneNameWithSpans, SceneRow
from cuegate_assets.datasets.multihop.stages.passages import group_captions_by_passage
from cuegate_assets.models.request import Failure, Reply, Request
from cuegate_assets.models.role import Ask, Role
from cuegate_assets.tables.outcome import Drop, Outcome
from cuegate_assets.video.clips import TimeSpan

_UNKNOWN_RANK = 0.5
_MAX_LIST_LENGTH = 64
_DETERMINER = re.compile(r"(?:an?|the|one|two|three|four|five|some|several|many|someone|something)\b", re.IGNORECASE)


class NamedSegment(Reply):
    segment: int
    name: str = Field(max_length=60)
    spare: str = Field(max_length=60)


class SegmentSceneNamesReply(Reply):
    segments: list[NamedSegment]


class SegmentsMatchingSceneNamesReply(Reply):
    first: list[int] = Field(max_length=_MAX_LIST_LENGTH)
    second: list[int] = Field(max_length=_MAX_LIST_LENGTH)


class SceneOrderGuessReply(Reply):
    order: list[int] = Field(max_length=_MAX_LIST_LENGTH)


class _SameNameSegmentGroup(NamedTuple):
    """Adjacent segments to which the generator gave the same name."""

    captions: list[CaptionRow]
    names: tuple[str, str]

    @property
    def span(self) -> TimeSpan:
        return TimeSpan(start=self.captions[0]["start"], end=self.captions[-1]["end"])

    @property
    def id(self) -> str:
        return self.captions[0]["segment_id"]


def normalize_scene_name(name: str) -> str:
    """Return `name` in the form that follows "the scene with". Prepend "the" if it has no determiner."""
    name = strip_quotes(sanitize_model_text(name))
    if not _DETERMINER.match(name):
        return f"the {name}" if name else ""
    return fix_indefinite_article(name[0].lower() + name[1:])


def _group_adjacent_segments_by_name(
    page: list[CaptionRow], reply: SegmentSceneNamesReply
) -> list[_SameNameSegmentGroup]:
    names = {
        item.segment: (normalize_scene_name(item.name), normalize_scene_name(item.spare)) for item in reply.segments
    }
    named = [(caption, names.get(number, ("", ""))) for number, caption in enumerate(page, 1)]
    groups = (list(group) for _, group in itertools.groupby(named, lambda item: extract_word_stems(item[1][0])))
    return [
        _SameNameSegmentGroup([caption for caption, _ in group], group[0][1])
        for group in groups
        if extract_word_stems(group[0][1][0])
    ]


def select_distinctly_named_segment_groups(
    runs: Sequence[_SameNameSegmentGroup], max_count: int
) -> list[_SameNameSegmentGroup]:
    """Return the longest run of each distinct pair of names, evenly subsampled to at most `max_count` runs."""
    longest: dict[tuple[frozenset[str], ...], _SameNameSegmentGroup] = {}
    for run in sorted(runs, key=lambda run: run.span["start"] - run.span["end"]):
        longest.setdefault(tuple(frozenset(extract_word_stems(name)) for name in run.names), run)
    distinct = sorted(longest.values(), key=lambda run: run.span["start"])
    return (
        distinct
        if len(distinct) <= max_count
        else [distinct[index * len(distinct) // max_count] for index in range(max_count)]
    )


class _SceneExtractor:
    """Extracts the scenes of one passage. Its requests share a prompt prefix, so they are sent together."""

    def __init__(self, ask: Ask, passage_id: str, captions: list[CaptionRow], context_characters: int) -> None:
        self._ask, self._passage_id = ask, passage_id
        self._pages = [(page, format_caption_page(page)) for page in paginate_captions(captions, context_characters)]
        self._segment_runs: list[_SameNameSegmentGroup] = []

    async def extract_scenes(self, max_scene_count: int) -> list[SceneRow | Drop]:
        """Name the segments, and return up to `max_scene_count` distinct scenes or drops."""
        for page, text in self._pages:
            fields = {"segments": text, "count": len(page)}
            reply = await self._ask(Request("name", SegmentSceneNamesReply, fields, max_tokens=100 + 50 * len(page)))
            if isinstance(reply, Failure):
                return [Drop(self._passage_id, reply.reason, reply.detail)]
            self._segment_runs += _group_adjacent_segments_by_name(page, reply)
        results = await asyncio.gather(
            *map(
                self._locate_scene_in_captions,
                select_distinctly_named_segment_groups(self._segment_runs, max_scene_count),
            )
        )
        # Scenes whose primary names match the same spans are duplicates.
        scenes = {
            str(result["namings"][0]["places"]): result for result in reversed(results) if not isinstance(result, Drop)
        }
        distinct = sorted(scenes.values(), key=lambda scene: scene["start"])
        drops = [result for result in results if isinstance(result, Drop)]
        return [*distinct, *drops] or [
            Drop(self._passage_id, MultihopDropReason.AMBIGUOUS_SCENE, "no segment got a name")
        ]

    async def _locate_scene_in_captions(self, run: _SameNameSegmentGroup) -> SceneRow | Drop:
        """Return `run` as a scene with the names that match it, the most specific first, or a drop."""
        matches_by_name: list[list[CaptionRow]] = [[], []]
        for page, text in self._pages:
            fields = {"segments": text, "first": run.names[0], "second": run.names[1]}
            reply = await self._ask(
                Request("locate", SegmentsMatchingSceneNamesReply, fields, max_tokens=64 + 8 * len(page))
            )
            if isinstance(reply, Failure):
                return Drop(run.id, reply.reason, reply.detail)
            for matches, numbers in zip(matches_by_name, (reply.first, reply.second), strict=True):
                matches += [caption for number, caption in enumerate(page, 1) if number in numbers]
        namings = [
            SceneNameWithSpans(name=name, places=self._merge_spans_matching_scene_name(run, name, matches))
            for name, matches in dict(zip(run.names, matches_by_name, strict=True)).items()
            if extract_word_stems(name)
            and any(is_overlapping(run.span, _get_caption_span(caption)) for caption in matches)
        ]
        if not namings:
            return Drop(
                run.id, MultihopDropReason.AMBIGUOUS_SCENE, f"neither {run.names[0]!r} nor {run.names[1]!r} fits it"
            )
        if not (order_independent := [naming for naming in namings if not mentions_relative_time(naming["name"])]):
            return Drop(run.id, MultihopDropReason.RELATIVE_TIME, namings[0]["name"])
        return SceneRow(
            scene_id=run.id,
            passage_id=self._passage_id,
            video_id=run.captions[0]["video_id"],
            **run.span,
            quote=split_sentences(run.captions[0]["caption"])[0],
            namings=sorted(order_independent, key=_compute_scene_name_sort_key),
            story_rank=_UNKNOWN_RANK,
        )

    def _merge_spans_matching_scene_name(
        self, run: _SameNameSegmentGroup, name: str, located: list[CaptionRow]
    ) -> list[TimeSpan]:
        """Return the merged spans of `run`, of the `located` captions, and of every run that was given `name`."""
        assigned_spans = (
            other.span
            for other in self._segment_runs
            if extract_word_stems(name) in map(extract_word_stems, other.names)
        )
        return merge_spans([run.span, *assigned_spans, *map(_get_caption_span, located)])


def _get_caption_span(caption: CaptionRow) -> TimeSpan:
    return TimeSpan(start=caption["start"], end=caption["end"])


def _compute_scene_name_sort_key(naming: SceneNameWithSpans) -> tuple[float, bool]:
    """Return a sort key: the seconds that the name matches, then whether it ends in a redundant "scene" or "shot"."""
    return sum(span["end"] - span["start"] for span in naming["places"]), naming["name"].endswith(("scene", "shot"))


async def _guess_scene_order_from_names(ask: Ask, scenes: list[SceneRow]) -> None:
    """Set each scene's `story_rank` to the mean of two order guesses from the names alone, listed in both orders."""
    shuffled = create_rng("story", scenes[0]["passage_id"]).sample(scenes, len(scenes))
    ranks: dict[str, list[float]] = {scene["scene_id"]: [] for scene in scenes}
    for listed_scenes in (shuffled, shuffled[::-1]):
        names = "\n".join(f"{number}. {scene['namings'][0]['name']}" for number, scene in enumerate(listed_scenes, 1))
        reply = await ask(Request("story", SceneOrderGuessReply, {"scenes": names}, max_tokens=256))
        numbers = () if isinstance(reply, Failure) else dict.fromkeys(reply.order)
        guessed = [listed_scenes[number - 1] for number in numbers if 1 <= number <= len(listed_scenes)]
        for index, scene in enumerate(guessed):
            ranks[scene["scene_id"]].append((index + 0.5) / len(guessed))
    for scene in scenes:
        if scene_ranks := ranks[scene["scene_id"]]:
            scene["story_rank"] = round(sum(scene_ranks) / len(scene_ranks), 3)


def extract_scenes_from_captions(
    passages: pl.DataFrame,
    captions_1080p: pl.DataFrame,
    generator: Role,
    max_scene_count: int,
    context_characters: int,
    guess_order: bool,
) -> list[Outcome]:
    """Ask the generator to name all scenes of each passage together, locate each name, and guess the scene order."""
    captions = group_captions_by_passage(passages, captions_1080p)

    async def extract_passage_scenes(ask: Ask, passage_id: str) -> Outcome:
        segments = CAPTIONS.rows(captions[passage_id])
        results = await _SceneExtractor(ask, passage_id, segments, context_characters).extract_scenes(max_scene_count)
        if guess_order and len(scenes := [result for result in results if not isinstance(result, Drop)]) > 1:
            await _guess_scene_order_from_names(ask, scenes)
        return Outcome.of(SCENES, None, results)

    return generator.map(extract_passage_scenes, list(captions))

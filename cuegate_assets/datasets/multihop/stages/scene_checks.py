"""The `scene_checks` stage: verifies each scene's name in the frames, with the other scenes' names as distractors."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from cuegate_assets.common.hashing import create_rng
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.facts.language_priors import format_quoted_list
from cuegate_assets.datasets.multihop.facts.multiple_choice import ask_multiple_choice
from cuegate_assets.datasets.multihop.footage.passage_timeline import (
    CUT_LAG_S,
    PassageFrameTimes,
    expand_span,
    is_overlapping,
    merge_spans,
)
from cuegate_assets.datasets.multihop.schemas import (
    PASSAGES,
    SCENE_CHECKS,
    SCENES,
    VIDEOS,
    CheckedSceneRow,
    PassageRow,
    SceneNameWithSpans,
    SceneRow,
)
from cuegate_assets.models.request import Failure
from cuegate_assets.models.role import Ask, Role
from cuegate_assets.tables.outcome import Drop, Outcome
from cuegate_assets.tables.schema import partition_by_column
from cuegate_assets.video.clips import TimeSpan
from cuegate_assets.video.frames import Clip

NONE_OF_THESE = "none of these"
_MIN_FRAMES_FOR_TWO_SCENES = 4


class _UncutPassageInterval(NamedTuple):
    """A span of a passage that contains no hard cut and no scene boundary."""

    span: TimeSpan
    clip: Clip
    scenes: list[SceneRow]  # all scenes of the passage
    distant_names: list[str]  # primary names of the scenes whose expanded spans do not overlap this interval


class _SceneNamesSeenInSpan(NamedTuple):
    span: TimeSpan
    names: set[str]  # every name that the verifier detected in `span`


def split_at_scene_boundaries(timeline: PassageFrameTimes, scenes: Sequence[SceneRow]) -> list[TimeSpan]:
    spans = (span for scene in scenes for span in scene["namings"][0]["places"])
    edges = {edge for span in spans for edge in (span["start"], span["end"])}
    edges |= {*timeline.passage["cuts"], timeline.passage["edges"][0], timeline.passage["edges"][-1]}
    return [TimeSpan(start=start, end=end) for start, end in itertools.pairwise(sorted(edges))]


def _get_primary_scene_name(scene: SceneRow) -> str:
    return scene["namings"][0]["name"]


def _find_scene_names_outside_span(passage: PassageRow, scenes: Sequence[SceneRow], span: TimeSpan) -> list[str]:
    inner_span = TimeSpan(start=span["start"], end=span["end"] - 2 * CUT_LAG_S)
    namings = (scene["namings"][0] for scene in scenes)
    return [
        scene_name["name"]
        for scene_name in namings
        if not any(is_overlapping(expand_span(passage, scene_span), inner_span) for scene_span in scene_name["places"])
    ]


async def _ask_verifier_to_choose_scene_name(
    ask: Ask, names: Iterable[str], seed: object, task: str = "recognise"
) -> str | Failure:
    """Return the name that the verifier chooses in both option orders, or `NONE_OF_THESE`."""
    shuffled = list(dict.fromkeys(names))
    create_rng("names", seed).shuffle(shuffled)
    objections = (NONE_OF_THESE,) if task == "recognise" else ()
    selected_name = NONE_OF_THESE
    for index, order in enumerate((shuffled, shuffled[::-1])):
        answer = await ask_multiple_choice(ask, task, [*order, NONE_OF_THESE], objections)
        if isinstance(answer, Failure):
            return answer
        if answer == NONE_OF_THESE or (index and answer != selected_name):
            return NONE_OF_THESE
        selected_name = answer
    return selected_name


async def _detect_scene_names_in_interval(ask: Ask, interval: _UncutPassageInterval) -> _SceneNamesSeenInSpan | Failure:
    """Return every scene name that the verifier detects in `interval`.

    If the first answer is not the expected scene's name, ask again with every scene's fallback name. Then search a long
    interval for distant scenes, because a scene can recur between two undetected cuts.
    """
    answers = [
        await _ask_verifier_to_choose_scene_name(
            ask, (_get_primary_scene_name(scene) for scene in interval.scenes), interval.span
        )
    ]
    overlapping = [scene for scene in interval.scenes if is_overlapping(scene, interval.span)]
    if answers == [NONE_OF_THESE] or any(_get_primary_scene_name(scene) not in answers for scene in overlapping):
        answers.append(
            await _ask_verifier_to_choose_scene_name(
                ask, (scene["namings"][-1]["name"] for scene in interval.scenes), interval.span
            )
        )
    while len(interval.clip.times) >= _MIN_FRAMES_FOR_TWO_SCENES and (
        remaining := [name for name in interval.distant_names if name not in answers]
    ):
        answers.append(await _ask_verifier_to_choose_scene_name(ask, remaining, interval.span, "spot"))
        if answers[-1] not in remaining:
            break
    failure = next((answer for answer in answers if isinstance(answer, Failure)), None)
    return failure or _SceneNamesSeenInSpan(interval.span, set(map(str, answers)))


def confirm_scene_name_from_verifier_replies(
    scene: SceneRow, detections: Sequence[_SceneNamesSeenInSpan]
) -> CheckedSceneRow | Drop:
    """Return `scene` under its first name that was detected in it, with all spans of that name, or a drop."""
    overlapping = [detection for detection in detections if is_overlapping(detection.span, scene)]
    if not overlapping:
        return Drop(scene["scene_id"], MultihopDropReason.NOT_VISIBLE, "the policy samples no frame here")
    detected_names = {name for detection in overlapping for name in detection.names}
    for naming in scene["namings"]:
        if naming["name"] in detected_names:
            # The scene's other name also counts, unless it matches different spans, as a location's name can.
            equivalent_names = {
                scene_name["name"] for scene_name in scene["namings"] if scene_name["places"] == naming["places"]
            }
            detected_spans = (detection.span for detection in detections if equivalent_names & detection.names)
            return _build_checked_scene(
                scene, SceneNameWithSpans(name=naming["name"], places=merge_spans([*naming["places"], *detected_spans]))
            )
    detail = f"{_get_primary_scene_name(scene)!r}; the verifier saw {format_quoted_list(sorted(detected_names))}"
    return Drop(scene["scene_id"], MultihopDropReason.NOT_CONFIRMED, detail)


def _build_checked_scene(scene: SceneRow, naming: SceneNameWithSpans) -> CheckedSceneRow:
    return CheckedSceneRow(
        scene_id=scene["scene_id"],
        passage_id=scene["passage_id"],
        video_id=scene["video_id"],
        start=scene["start"],
        end=scene["end"],
        quote=scene["quote"],
        story_rank=scene["story_rank"],
        **naming,
    )


def verify_scene_names(
    scenes: pl.DataFrame,
    facts: pl.DataFrame,
    passages: pl.DataFrame,
    videos: pl.DataFrame,
    verifier: Role,
    video_root: Path,
    policy: FramePolicy,
) -> Outcome:
    """Ask the verifier which scene each interval of a passage shows, and keep the scenes detected in their own span.

    Every interval is checked, because a scene can recur where the captions omit it.
    """
    videos_by_id = {video["video_id"]: video for video in VIDEOS.iter_rows(videos)}
    scenes_by_passage = {
        passage_id: SCENES.rows(frame) for passage_id, frame in partition_by_column(scenes, "passage_id").items()
    }
    intervals = []
    for passage in PASSAGES.iter_rows(passages.join(facts, "passage_id", "semi", maintain_order="left")):
        timeline, passage_scenes = PassageFrameTimes(passage, policy), scenes_by_passage[passage["passage_id"]]
        for span in split_at_scene_boundaries(timeline, passage_scenes):
            if clip := timeline.build_clip_for_span(video_root, videos_by_id[passage["video_id"]], span):
                intervals.append(
                    _UncutPassageInterval(
                        span, clip, passage_scenes, _find_scene_names_outside_span(passage, passage_scenes, span)
                    )
                )
    detections_by_passage: dict[str, list[_SceneNamesSeenInSpan | Failure]] = {}
    for interval, detection in zip(
        intervals, verifier.map(_detect_scene_names_in_interval, intervals, lambda interval: interval.clip), strict=True
    ):
        detections_by_passage.setdefault(interval.scenes[0]["passage_id"], []).append(detection)
    return Outcome.of(
        SCENE_CHECKS,
        scenes.height,
        (
            _get_checked_scene_or_drop(scene, detections_by_passage)
            for passage_scenes in scenes_by_passage.values()
            for scene in passage_scenes
        ),
    )


def _get_checked_scene_or_drop(
    scene: SceneRow, detections_by_passage: Mapping[str, list[_SceneNamesSeenInSpan | Failure]]
) -> CheckedSceneRow | Drop:
    if scene["passage_id"] not in detections_by_passage:
        return Drop(scene["scene_id"], MultihopDropReason.NO_FACTS, "its passage has no fact")
    detections = []
    for detection in detections_by_passage[scene["passage_id"]]:
        if isinstance(detection, Failure):  # any scene of the passage could occur in that interval
            return Drop(scene["scene_id"], detection.reason, detection.detail)
        detections.append(detection)
    return confirm_scene_name_from_verifier_replies(scene, detections)

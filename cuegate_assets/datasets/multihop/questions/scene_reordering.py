"""Scene order, and edits that change it by cutting a passage into a few blocks and permuting them."""

import bisect
import itertools
import math
import random
from collections.abc import Sequence
from typing import NamedTuple

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.datasets.multihop.footage.passage_timeline import (
    CUT_LAG_S,
    PassageFrameTimes,
    expand_span,
    get_playback_position,
    get_span_midpoint,
)
from cuegate_assets.datasets.multihop.schemas import CheckedSceneRow
from cuegate_assets.video.clips import TimeSpan

MAX_EDITS = 3  # per passage, because each edit is another clip to render and to run the solver on
_MAX_BLOCKS = 4
_MAX_EDIT_ATTEMPTS = 40
# Logistic slope: if two scenes' story ranks differ by 0.2, another guess has the same order with probability 0.9.
_STORY_PRIOR_SLOPE = 12


class OrderedScenePair(NamedTuple):
    """Two scenes such that every occurrence of `earlier` precedes every occurrence of `later`."""

    earlier: CheckedSceneRow
    later: CheckedSceneRow

    @property
    def id(self) -> str:
        identity = [(scene["name"], scene["places"]) for scene in self]
        return f"{self.earlier['video_id']}/o-{compute_digest(identity)[:12]}"

    @property
    def prior(self) -> float:
        """The probability that a model without the video guesses this order."""
        return 1 / (1 + math.exp(_STORY_PRIOR_SLOPE * (self.earlier["story_rank"] - self.later["story_rank"])))


class PassageReordering(NamedTuple):
    """A permutation of a passage's blocks, and its effect on each scene order."""

    spans: list[TimeSpan]
    is_reversed: dict[int, bool]  # by order index; omits orders whose scenes the edit interleaves


class ScenePrecedenceResolver:
    """Determines which scenes precede which, in a passage and in its edits."""

    def __init__(self, timeline: PassageFrameTimes, scenes: Sequence[CheckedSceneRow]) -> None:
        # Trimming the end of the passage can remove a very short last scene.
        scenes = [scene for scene in scenes if get_span_midpoint(scene) < timeline.full_span["end"]]
        self._timeline, self._scenes = timeline, scenes
        self._times_by_scene = {scene["scene_id"]: self._get_scene_frame_times(scene) for scene in scenes}
        extents = self._compute_scene_playback_ranges([timeline.full_span])
        self.orders = [
            OrderedScenePair(earlier, later)
            for earlier, later in itertools.permutations(scenes, 2)
            if extents[earlier["scene_id"]][1] < extents[later["scene_id"]][0]
        ]
        self._times_by_order = [
            self._times_by_scene[a["scene_id"]] | self._times_by_scene[b["scene_id"]] for a, b in self.orders
        ]

    def _get_scene_frame_times(self, scene: CheckedSceneRow) -> set[float]:
        """Return the times of all frames that may show `scene`, and its midpoint, which the `integrity` check uses."""
        timeline = self._timeline
        frames = (
            frame
            for span in scene["places"]
            for frame in timeline.get_frame_indices(expand_span(timeline.passage, span))
        )
        return {get_span_midpoint(scene), *(timeline.times[frame] for frame in frames)}

    def are_scene_pairs_disjoint(self, first_index: int, second_index: int) -> bool:
        """Return whether the orders at these indices involve four scenes with no frame in common."""
        return self._times_by_order[first_index].isdisjoint(self._times_by_order[second_index])

    def _compute_scene_playback_ranges(
        self, spans: Sequence[TimeSpan]
    ) -> dict[str, tuple[tuple[int, float], tuple[int, float]]]:
        """Return the first and last playback position of each scene in a clip of `spans`, by scene id."""
        positions = {
            scene_id: [get_playback_position(spans, time) for time in times]
            for scene_id, times in self._times_by_scene.items()
        }
        return {
            scene_id: (min(scene_positions), max(scene_positions)) for scene_id, scene_positions in positions.items()
        }

    def build_reordering_from_spans(self, spans: list[TimeSpan]) -> PassageReordering:
        """Return the edit that plays `spans` in sequence, with the orders that it preserves or reverses."""
        extents, is_reversed = self._compute_scene_playback_ranges(spans), {}
        for index, order in enumerate(self.orders):
            earlier, later = (extents[scene["scene_id"]] for scene in order)
            if earlier[1] < later[0] or later[1] < earlier[0]:
                is_reversed[index] = later[1] < earlier[0]
        return PassageReordering(spans, is_reversed)

    def find_cut_points(self) -> list[float]:
        """Return the scene boundaries, moved where needed so that none splits a frame pair that the model merges."""
        times, full_span = self._timeline.times, self._timeline.full_span
        gaps = [(times[frame], times[frame + 1]) for frame in range(1, len(times) - 1, 2)]
        midpoints = [(before + after) / 2 for before, after in gaps]
        edges = {edge for scene in self._scenes for span in scene["places"] for edge in (span["start"], span["end"])}
        points: dict[int, float] = {}  # by gap index
        for edge in sorted(edge for edge in edges if gaps and full_span["start"] < edge < full_span["end"]):
            insertion_index = bisect.bisect_left(midpoints, edge)
            gap = min(
                range(max(0, insertion_index - 1), min(insertion_index + 1, len(gaps))),
                key=lambda index: abs(midpoints[index] - edge),
            )
            if gaps[gap][0] + CUT_LAG_S < edge < gaps[gap][1]:
                points[gap] = edge
            else:
                points.setdefault(gap, round(midpoints[gap], 4))
        return sorted(points.values())

    def sample_best_reorderings(self, rng: random.Random) -> list[PassageReordering]:
        """Sample random edits, and return up to `MAX_EDITS` that both reverse and preserve many orders.

        A question on such an edit can flip either of its order hops.
        """
        points, full_span, permutations = self.find_cut_points(), self._timeline.full_span, {}
        for _ in range(_MAX_EDIT_ATTEMPTS if points else 0):
            cut_points = sorted(rng.sample(points, rng.randint(1, min(len(points), _MAX_BLOCKS - 1))))
            blocks = [
                TimeSpan(start=a, end=b)
                for a, b in itertools.pairwise([full_span["start"], *cut_points, full_span["end"]])
            ]
            rng.shuffle(blocks)
            # Reject permutations that leave two blocks contiguous: they equal an edit with fewer blocks, or no edit.
            if all(first["end"] != second["start"] for first, second in itertools.pairwise(blocks)):
                permutations[str(blocks)] = blocks
        edits = [
            edit
            for edit in map(self.build_reordering_from_spans, permutations.values())
            if any(edit.is_reversed.values())
        ]
        return sorted(edits, key=self._compute_reordering_sort_key, reverse=True)[:MAX_EDITS]

    def supports_two_order_hops(self, edit: PassageReordering) -> bool:
        """Return whether `edit` has two disjoint orders, of which it reverses at least one."""
        reversed_orders = (order for order, is_reversed in edit.is_reversed.items() if is_reversed)
        return any(
            self.are_scene_pairs_disjoint(first, second) for first in reversed_orders for second in edit.is_reversed
        )

    def _compute_reordering_sort_key(self, edit: PassageReordering) -> tuple[bool, int, int]:
        """Return a sort key that prefers support for two order hops, then balance, then the most reversed orders."""
        reversed_count = sum(edit.is_reversed.values())
        return (
            self.supports_two_order_hops(edit),
            min(reversed_count, len(edit.is_reversed) - reversed_count),
            reversed_count,
        )

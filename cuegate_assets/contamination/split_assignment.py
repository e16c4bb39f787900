"""Assigning videos to splits. A stored assignment persists, and a new video follows the videos that it is related to.

Two videos are related if they have the same content hash, are named as cuts of one origin, or share footage.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cuegate_assets.common.progress import log_info
from cuegate_assets.contamination.fingerprint_sets import ContentHashes, FingerprintSet, find_shared_footage
from cuegate_assets.contamination.origins import get_video_origin_key, hash_origin_to_split_fraction
from cuegate_assets.contamination.split_store import (
    PINNED_DRAWS,
    SplitAssignment,
    SplitAssignmentSettings,
    SplitName,
    append_split_assignments,
    get_current_split_assignments,
    read_split_assignments,
    select_train_or_validation_split,
)
from cuegate_assets.video.decoder_pool import DecoderPool
from cuegate_assets.video.fingerprint import QUERY_FPS, REFERENCE_FPS

# The fraction of either video that related videos share. A channel's intro is shorter, and links no episodes.
MIN_SHARED_FRACTION = 0.2
_MISSING_PREFIX = "missing:"  # of the key of a video that has no file, and is never stored

VideoLink = tuple[str, str]  # the keys of two related videos
Anchors = dict[SplitName, SplitAssignment]  # for each split, one assigned video that a new video is related to


class VideoSplitWithReason(NamedTuple):
    split: SplitName | None  # None for a video that is related to both splits
    detail: str


def find_connected_components(keys: Iterable[str], links: Iterable[VideoLink]) -> list[list[str]]:
    """Return the connected components of `keys`. Links with an end outside `keys` are ignored."""
    indices = {key: index for index, key in enumerate(keys)}
    edges = [(indices[left], indices[right]) for left, right in links if left in indices and right in indices]
    if not edges:
        return [[key] for key in indices]
    from scipy import sparse  # imported on demand, since it adds 0.3 s to every command

    graph = sparse.coo_array(([1] * len(edges), tuple(zip(*edges, strict=True))), shape=(len(indices), len(indices)))
    components = defaultdict(list)
    for key, label in zip(indices, sparse.csgraph.connected_components(graph, directed=False)[1], strict=True):
        components[label].append(key)
    return list(components.values())


def describe_split_conflict(anchors: Anchors) -> str:
    related = (f"{anchor.video}, which {anchor.dataset} has in {split}" for split, anchor in sorted(anchors.items()))
    return f"it shares its source with {' and '.join(related)}"


@dataclass
class SplitAssigner:
    """The assignment of one dataset's videos in one build. A video's key is its content hash."""

    options: SplitAssignmentSettings
    video_root: Path
    content_hashes: ContentHashes
    decoders: DecoderPool
    declared_splits: Mapping[str, SplitName | None] = field(default_factory=dict)  # the `split` settings, by key
    compared_hashes: Collection[str | None] = ()  # other datasets' videos for which the caller supplies the anchors

    def __post_init__(self) -> None:
        self.paths: dict[str, list[str]] = {}  # by key
        for path in sorted(self.content_hashes):
            self.paths.setdefault(self.get_video_key(path), []).append(path)
        self.assignments = get_current_split_assignments(self.options)  # of removed videos too

    def get_video_key(self, path: str) -> str:
        return self.content_hashes[path] or _MISSING_PREFIX + path

    def discard_assignments(self, keys: Iterable[str]) -> None:
        """Make `assign_splits` treat these stored videos as new."""
        for key in keys:
            del self.assignments[key]

    def assign_splits(
        self, links: Sequence[VideoLink] = (), anchors: Mapping[str, Anchors] = {}
    ) -> dict[str, VideoSplitWithReason]:
        """Assign the new videos, store all changes, and return the result for each path.

        `links` and `anchors` add the relations that the caller found.
        """
        for key in self.declared_splits.keys() & self.assignments.keys():
            self.assignments[key] = self.assignments[key].copy_with_declared_split(self.declared_splits[key])
        new_keys = [key for key in self.paths if key not in self.assignments]
        held_out_keys = {key for key in new_keys if self.declared_splits.get(key) == "validation"}
        conflicts: dict[str, Anchors] = {}
        for keys, related in self._group_related_new_videos(
            [key for key in new_keys if key not in held_out_keys], links, anchors
        ):
            if len(related) > 1:
                conflicts |= dict.fromkeys(keys, related)
            elif anchor := next(iter(related.values()), None):
                self._add_assignments(keys, anchor.split, anchor.draw)
            else:
                draw = hash_origin_to_split_fraction(
                    min((path for key in keys for path in self.paths[key]), key=get_video_origin_key)
                )
                self._add_assignments(
                    keys, select_train_or_validation_split(draw, self.options.validation_fraction), draw
                )
        self._add_assignments(held_out_keys, "validation", PINNED_DRAWS["validation"])
        self._store_changed_assignments()
        return {path: self._get_video_split_result(self.get_video_key(path), conflicts) for path in self.content_hashes}

    def _get_video_split_result(self, key: str, conflicts: Mapping[str, Anchors]) -> VideoSplitWithReason:
        if key in conflicts:
            return VideoSplitWithReason(None, describe_split_conflict(conflicts[key]))
        return VideoSplitWithReason(self.assignments[key].split, f"assigned as {self.assignments[key].video}")

    def _add_assignments(self, keys: Iterable[str], split: SplitName, draw: float) -> None:
        for key in keys:
            self.assignments[key] = SplitAssignment(
                dataset=self.options.dataset,
                content=key,
                video=self.paths[key][0],
                split=split,
                validation_fraction=self.options.validation_fraction,
                draw=draw,
                declared_split=self.declared_splits.get(key),
            )

    def _group_related_new_videos(
        self, new_keys: list[str], links: Sequence[VideoLink], anchors: Mapping[str, Anchors]
    ) -> Iterator[tuple[list[str], Anchors]]:
        """Yield each group of related new videos with its anchors. A video related to both splits is its own group."""
        if not new_keys:
            return
        anchors_by_key: dict[str, Anchors] = {key: dict(anchors.get(key, {})) for key in new_keys}
        stored = self._list_stored_assignments()
        for key, anchor in (
            *self._match_stored_videos_by_hash_or_origin(new_keys, stored),
            *self._match_stored_videos_by_fingerprint(new_keys, stored),
        ):
            anchors_by_key[key].setdefault(anchor.split, anchor)
        yield from (([key], related) for key, related in anchors_by_key.items() if len(related) > 1)
        other_keys = [key for key, related in anchors_by_key.items() if len(related) <= 1]
        for component in find_connected_components(
            other_keys, [*links, *self._link_videos_with_same_origin(other_keys)]
        ):
            yield component, {split: anchor for key in component for split, anchor in anchors_by_key[key].items()}

    def _list_stored_assignments(self) -> list[SplitAssignment]:
        """Return this dataset's assignments, and the other datasets' for the videos that this one has not assigned."""
        foreign = {
            assignment.content: assignment
            for assignment in read_split_assignments(self.options.splits_path)
            if assignment.dataset != self.options.dataset and assignment.content not in self.compared_hashes
        }
        return list((foreign | self.assignments).values())

    def _link_videos_with_same_origin(self, keys: list[str]) -> Iterator[VideoLink]:
        first_keys: dict[str, str] = {}  # by origin
        for key in keys:
            for origin in map(get_video_origin_key, self.paths[key]):
                if first_keys.setdefault(origin, key) != key:
                    yield first_keys[origin], key

    def _match_stored_videos_by_hash_or_origin(
        self, new_keys: list[str], stored: list[SplitAssignment]
    ) -> Iterator[tuple[str, SplitAssignment]]:
        """Yield each of `new_keys` with the stored videos of the same content hash, or else of the same origin."""
        by_content = {assignment.content: assignment for assignment in stored}
        # An origin with cuts in both splits is a training origin: its validation rows are excluded.
        by_origin = {
            get_video_origin_key(path): assignment
            for assignment in sorted(stored, key=lambda assignment: assignment.split == "train")
            for path in self.paths.get(assignment.content, [assignment.video])
        }
        for key in new_keys if stored else ():
            if key in by_content:
                yield key, by_content[key]
            else:
                yield from (
                    (key, by_origin[origin]) for origin in by_origin.keys() & map(get_video_origin_key, self.paths[key])
                )

    def _match_stored_videos_by_fingerprint(
        self, new_keys: list[str], stored: list[SplitAssignment]
    ) -> Iterator[tuple[str, SplitAssignment]]:
        """Yield each of `new_keys` with the stored videos that share footage with it."""
        has_validation = self.options.validation_fraction or any(
            assignment.split == "validation" for assignment in stored
        )
        if not (stored and has_validation):
            return
        by_content = {assignment.content: assignment for assignment in stored}
        new_set = self._load_fingerprints(new_keys, REFERENCE_FPS)
        for stored_set, hashes in self._load_stored_fingerprints(by_content):
            forward = find_shared_footage(new_set, stored_set, MIN_SHARED_FRACTION)
            backward = [pair[::-1] for pair in find_shared_footage(stored_set, new_set, MIN_SHARED_FRACTION)]
            yield from ((self.get_video_key(path), by_content[hashes[name]]) for path, name in (*forward, *backward))

    def _load_fingerprints(self, keys: Iterable[str], fps: int) -> FingerprintSet:
        paths = (self.paths[key][0] for key in keys)
        return FingerprintSet.fingerprint_videos(
            self.decoders, self.video_root, {path: self.content_hashes[path] for path in paths}, fps
        )

    def _load_stored_fingerprints(
        self, stored: Mapping[str, SplitAssignment]
    ) -> Iterator[tuple[FingerprintSet, dict[str, str]]]:
        """Yield the fingerprints of the `stored` videos in groups, each with the content hash for each name.

        Cached fingerprints come first. They are all that remains of a removed video or another dataset's.
        """
        remaining = set(stored)
        for fps in (REFERENCE_FPS, QUERY_FPS):
            stored_set = FingerprintSet.load_cached_fingerprints(self.decoders, sorted(remaining), fps)
            remaining -= set(stored_set.videos)
            yield stored_set, {content_hash: content_hash for content_hash in stored_set.videos}
        present = sorted(remaining & self.paths.keys())
        yield self._load_fingerprints(present, QUERY_FPS), {self.paths[key][0]: key for key in present}

    def _store_changed_assignments(self) -> None:
        splits_path, dataset, fraction, is_pilot = self.options
        if is_pilot:
            return
        previous = {
            assignment.content: assignment
            for assignment in read_split_assignments(splits_path)
            if assignment.dataset == dataset
        }
        current = [
            self.assignments[key]
            for key in self.paths
            if key in self.assignments and not key.startswith(_MISSING_PREFIX)
        ]
        changed = [assignment for assignment in current if assignment != previous.get(assignment.content)]
        append_split_assignments(splits_path, changed)
        moved = [
            assignment.split
            for assignment in changed
            if assignment.content in previous and previous[assignment.content].split != assignment.split
        ]
        if moved:
            log_info(
                f"{dataset}: a change of `split` or `validation_fraction` (now {fraction:g}) moved {len(moved):,} "
                f"videos, {moved.count('train'):,} to train and {moved.count('validation'):,} to validation. "
                "Scores from before and after this build are not comparable."
            )

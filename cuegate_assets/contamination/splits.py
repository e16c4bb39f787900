"""Assigning a source video, with its cuts and copies, to the same split in every dataset."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import polars as pl

from cuegate_assets.contamination.fingerprint_sets import (
    ContentHashes,
    FingerprintSet,
    find_train_validation_video_overlap,
    pair_videos_by_origin_or_footage,
)
from cuegate_assets.contamination.split_assignment import (
    MIN_SHARED_FRACTION,
    Anchors,
    SplitAssigner,
    VideoLink,
    VideoSplitWithReason,
    describe_split_conflict,
    find_connected_components,
)
from cuegate_assets.contamination.split_store import (
    PINNED_DRAWS,
    SplitAssignment,
    SplitAssignmentSettings,
    SplitName,
    read_split_assignments,
)
from cuegate_assets.video.decoder_pool import DecoderPool
from cuegate_assets.video.fingerprint import QUERY_FPS, REFERENCE_FPS


class VideosBySplit(NamedTuple):
    """The videos of a dataset whose rows are already assigned to splits."""

    train: ContentHashes
    validation: ContentHashes
    video_root: Path

    @classmethod
    def group_row_videos_by_split(cls, rows: pl.DataFrame, video_root: Path) -> "VideosBySplit":
        """Group the videos of `rows`, which has the columns `video`, `content` and `split`."""
        train, validation = (rows.filter(split=split).select("video", "content") for split in ("train", "validation"))
        return cls(dict(train.iter_rows()), dict(validation.iter_rows()), video_root)


def _find_related_leader_dataset_videos(
    fingerprint_set: FingerprintSet, leader: VideosBySplit, decoders: DecoderPool
) -> dict[str, dict[SplitName, str]]:
    """Return, for each path of `fingerprint_set`, the path of a related `leader` video in each split."""
    excluded = find_train_validation_video_overlap(decoders, leader.video_root, leader.train, leader.validation).shared
    validation = {path: content_hash for path, content_hash in leader.validation.items() if path not in excluded}
    anchors: dict[str, dict[SplitName, str]] = defaultdict(dict)
    groups: tuple[tuple[SplitName, ContentHashes, int], ...] = (
        ("train", leader.train, QUERY_FPS),
        ("validation", validation, REFERENCE_FPS),
    )
    for split, content_hashes, fps in groups:
        for leader_path, path in pair_videos_by_origin_or_footage(
            FingerprintSet.fingerprint_videos(decoders, leader.video_root, content_hashes, fps), fingerprint_set
        ):
            anchors[path][split] = leader_path
    return anchors


def _list_video_hashes_with_split_override(options: SplitAssignmentSettings) -> set[str]:
    """Return the other datasets' videos whose split was set or changed by the settings."""
    first_splits: dict[str, str] = {}
    return {
        assignment.content
        for assignment in read_split_assignments(options.splits_path)
        if assignment.dataset != options.dataset
        and (
            first_splits.setdefault(assignment.content, assignment.split) != assignment.split
            or assignment.declared_split == "validation"
        )
    }


def assign_splits_matching_leader_dataset(
    content_hashes: ContentHashes,
    video_root: Path,
    options: SplitAssignmentSettings,
    leader: VideosBySplit,
    decoders: DecoderPool,
) -> dict[str, VideoSplitWithReason]:
    """Assign the videos of a dataset that follows the splits of the `leader` dataset.

    A stored video that is related to a video of the other split is dropped, unless a setting moved one of the two.
    """
    leader_hashes = {**leader.train, **leader.validation}
    assigner = SplitAssigner(options, video_root, content_hashes, decoders, compared_hashes=set(leader_hashes.values()))
    stored = assigner.assignments
    if not (
        options.validation_fraction
        or leader.validation
        or any(assignment.split == "validation" for assignment in stored.values())
    ):
        return assigner.assign_splits()
    fingerprint_set, get_key = (
        FingerprintSet.fingerprint_videos(decoders, video_root, content_hashes, REFERENCE_FPS),
        assigner.get_video_key,
    )
    links = [
        (get_key(left), get_key(right))
        for left, right in pair_videos_by_origin_or_footage(fingerprint_set, fingerprint_set, MIN_SHARED_FRACTION)
    ]
    anchors: dict[str, Anchors] = {
        get_key(path): {
            split: SplitAssignment(
                dataset="the other dataset",
                content=leader_hashes[leader_path] or "",
                video=leader_path,
                split=split,
                validation_fraction=options.validation_fraction,
                draw=PINNED_DRAWS[split],
            )
            for split, leader_path in leader_paths.items()
        }
        for path, leader_paths in _find_related_leader_dataset_videos(fingerprint_set, leader, decoders).items()
    }
    overridden = _list_video_hashes_with_split_override(options)
    unchanged = set(read_split_assignments(options.splits_path))  # under this `validation_fraction`
    for component in find_connected_components(stored.keys() & assigner.paths.keys(), links):
        if any(
            split != stored[key].split and (anchor.content in overridden or stored[key] not in unchanged)
            for key in component
            for split, anchor in anchors.get(key, {}).items()
        ):
            assigner.discard_assignments(component)
    results = assigner.assign_splits(links, anchors)
    return results | dict(_find_videos_related_to_other_split(assigner, links, anchors))


def _find_videos_related_to_other_split(
    assigner: SplitAssigner, links: list[VideoLink], anchors: Mapping[str, Anchors]
) -> Iterator[tuple[str, VideoSplitWithReason]]:
    """Yield the path of each assigned video that is related to the other split, with the reason to drop it."""
    assigned = assigner.assignments
    related = [(key, anchor) for key, key_anchors in anchors.items() for anchor in key_anchors.values()]
    # Within the dataset, only the validation video of two is dropped.
    pairs = (pair for link in links for pair in (link, link[::-1]))
    related += [
        (key, assigned[other]) for key, other in pairs if other in assigned and assigned[other].split == "train"
    ]
    for key, anchor in related:
        if key in assigned and assigned[key].split != anchor.split:
            detail = f"it is stored in {assigned[key].split}, but {describe_split_conflict({anchor.split: anchor})}"
            yield from ((path, VideoSplitWithReason(None, detail)) for path in assigner.paths[key])

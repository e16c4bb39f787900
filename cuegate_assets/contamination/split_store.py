"""The splits file: one JSON line for each assignment of a video to a split, keyed by the video's content hash.

The file only grows. For one dataset, content hash and `validation_fraction`, the last line applies.
"""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.files import FileStat, get_file_stat, write_files_atomically
from cuegate_assets.common.locks import acquire_lock
from cuegate_assets.config.sections import UnitFraction
from cuegate_assets.contamination.origins import hash_origin_to_split_fraction
from cuegate_assets.pipeline.stage import Source
from cuegate_assets.tables.record_files import read_validated_records

SplitName = Literal["train", "validation"]

# The draws that select one split under any `validation_fraction` between 0 and 1.
PINNED_DRAWS: dict[SplitName, float] = {"validation": 0.0, "train": 1.0}


class SplitAssignmentSettings(NamedTuple):
    """The settings that determine the splits of one dataset."""

    splits_path: Path
    dataset: str
    validation_fraction: float
    is_pilot: bool  # a pilot stores no assignment, since it sees only part of each group of related videos


def select_train_or_validation_split(draw: float, validation_fraction: float) -> SplitName:
    return "validation" if draw < validation_fraction else "train"


class SplitAssignment(BaseModel, extra="forbid", frozen=True):
    """One line of the splits file."""

    format_version: Literal[1] = 1
    dataset: str
    content: str
    video: str  # the path at the time of assignment; it identifies the origin after the file is removed
    split: SplitName
    validation_fraction: UnitFraction
    draw: UnitFraction  # selects the split under another `validation_fraction`; related videos have the same value
    declared_split: SplitName | None = None  # the `split` setting of the video's annotation file

    def copy_with_validation_fraction(self, validation_fraction: float) -> Self:
        """Return the assignment under `validation_fraction`."""
        if validation_fraction == self.validation_fraction:
            return self
        split = (
            "validation"
            if self.declared_split == "validation"
            else select_train_or_validation_split(self.draw, validation_fraction)
        )
        return self.model_copy(update={"split": split, "validation_fraction": validation_fraction})

    def copy_with_declared_split(self, declared_split: SplitName | None) -> Self:
        """Return the assignment under the `split` setting `declared_split`.

        `train` overrides it only when the setting changes, because `validation_fraction` also samples such a file.
        """
        if declared_split == self.declared_split:
            return self
        override = {"split": declared_split, "draw": PINNED_DRAWS[declared_split]} if declared_split else {}
        return self.model_copy(update={"declared_split": declared_split, **override})


def read_split_assignments(splits_path: Path) -> Sequence[SplitAssignment]:
    """Return all lines of the file in order, or none if it does not exist."""
    file_stat = get_file_stat(splits_path)
    return _read_split_assignments_cached(splits_path, file_stat) if file_stat else ()


@functools.lru_cache(maxsize=1)
def _read_split_assignments_cached(splits_path: Path, _: FileStat) -> Sequence[SplitAssignment]:
    try:
        return tuple(read_validated_records(splits_path, SplitAssignment))
    except UsageError as error:
        raise UsageError(
            f"{error}. If {splits_path} is not a CueGate splits file, set `splits` to another path."
        ) from None


def append_split_assignments(splits_path: Path, assignments: Iterable[SplitAssignment]) -> None:
    """Add `assignments` to the file atomically."""
    if lines := [assignment.model_dump_json(exclude_none=True).encode() for assignment in assignments]:
        with acquire_lock(splits_path.with_name(f".{splits_path.name}.lock"), str(splits_path)):
            stored_lines = splits_path.read_bytes().splitlines() if read_split_assignments(splits_path) else []
            write_files_atomically({splits_path: b"\n".join([*stored_lines, *lines, b""])})


def get_current_split_assignments(options: SplitAssignmentSettings) -> dict[str, SplitAssignment]:
    """Return the assignment of each stored video of the dataset under its `validation_fraction`, by content hash."""
    splits_path, dataset, validation_fraction, _ = options
    stored = [assignment for assignment in read_split_assignments(splits_path) if assignment.dataset == dataset]
    latest = {assignment.content: assignment for assignment in stored}
    latest |= {
        assignment.content: assignment for assignment in stored if assignment.validation_fraction == validation_fraction
    }
    return {
        content_hash: assignment.copy_with_validation_fraction(validation_fraction)
        for content_hash, assignment in latest.items()
    }


def backfill_missing_split_assignments(
    splits_path: Path, dataset: str, validation_fraction: float, videos: Iterable[tuple[str, str, SplitName]]
) -> None:
    """Store the split of each of a built table's `videos` (path, content hash, split) that the file lacks.

    A build thus keeps its splits if it is older than the file, or if the file was lost.
    """
    known_hashes = {
        assignment.content for assignment in read_split_assignments(splits_path) if assignment.dataset == dataset
    }
    imported: dict[str, SplitAssignment] = {}
    for video, content_hash, split in videos:
        if content_hash in known_hashes or (content_hash in imported and split == "validation"):
            continue
        draw = hash_origin_to_split_fraction(video)
        is_drawn = select_train_or_validation_split(draw, validation_fraction) == split
        imported[content_hash] = SplitAssignment(
            dataset=dataset,
            content=content_hash,
            video=video,
            split=split,
            validation_fraction=validation_fraction,
            draw=draw if is_drawn else PINNED_DRAWS[split],
            declared_split="train" if is_drawn else split,  # so that an unchanged `split: train` overrides nothing
        )
    append_split_assignments(splits_path, imported.values())


def declare_splits_source(options: SplitAssignmentSettings) -> Source:
    """Return the source whose version changes with the stored splits of the dataset."""

    def list_stored_video_splits() -> list[tuple[str, str]]:
        assignments = get_current_split_assignments(options)
        return sorted((content_hash, assignment.split) for content_hash, assignment in assignments.items())

    return Source(f"{options.dataset}_splits", "The stored split of each video.", state=list_stored_video_splits)

"""The data model of the review pages: an index of kept and dropped rows, and entries with their evidence."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import polars as pl

from cuegate_assets.video.frames import Clip
from cuegate_assets.video.stills import StillFrameRequest

KEPT, REJECTED = "kept", "rejected_by_reviewer"
INDEX_COLUMNS: dict[str, Any] = {
    "id": pl.String,
    "title": pl.String,
    "video": pl.String,
    "statuses": pl.List(pl.String),  # KEPT and its split, or its drop reasons
    "rows": pl.UInt32,  # the number of table rows that the entry represents
    "text": pl.String,
    "detail": pl.String,
    "table_ids": pl.List(pl.String),  # its ids in the tables
    "names": pl.List(pl.String),  # other lookup keys, such as its facts' ids or its file:line
}


class ReviewTarget(NamedTuple):
    """A row, fact or cue that a reviewer can mark right or wrong."""

    kind: Literal["row", "fact", "cue"]
    id: str
    about: str  # its content as text, which identifies it when other settings change its id


class LabeledReviewClip(NamedTuple):
    """A labelled video clip that an entry plays."""

    label: str
    clip: Clip
    length_s: float

    @property
    def poster_frame(self) -> StillFrameRequest:
        return StillFrameRequest(self.clip.path, self.clip.content, self.clip.times[0])


@dataclass(frozen=True)
class ReviewEvidencePanel:
    """One section of an entry's evidence, such as a hop."""

    heading: str
    notes: Sequence[str] = ()
    stills: Sequence[StillFrameRequest] = ()
    subject: ReviewTarget | None = None


@dataclass(frozen=True)
class ReviewEntry:
    """One kept or dropped item, as the review pages and `explain` display it."""

    id: str
    title: str
    video: str | None
    statuses: Sequence[str]
    text: str
    notes: list[str] = field(default_factory=list)
    subject: ReviewTarget | None = None
    players: Sequence[LabeledReviewClip] = ()
    panels: Sequence[ReviewEvidencePanel] = ()

    @property
    def all_review_targets(self) -> list[ReviewTarget]:
        return [subject for subject in (self.subject, *(panel.subject for panel in self.panels)) if subject]


class ReviewFilter(NamedTuple):
    """The criteria of a query on a `ReviewIndex`. An empty field matches every entry."""

    status: str = ""
    video: str = ""
    search: str = ""
    row: str = ""  # one entry's id
    sample: bool = False  # selects the kept entries, in random order


def build_search_pattern(query: str) -> str:
    """Return a regular expression for `query`, to match case-insensitively. `story1` does not match `story10`."""
    pattern = r"\s+".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", word) for word in query.split())
    return rf"{pattern}(?:\D|$)" if pattern[-1:].isdigit() else pattern


class ReviewIndex(ABC):
    """The searchable index of one dataset's review entries."""

    meanings: Mapping[str, str]  # the description of each status

    @abstractmethod
    def build_index_frames(self) -> list[pl.DataFrame]:
        """Return frames with the `INDEX_COLUMNS`, the kept entries first."""

    @abstractmethod
    def attach_evidence(self, entries: list[ReviewEntry]) -> list[ReviewEntry]:
        """Return `entries` with the fields that the index lacks: clips, panels and review targets."""

    @cached_property
    def index(self) -> pl.DataFrame:
        parts = (
            part.select(pl.col(name).cast(dtype) for name, dtype in INDEX_COLUMNS.items())
            for part in self.build_index_frames()
        )
        return pl.concat(parts, rechunk=True).with_columns(draw=pl.col("id").hash(seed=0))

    @cached_property
    def status_counts(self) -> dict[str, int]:
        """The row count of each status: `kept` first, then in descending order."""
        totals = self.index.select("statuses", "rows").explode("statuses").group_by("statuses").agg(pl.sum("rows"))
        return dict(sorted(totals.rows(), key=lambda total: (total[0] != KEPT, -total[1], total[0])))

    def filter_index(self, entry_filter: ReviewFilter) -> pl.DataFrame:
        """Return the index rows that match `entry_filter`."""
        return self.index[self.find_matching_row_indices(entry_filter)]

    def find_matching_row_indices(self, entry_filter: ReviewFilter) -> pl.Series:
        """Return the row indices that match `entry_filter`, which is much faster than selecting all columns."""
        statuses, conditions = pl.col("statuses").list, [pl.lit(True)]
        if entry_filter.status:
            conditions.append(statuses.contains(entry_filter.status))
        if entry_filter.video:
            conditions.append(pl.col("video") == entry_filter.video)
        if entry_filter.row:
            conditions.append((pl.col("id") == entry_filter.row) | pl.col("table_ids").list.contains(entry_filter.row))
        if pattern := build_search_pattern(entry_filter.search):
            conditions.append(pl.any_horizontal(pl.col("title", "video", "text").str.contains(f"(?i){pattern}")))
        if entry_filter.sample:
            conditions.append(statuses.contains(KEPT))
        matches = self.index.lazy().with_row_index().filter(conditions)
        return (matches.sort("draw") if entry_filter.sample else matches).select("index").collect().to_series()

    def load_entries_with_evidence(self, index_rows: pl.DataFrame) -> list[ReviewEntry]:
        """Return the entry for each of `index_rows`, with its evidence."""
        base_entries = [
            ReviewEntry(
                row["id"],
                row["title"],
                row["video"],
                row["statuses"],
                row["text"],
                [row["detail"]] if row["detail"] else [],
            )
            for row in index_rows.iter_rows(named=True)
        ]
        return self.attach_evidence(base_entries)

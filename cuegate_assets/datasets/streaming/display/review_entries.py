"""Review entries of the streaming dataset: each question with its window and cue, and every dropped record."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from cuegate_assets.common.timestamps import format_clock_time
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.streaming.drop_reasons import REASON_DESCRIPTIONS, CueStatus, ExclusionReason
from cuegate_assets.datasets.streaming.review_targets import ROW_DESCRIPTION, build_cue_review_target
from cuegate_assets.datasets.streaming.stages.windows import build_window_clip
from cuegate_assets.pipeline.review_entries import (
    KEPT,
    REJECTED,
    LabeledReviewClip,
    ReviewEntry,
    ReviewEvidencePanel,
    ReviewIndex,
    ReviewTarget,
)
from cuegate_assets.video.clips import create_unedited_clip, get_clip_duration
from cuegate_assets.video.frames import sample_uniform_times
from cuegate_assets.video.stills import StillFrameRequest

_STILL_COUNT = 4
# The ", line 5" of "qa.jsonl, line 5", or the ", line 1, item 5" of a record inside a list
_LOCATION_SUFFIX = r", (?:line|row|record) (?:\d+, item )?(\d+)$"
_UNDECODABLE_STATUSES = (ExclusionReason.MISSING_VIDEO, ExclusionReason.UNREADABLE)


@dataclass
class StreamingReviewIndex(ReviewIndex):
    """The review index over the streaming tables."""

    annotations: pl.DataFrame
    verifiable_qa: pl.DataFrame
    base_pool: pl.DataFrame
    exclusions: pl.DataFrame
    cues: pl.DataFrame
    kept_ids: pl.DataFrame  # the `sample_id` of each row of `current` and `validation`
    drops: pl.DataFrame
    video_root: Path
    policy: FramePolicy
    meanings = REASON_DESCRIPTIONS

    @cached_property
    def _pool_and_rejected_rows(self) -> pl.DataFrame:
        """The pool rows and the rows that a reviewer rejected, with their cues and their entry's `id`."""
        rejected_ids = self.drops.filter(reason=REJECTED).select(record_id="id")
        rejected = self.verifiable_qa.join(rejected_ids, "record_id", "semi").with_columns(id="record_id")
        rows = pl.concat([self.base_pool.with_columns(id="sample_id"), rejected]).with_columns(ROW_DESCRIPTION)
        return rows.join(self.cues, "sample_id", "left", maintain_order="left")

    def build_index_frames(self) -> list[pl.DataFrame]:
        exclusions = self.exclusions.group_by("sample_id", maintain_order=True).agg(
            "reason", pl.col("detail").str.join("; ")
        )
        is_kept = pl.col("sample_id").is_in(self.kept_ids["sample_id"].implode())
        pool = (
            self.base_pool.join(exclusions, "sample_id", "left", maintain_order="left")
            .join(self.cues.select("sample_id", "cue_id"), "sample_id", "left", maintain_order="left")
            .with_columns(
                id="sample_id",
                statuses=pl.when(is_kept)
                .then(pl.concat_list(pl.lit(KEPT), "split"))
                .otherwise(pl.col("reason").fill_null(["pending"])),
                text=pl.format("{}\nAnswer: {}", "question", "ground_truth"),
                table_ids=pl.concat_list("sample_id", "record_id"),
                names=pl.concat_list(_format_file_and_line(), "cue_id").list.drop_nulls(),
                title=pl.format("{} ({})", "sample_id", "source_place"),
                rows=1,
            )
        )
        return [pool.sort(~is_kept, maintain_order=True), self._build_dropped_record_index()]

    def _build_dropped_record_index(self) -> pl.DataFrame:
        """Return the index rows for `drops`. A record that is not in `annotations` uses its drop's location."""
        annotations = self.annotations.rename({"record_id": "id"})
        files = self.verifiable_qa.select(id="record_id", file="video", pool_id="sample_id")
        drops = self.drops.select("id", "reason", "detail", drop_place="source_place")
        return (
            drops.join(annotations, "id", "left", maintain_order="left")
            .join(files, "id", "left", maintain_order="left")
            .with_columns(source_place=pl.coalesce("source_place", "drop_place", "id"))
            .with_columns(
                video=pl.coalesce("file", "video"),
                statuses=pl.concat_list("reason"),
                text=pl.format("{}\nAnswer: {}", "question", "answer").fill_null(""),
                table_ids=pl.concat_list("id"),
                names=pl.concat_list(_format_file_and_line(), pl.coalesce("pool_id", "sample_id")).list.drop_nulls(),
                title="source_place",
                rows=1,
            )
        )

    def attach_evidence(self, entries: list[ReviewEntry]) -> list[ReviewEntry]:
        matches = self._pool_and_rejected_rows.filter(pl.col("id").is_in([entry.id for entry in entries]))
        rows = {row["id"]: row for row in matches.iter_rows(named=True)}
        return [
            self._attach_player_stills_and_cue(entry, rows[entry.id]) if entry.id in rows else entry
            for entry in entries
        ]

    def _attach_player_stills_and_cue(self, entry: ReviewEntry, row: Any) -> ReviewEntry:
        """Return `entry` with its review target and, if the video is readable, a player, stills and the cue."""
        start, end = row["video_start"], row["video_end"]
        entry = replace(entry, subject=ReviewTarget("row", row["sample_id"], row["about"]))
        if not row["content"] or any(status in _UNDECODABLE_STATUSES for status in entry.statuses):
            return entry
        window = f"{format_clock_time(start)}–{format_clock_time(end)}"
        length_s = get_clip_duration(create_unedited_clip(row["video"], start, end)["spans"])
        player = LabeledReviewClip(
            f"What training shows: {window}", build_window_clip(self.video_root, row, self.policy), length_s
        )
        times = dict.fromkeys([*sample_uniform_times(start, end, _STILL_COUNT)[:-1], end])
        stills = [StillFrameRequest(self.video_root / row["video"], row["content"], time) for time in times]
        return replace(
            entry,
            players=[player],
            panels=[ReviewEvidencePanel(f"The window, {window}", stills=stills), _build_cue_panel(row)],
        )


def _format_file_and_line() -> pl.Expr:
    """Return `source_place` in the form "qa.jsonl:5"."""
    return pl.col("source_place").str.replace(_LOCATION_SUFFIX, ":$1")


def _build_cue_panel(row: Any) -> ReviewEvidencePanel:
    """Return the panel with the cue of `row` or the reason that it has none, and the rejected attempts."""
    rejections = row["rejections"] or []
    notes = [
        f"Turned down ({rejection['reason'].replace('_', ' ')}): {rejection['cue'] or 'no text'}"
        for rejection in rejections
    ]
    if row["cue_text"]:
        return ReviewEvidencePanel(
            f"Cue: {row['cue_text']}",
            notes,
            subject=build_cue_review_target(row["sample_id"], row["about"], row["cue_text"]),
        )
    if row["status"] == CueStatus.REJECTED_BY_REVIEWER:
        return ReviewEvidencePanel(
            "No cue", notes, subject=build_cue_review_target(row["sample_id"], row["about"], rejections[-1]["cue"])
        )
    reason = (
        REASON_DESCRIPTIONS[row["status"]] if row["status"] else "Cues are written only for training rows that are kept"
    )
    return ReviewEvidencePanel("No cue", [f"{reason}.", *notes])

"""Review entries for the multi-hop build: each question with its clips and evidence, and every drop."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from cuegate_assets.common.timestamps import format_clock_time
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.multihop.drop_reasons import REASON_DESCRIPTIONS
from cuegate_assets.datasets.multihop.questions.arithmetic import LETTERS
from cuegate_assets.datasets.multihop.questions.question_groups import QUESTION_KEY
from cuegate_assets.datasets.multihop.review_targets import build_fact_review_target, build_question_review_target
from cuegate_assets.datasets.multihop.schemas import (
    EDIT,
    FACTS,
    SOURCE,
    CaptionEvidence,
    FactRow,
    MultihopQuestionRow,
    QuestionHop,
)
from cuegate_assets.pipeline.review_entries import (
    KEPT,
    REJECTED,
    LabeledReviewClip,
    ReviewEntry,
    ReviewEvidencePanel,
    ReviewIndex,
    ReviewTarget,
)
from cuegate_assets.tables import verl
from cuegate_assets.video.clips import build_training_clip, get_clip_duration
from cuegate_assets.video.frames import sample_midpoint_times
from cuegate_assets.video.stills import StillFrameRequest

_VARIANT_LABELS = {SOURCE: "As filmed", EDIT: "Reordered"}
_QUESTION_COLUMNS = ("question_id", "variant", "video_id", "clip", "hops", "answer")
_STILLS_PER_FACT = 2


@dataclass
class MultihopReviewIndex(ReviewIndex):
    """The searchable index of multi-hop questions and drops, for the review pages and `explain`."""

    keepers: pl.LazyFrame
    candidates: pl.LazyFrame
    pixel_checks: pl.LazyFrame
    videos: pl.DataFrame
    drops: pl.DataFrame
    video_root: Path
    policy: FramePolicy
    meanings = REASON_DESCRIPTIONS

    @cached_property
    def _reviewable_questions(self) -> pl.DataFrame:
        """The rows that have evidence to display: keepers, and rejected rows, which a reviewer may restore."""
        text = verl.select_prompt_text().str.strip_prefix(verl.VIDEO_TAG)
        kept = self.keepers.select(QUESTION_KEY, *_QUESTION_COLUMNS, "split", question=text).collect()
        ids = self.drops.filter(reason=REJECTED)["id"].to_list()
        if not ids:
            return kept
        rejected = self.candidates.filter(pl.col("question_id").is_in(ids))
        return pl.concat(
            [kept, rejected.select(QUESTION_KEY, *_QUESTION_COLUMNS, "question").collect()], how="diagonal"
        )

    @cached_property
    def _verified_facts(self) -> pl.DataFrame:
        return self.pixel_checks.collect()

    def build_index_frames(self) -> list[pl.DataFrame]:
        paths = self.videos.select("video_id", "video")
        facts = (pl.col("hops").list.eval(pl.element().struct.field(name)) for name in ("fact_id", "other_fact_id"))
        questions = (
            self._reviewable_questions.with_columns(names=pl.concat_list(facts).list.drop_nulls())
            .group_by("key", maintain_order=True)
            .agg(
                pl.first("video_id", "split", "names"),
                video=pl.first("clip").struct.field("source"),
                text=pl.first("question"),
                rows=pl.len(),
                table_ids="question_id",
            )
            .rename({"key": "id"})
        )
        kept = questions.drop_nulls("split").with_columns(
            title="id", statuses=pl.concat_list(pl.lit(KEPT), "split"), detail=None
        )
        dropped = self._build_drop_index().join(questions.select("id", "names"), "id", "left", maintain_order="left")
        dropped = dropped.join(paths, "video_id", "left", maintain_order="left")
        return [kept, dropped.with_columns(pl.coalesce("video", "video_right"))]

    def _build_drop_index(self) -> pl.DataFrame:
        """Return one index row for each dropped item, stage and reason. The rows of a pair share an index row."""
        questions = self.candidates.select(QUESTION_KEY, "question", id="question_id").collect()
        drops = self.drops.join(questions, "id", "left", maintain_order="left")
        is_question = pl.col("question").is_not_null()
        return (
            drops.group_by("stage", "reason", title=pl.coalesce("key", "id"), maintain_order=True)
            .agg(
                pl.first("question", "detail", "video"),
                rows=pl.len(),
                table_ids=pl.col("id").unique(maintain_order=True),
            )
            .with_columns(
                id=pl.when(is_question).then("title").otherwise(pl.format("{} in {}: {}", "title", "stage", "reason")),
                video_id=pl.col("title").str.split("/").list.first(),
                statuses=pl.concat_list("reason"),
                text=pl.coalesce("question", "detail"),
                detail=pl.when(is_question & (pl.col("detail") != "")).then("detail"),
            )
        )

    def attach_evidence(self, entries: list[ReviewEntry]) -> list[ReviewEntry]:
        matches = self._reviewable_questions.filter(pl.col("key").is_in([entry.id for entry in entries]))
        facts = self._verified_facts.filter(pl.col("video_id").is_in(matches["video_id"].to_list()))
        facts_by_id = {fact["fact_id"]: fact for fact in FACTS.iter_rows(facts)}
        rows: dict[str, list[Any]] = {}
        for row in matches.iter_rows(named=True):
            rows.setdefault(row["key"], []).append(row)
        return [
            self._add_entry_evidence(entry, rows[entry.id], facts_by_id) if entry.id in rows else entry
            for entry in entries
        ]

    def _add_entry_evidence(
        self, entry: ReviewEntry, rows: list[MultihopQuestionRow], facts: Mapping[str, FactRow]
    ) -> ReviewEntry:
        """Return `entry` with its review target, a player for each of `rows`, and a panel for each condition."""
        video = self.videos.filter(video_id=rows[0]["video_id"])
        if video.is_empty():  # the video was deleted, and the downstream tables are stale
            return entry
        content_hash, players = video["content"][0], []
        for row in rows:
            spans = row["clip"]["spans"]
            span_list = ", then ".join(
                f"{format_clock_time(span['start'])}–{format_clock_time(span['end'])}" for span in spans
            )
            label = f"{_VARIANT_LABELS[row['variant']]}: {span_list}. Answer: {row['answer']}"
            players.append(
                LabeledReviewClip(
                    label,
                    build_training_clip(self.video_root, content_hash, row["clip"], self.policy),
                    get_clip_duration(spans),
                )
            )
        hop_panels = _HopPanelBuilder(
            rows, facts, self.video_root / rows[0]["clip"]["source"], content_hash
        ).build_panels()
        target = build_question_review_target(entry.id, rows[0]["video_id"], entry.text)
        return replace(entry, subject=target, players=players, panels=list(hop_panels))


@dataclass
class _HopPanelBuilder:
    """Builds the review panels for the hops of one question. `rows[0]` is the source row."""

    rows: list[MultihopQuestionRow]
    facts: Mapping[str, FactRow]
    path: Path
    content_hash: str

    def build_panels(self) -> Iterator[ReviewEvidencePanel]:
        """Yield a panel for each condition. A routed hop has two."""
        hops = self.rows[0]["hops"]
        for hop_index, hop in enumerate(hops):
            if not hop["routed_by"]:
                yield self._build_condition_panel(hop_index, hop["fact_id"], f"({hop['kind']}): {hop['condition']}")
                continue
            router = hops[LETTERS.index(hop["routed_by"])]
            taken, other = (
                f"when {hop['routed_by']} = {_get_branch_value(router, holds)}"
                for holds in (router["holds"], not router["holds"])
            )
            yield self._build_condition_panel(
                hop_index, hop["fact_id"], f"({hop['kind']}), {taken}: {hop['condition']}"
            )
            yield self._build_condition_panel(
                hop_index, str(hop["other_fact_id"]), f"({hop['other_kind']}), {other}: {hop['other_condition']}"
            )

    def _build_condition_panel(self, hop_index: int, fact_id: str, description: str) -> ReviewEvidencePanel:
        letter, fact = LETTERS[hop_index], self.facts.get(fact_id)
        truth_lines = [
            f"{_VARIANT_LABELS[row['variant']]}: {_format_hop_truth_and_value(letter, row['hops'][hop_index], fact_id)}"
            for row in self.rows
        ]
        evidence = fact["evidence"] if fact else self.rows[0]["hops"][hop_index]["evidence"]
        still_count = _STILLS_PER_FACT if fact else 1
        stills = [
            StillFrameRequest(self.path, self.content_hash, time)
            for citation in evidence
            for time in sample_midpoint_times(citation["start"], citation["end"], still_count)
        ]
        target = build_fact_review_target(fact) if fact else ReviewTarget("fact", fact_id, "")
        return ReviewEvidencePanel(
            f"{letter} {description}", [*truth_lines, *map(_format_caption_citation, evidence)], stills, target
        )


def _get_branch_value(hop: QuestionHop, holds: bool) -> int:
    return hop["then_value"] if holds else hop["else_value"]


def _format_hop_truth_and_value(letter: str, hop: QuestionHop, fact_id: str) -> str:
    if hop["fact_id"] != fact_id:
        return f"{str(hop['other_holds']).lower()}, but this route is not taken"
    return f"{str(hop['holds']).lower()}, so {letter} = {_get_branch_value(hop, hop['holds'])}"


def _format_caption_citation(citation: CaptionEvidence) -> str:
    return (
        f"Caption of {format_clock_time(citation['start'])}–{format_clock_time(citation['end'])}: {citation['quote']}"
    )

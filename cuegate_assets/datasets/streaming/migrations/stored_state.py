"""Migration of the splits and decisions files to match the stored streaming tables, before those are rebuilt."""

import functools
import re
from pathlib import Path

import polars as pl

from cuegate_assets.contamination.split_store import (
    SplitAssignmentSettings,
    backfill_missing_split_assignments,
    read_split_assignments,
)
from cuegate_assets.datasets.streaming.annotations.question_text import clean_question
from cuegate_assets.datasets.streaming.review_targets import DATASET, ROW_DESCRIPTION, build_cue_review_target
from cuegate_assets.datasets.streaming.schemas import CUES, VERIFIABLE_QA
from cuegate_assets.review.decisions import ReviewDecision, ReviewDecisions, strip_split_prefix
from cuegate_assets.tables.store import TableStore

# Parses a `ROW_DESCRIPTION`, with or without the suffix of a cue's description.
_ABOUT_PATTERN = re.compile(
    r"(?P<video>.*?)(?P<time> at \d\S* s: )(?P<question>.*)(?P<rest> Answer: \S+(?: Cue: .*)?)", re.DOTALL
)


def migrate_splits_and_review_decisions(
    split_options: SplitAssignmentSettings, decisions_path: Path, store: TableStore
) -> None:
    """Store the splits that only the tables have, and bind each decision that names a path to the video's content."""
    if not store.is_table_intact("verifiable_qa"):
        return
    if not split_options.is_pilot:
        _copy_table_splits_to_splits_file(split_options, store)
    ReviewDecisions(decisions_path, DATASET).migrate_decision_target_keys(
        _DecisionContentKeyResolver(store, split_options.splits_path).resolve_description
    )


def _copy_table_splits_to_splits_file(options: SplitAssignmentSettings, store: TableStore) -> None:
    """Copy the video splits in `verifiable_qa` to the splits file, with the `validation_fraction` of that build."""
    build_options = (
        store.read_metadata(name).settings["options"]
        for name in ("verifiable_qa", "annotations")
        if store.has_table(name)
    )
    fractions = (
        stage_options["validation_fraction"]
        for stage_options in build_options
        if "validation_fraction" in stage_options
    )
    videos = store.read("verifiable_qa", "video", "content", "split").drop_nulls().unique(maintain_order=True)
    backfill_missing_split_assignments(
        options.splits_path, DATASET, next(fractions, options.validation_fraction), videos.iter_rows()
    )


class _DecisionContentKeyResolver:
    """Resolves the current `about` of a decision's row or cue. Tables are read lazily, at the first decision."""

    def __init__(self, store: TableStore, splits_path: Path) -> None:
        self._store, self._splits_path = store, splits_path

    @functools.cached_property
    def _content_hashes_by_video_path(self) -> dict[str, str]:
        return dict(self._store.read("verifiable_qa", "video", "content").drop_nulls().iter_rows())

    @functools.cached_property
    def _video_content_hashes(self) -> set[str]:
        return set(self._content_hashes_by_video_path.values())

    @functools.cached_property
    def _content_hashes_by_original_path(self) -> dict[str, str]:
        assignments = read_split_assignments(self._splits_path)
        return {
            assignment.video: assignment.content
            for assignment in assignments
            if assignment.content in self._video_content_hashes
        }

    @functools.cached_property
    def _descriptions_by_annotation_id(self) -> dict[str, str]:
        """The description of each row and cue by an id that is derived from the path in its annotation."""
        store = self._store
        annotations_version = store.read_metadata("verifiable_qa").inputs["annotations"]
        if (
            not store.is_table_intact("annotations")
            or store.read_metadata("annotations").data_version != annotations_version
        ):
            return {}
        rows = store.scan_table("verifiable_qa").select("record_id", ROW_DESCRIPTION).collect()
        rows = store.read("annotations", "record_id", "sample_id").join(rows, "record_id").drop("record_id")
        abouts = dict(rows.iter_rows())
        if store.is_table_intact("cues"):
            cues = rows.join(store.read("cues", "sample_id", "cue_text", "rejections"), "sample_id")
            for sample_id, about, cue_text, rejections in cues.iter_rows():
                texts = filter(None, (cue_text, *(rejection["cue"] for rejection in rejections)))
                abouts |= {
                    cue.id: cue.about for cue in (build_cue_review_target(sample_id, about, text) for text in texts)
                }
        return {strip_split_prefix(id_): about for id_, about in abouts.items()}

    def resolve_description(self, decision: ReviewDecision) -> str | None:
        """Return the description of `decision`'s target with its video as a content hash, or None if it has none."""
        about = decision.about or self._descriptions_by_annotation_id.get(strip_split_prefix(decision.id))
        if not (parts := _ABOUT_PATTERN.fullmatch(about or "")):
            return None
        video = parts["video"]
        if video not in self._video_content_hashes:  # it is a path, or the file at the decision's path was replaced
            video = self._content_hashes_by_video_path.get(video) or self._content_hashes_by_original_path.get(
                decision.video or "", video
            )
        return video + parts["time"] + clean_question(parts["question"]) + parts["rest"]


def find_review_keys(store: TableStore, keys: set[str]) -> set[str]:
    """Return those of `keys` that are the id or the description of a stored row or cue."""
    rows = store.scan_table_or_empty(VERIFIABLE_QA).select("sample_id", ROW_DESCRIPTION).collect()
    stored_keys = {*map(strip_split_prefix, rows["sample_id"]), *rows["about"]}
    cue_text = pl.coalesce("cue_text", pl.col("rejections").list.last().struct.field("cue"))
    for row in rows.join(
        store.scan_table_or_empty(CUES).select("sample_id", cue_text).drop_nulls().collect(), "sample_id"
    ).iter_rows():
        cue = build_cue_review_target(*row)
        stored_keys |= {strip_split_prefix(cue.id), cue.about}
    return keys & stored_keys

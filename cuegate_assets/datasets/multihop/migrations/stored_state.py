"""Keeping the splits file and the decisions file valid for the stored multi-hop tables, before those are replaced."""

import functools
from pathlib import Path

import polars as pl

from cuegate_assets.contamination.split_store import SplitAssignmentSettings, backfill_missing_split_assignments
from cuegate_assets.datasets.multihop.footage.video_ids import derive_file_id_from_path, derive_video_id_from_hash
from cuegate_assets.datasets.multihop.questions.question_groups import QUESTION_KEY
from cuegate_assets.datasets.multihop.review_targets import (
    DATASET,
    build_fact_review_target,
    build_question_review_target,
)
from cuegate_assets.datasets.multihop.schemas import CANDIDATES, PIXEL_CHECKS
from cuegate_assets.review.decisions import ReviewDecision, ReviewDecisions
from cuegate_assets.tables.store import TableStore


def migrate_splits_and_review_decisions(
    split_options: SplitAssignmentSettings, decisions_path: Path, store: TableStore
) -> None:
    """Store the splits that only the tables have, and bind each fact decision that names a file to its content."""
    if not store.is_table_intact("videos"):
        return
    videos = store.read("videos", "video_id", "video", "content")
    if store.is_table_intact("video_splits") and not split_options.is_pilot:
        fraction = store.read_metadata("video_splits").settings["options"]["validation_fraction"]
        splits = videos.join(store.read("video_splits", "video_id", "split"), "video_id", maintain_order="left")
        backfill_missing_split_assignments(
            split_options.splits_path, DATASET, fraction, splits.drop("video_id").iter_rows()
        )

    @functools.cache
    def get_video_ids_by_file_id() -> dict[str, str]:
        return {
            derive_file_id_from_path(path): derive_video_id_from_hash(content_hash)
            for _, path, content_hash in videos.iter_rows()
        }

    def replace_file_id_in_fact_decision(decision: ReviewDecision) -> str | None:
        file_id = decision.id.partition("/")[0]
        if decision.kind == "fact" and decision.about and (video_id := get_video_ids_by_file_id().get(file_id)):
            return decision.about.replace(f"{file_id}: ", f"{video_id}: ", 1)
        return None

    ReviewDecisions(decisions_path, DATASET).migrate_decision_target_keys(replace_file_id_in_fact_decision)


def find_review_keys(store: TableStore, keys: set[str]) -> set[str]:
    """Return those of `keys` that are the id or the description of a stored question, fact or order."""
    candidates, matches = store.scan_table_or_empty(CANDIDATES), set[str]()
    columns = candidates.select(QUESTION_KEY, "video_id", "question", "question_id").collect()
    for *question, question_id in columns.iter_rows():
        matches |= keys.intersection((*build_question_review_target(*question), question_id))
    for fact in PIXEL_CHECKS.iter_rows(store.scan_table_or_empty(PIXEL_CHECKS).collect()):
        matches |= keys.intersection(build_fact_review_target(fact))
    fact_ids = pl.col("hops").list.eval(pl.element().struct.field("fact_id")).explode().unique()
    return matches | keys.intersection(candidates.select(fact_ids).collect().to_series())

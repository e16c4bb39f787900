"""Plots, examples and display columns of the streaming tables, for the Dagster UI and the CLI."""

from collections.abc import Mapping

import polars as pl

from cuegate_assets.datasets.streaming.display.review_entries import StreamingReviewIndex
from cuegate_assets.datasets.streaming.migrations.stored_tables import read_cues, read_question_table
from cuegate_assets.datasets.streaming.schemas import (
    ANNOTATIONS,
    BASE_POOL,
    CURRENT,
    EXCLUSIONS,
    VALIDATION,
    VERIFIABLE_QA,
)
from cuegate_assets.datasets.streaming.settings import StreamingSettings
from cuegate_assets.pipeline.review_entries import ReviewEntry, ReviewFilter
from cuegate_assets.pipeline.stage import BarChartData, DagsterTableDisplaySpec
from cuegate_assets.tables import verl
from cuegate_assets.tables.store import TableStore

POOL_STAGE_NAMES = ("annotations", "verifiable_qa", "pass_rates", "base_pool")
ID_COLUMNS = ("record_id", "sample_id")
SHOWN_COLUMNS = (
    *("video", "video_start", "video_end", "question", "answer", "student", "teacher"),
    *("verdict", "reason", "detail", "status", "cue_text", "split"),
)
_FUNNEL_UNITS = dict.fromkeys(("annotations", "verifiable_qa", "base_pool"), "questions") | {
    "current": "training questions"
}
_MAX_BARS = 15


def resolve_cue_id_to_sample_id(_: TableStore, requested_id: str) -> list[str]:
    """Return the table ids for `requested_id`. A `cue_id` maps to its row's `sample_id`."""
    return [requested_id.partition("/c-")[0]]


def load_review_index(store: TableStore, streaming: StreamingSettings) -> StreamingReviewIndex:
    """Return the review index over the streaming tables in `store`. A table that is not built counts as empty."""
    annotations, verifiable, pool = (
        read_question_table(store, table) for table in (ANNOTATIONS, VERIFIABLE_QA, BASE_POOL)
    )
    exclusions, cues = store.scan_table_or_empty(EXCLUSIONS).collect(), read_cues(store)
    kept_ids = pl.concat(map(store.scan_table_or_empty, (CURRENT, VALIDATION))).select("sample_id").collect()
    drops, video_root = store.read_drops_if_built(*POOL_STAGE_NAMES), streaming.video_root
    return StreamingReviewIndex(
        annotations, verifiable, pool, exclusions, cues, kept_ids, drops, video_root, streaming.policy
    )


def select_example(current: pl.LazyFrame) -> pl.LazyFrame:
    """Return the teacher prompt and the answer of one row of `current`, preferring a row with a cue."""
    return current.top_k(1, by="cue_available").select(
        verl.select_prompt_text("teacher_prompt"), verl.select_ground_truth()
    )


def _count_top_values(store: TableStore, table: str, column: str) -> BarChartData:
    """Return the counts of the `_MAX_BARS` most frequent values of `column` in `table`."""
    counts = store.read(table, column).group_by(column).len()
    return dict(counts.sort("len", column, descending=True).head(_MAX_BARS).rows())


PREFLIGHT_VIEWS = DagsterTableDisplaySpec(
    plots=lambda store: {"verdicts": _count_top_values(store, "preflight", "verdict")}
)


def build_current_table_views(streaming: StreamingSettings) -> DagsterTableDisplaySpec:
    """Return the plots, sample entries and funnel that the UI shows for `current`."""

    def build_plots(store: TableStore) -> Mapping[str, BarChartData]:
        return {
            "answers": _count_top_values(store, "current", "ground_truth"),
            "cues": _count_top_values(store, "cues", "status"),
        }

    def load_preview_review_entries(store: TableStore) -> list[ReviewEntry]:
        review_index = load_review_index(store, streaming)
        return review_index.load_entries_with_evidence(review_index.filter_index(ReviewFilter(status="train")).head(3))

    return DagsterTableDisplaySpec(build_plots, load_preview_review_entries, funnel=_FUNNEL_UNITS)

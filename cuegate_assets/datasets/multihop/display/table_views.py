"""Display of the multi-hop tables in the Dagster UI and the CLI: funnel, columns, samples and plots."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from cuegate_assets.datasets.multihop.display.review_entries import MultihopReviewIndex
from cuegate_assets.datasets.multihop.footage.video_ids import derive_file_id_from_path
from cuegate_assets.datasets.multihop.migrations.stored_tables import scan_questions_in_current_schema
from cuegate_assets.datasets.multihop.schemas import CANDIDATES, KEEPERS, PIXEL_CHECKS, VIDEOS
from cuegate_assets.datasets.multihop.settings import MultihopSettings
from cuegate_assets.pipeline.review_entries import ReviewEntry
from cuegate_assets.pipeline.stage import BarChartData, DagsterTableDisplaySpec
from cuegate_assets.tables import verl
from cuegate_assets.tables.store import TableStore

# The stages up to `keepers`, each with the unit of its rows.
FUNNEL_UNITS = {
    "videos": "videos",
    "video_splits": "videos",
    "captions_1080p": "segments",
    "passages": "passages",
    "scenes": "scenes",
    "facts": "facts",
    "scene_checks": "scenes",
    "pixel_checks": "facts",
    "candidates": "rows",
    "judge_verdicts": "rows",
    "solver_trials": "rows",
    "keepers": "rows",
}
ID_COLUMNS = ("question_id", "fact_id", "scene_id", "segment_id", "passage_id", "video_id")
SHOWN_COLUMNS = (
    *("video", "caption", "scene", "statement", "true_value", "false_value"),
    *("name", "variant", "question", "answer", "rollouts", "solved", "split"),
)
_MAX_HISTOGRAM_BINS = 15


def resolve_id_aliases(store: TableStore, id_or_path: str) -> list[str]:
    """Return the ids under which the tables may store `id_or_path`, which is an id or a video's path."""
    video_ids = store.scan_table_or_empty(VIDEOS).filter(video=id_or_path).collect()["video_id"]
    return [id_or_path, derive_file_id_from_path(id_or_path), *video_ids]


def select_example(keepers: pl.LazyFrame) -> pl.LazyFrame:
    """Return the prompt and the answer of the first keeper."""
    return keepers.head(1).select(verl.select_prompt_text(), verl.select_ground_truth())


def load_review_index(store: TableStore, multihop: MultihopSettings) -> MultihopReviewIndex:
    keepers, candidates = (
        scan_questions_in_current_schema(store, KEEPERS),
        scan_questions_in_current_schema(store, CANDIDATES),
    )
    facts, videos = store.scan_table_or_empty(PIXEL_CHECKS), store.scan_table_or_empty(VIDEOS)
    drops = store.read_drops_if_built(*FUNNEL_UNITS)
    return MultihopReviewIndex(keepers, candidates, facts, videos.collect(), drops, multihop.videos, multihop.policy)


def build_keepers_table_views(multihop: MultihopSettings) -> DagsterTableDisplaySpec:
    def load_sample_review_entries(store: TableStore) -> list[ReviewEntry]:
        full_index = load_review_index(store, multihop)
        sample_index = replace(
            full_index,
            keepers=full_index.keepers.head(2),
            candidates=full_index.candidates.head(0),
            drops=full_index.drops.clear(),
        )
        return sample_index.load_entries_with_evidence(sample_index.index)

    return DagsterTableDisplaySpec(
        _build_answer_and_difficulty_plots,
        load_sample_review_entries,
        checks=("then_rate", "blind_solver_rate", "answer_diversity"),
        funnel=FUNNEL_UNITS,
    )


def _build_answer_and_difficulty_plots(store: TableStore) -> Mapping[str, BarChartData]:
    answers = store.read("keepers", "answer")["answer"].to_list()
    answer_range = max(answers, default=0) - min(answers, default=0)
    bin_width = 10 * max(1, math.ceil(answer_range / _MAX_HISTOGRAM_BINS / 10))
    bins = Counter(answer // bin_width * bin_width for answer in answers)
    plots = {
        "answers": {f"{bin_start} to {bin_start + bin_width - 1}": count for bin_start, count in sorted(bins.items())}
    }
    metadata = store.read_metadata("solver_trials")
    if sample_size := sum(difficulty := metadata.notes.get("difficulty", [])):
        title = f"difficulty, in a sample of {sample_size:,} of {metadata.rows_in:,} rows"
        plots[title] = {f"solved {solved} times": count for solved, count in enumerate(difficulty)}
    return plots

"""The `multihop_release` stage: writes the keepers by split, their captions, and the dataset card."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.multihop.checks import summarize_checks_by_captioner
from cuegate_assets.datasets.multihop.drop_reasons import JUDGE_DROP_REASONS, REASON_DESCRIPTIONS
from cuegate_assets.datasets.multihop.questions.question_groups import QUESTION_KEY
from cuegate_assets.datasets.multihop.review_targets import DATASET, build_question_review_target
from cuegate_assets.datasets.multihop.schemas import KEEPERS
from cuegate_assets.datasets.multihop.stages.captions import build_caption_file_rows
from cuegate_assets.pipeline.provenance import ReleaseProvenance
from cuegate_assets.pipeline.review_entries import ReviewTarget
from cuegate_assets.release.cards import DatasetCard, format_markdown_table, format_value_counts_table
from cuegate_assets.release.publish import (
    ReleaseContents,
    ReleaseRowFormat,
    validate_release_table_not_empty,
    write_release_directory,
)
from cuegate_assets.review.decisions import ReviewDecisions
from cuegate_assets.tables.outcome import Outcome

_LIMITATIONS = (
    "Every label is model-labelled. An error that the captioning and the verifying model share gives a wrong answer.",
    "Facts were checked in the frames that `policy` gives. With fewer or smaller frames, some cannot be seen.",
    "A model that knows how stories usually go, and can spot a splice, has some advantage on the source row of a pair.",
)


def write_release(
    videos: pl.DataFrame,
    captions_1080p: pl.DataFrame,
    keepers: pl.DataFrame,
    candidates: pl.LazyFrame,
    policy: FramePolicy,
    license: str | None,
    credit: str | None,
    decisions: Path,
    provenance: ReleaseProvenance,
    output_directory: Path,
) -> Outcome:
    """Write the release's files to `output_directory`."""
    validate_release_table_not_empty("keepers", provenance)
    splits = {split: rows for split in ("train", "validation") if (rows := keepers.filter(split=split)).height}
    layout = {"default": {split: f"data/{split}-00000-of-00001.parquet" for split in splits}}
    tables = {layout["default"][split]: rows for split, rows in splits.items()}
    files = {"captions/captions_1080p.jsonl": build_caption_file_rows(videos, captions_1080p).write_ndjson().encode()}
    review_accuracy = ReviewDecisions(decisions, DATASET).compute_sampled_accuracy(
        _iter_question_review_targets(candidates)
    )
    card = DatasetCard(
        _build_card_introduction(keepers, provenance),
        _LIMITATIONS,
        KEEPERS,
        license,
        credit,
        review_accuracy,
        REASON_DESCRIPTIONS,
    )
    files["README.md"] = card.render_readme(layout, provenance)
    content_hashes = dict(videos.select("video", "content").iter_rows())
    row_format = ReleaseRowFormat("question_id", has_hops=True)
    return write_release_directory(
        ReleaseContents("multihop", files, tables, KEEPERS, row_format, layout, content_hashes, policy),
        provenance,
        output_directory,
    )


def _iter_question_review_targets(candidates: pl.LazyFrame) -> Iterator[ReviewTarget]:
    """Yield the review target of every candidate, because rejected questions also count towards review accuracy."""
    for key, video_id, text in candidates.select(QUESTION_KEY, "video_id", "question").collect().iter_rows():
        yield build_question_review_target(key, video_id, text)


def _build_card_introduction(keepers: pl.DataFrame, provenance: ReleaseProvenance) -> list[str]:
    judge_metadata = provenance.records["judge_verdicts"]
    drop_rates = (
        (code, f"{judge_metadata.drops.get(code, 0) / judge_metadata.rows_in:.1%}") for code in JUDGE_DROP_REASONS
    )
    return [
        "# Multi-hop video questions",
        f"{keepers.height:,} rows on {keepers['video_id'].n_unique():,} videos. Each question has several *hops*: "
        "conditions about the video, each of which gives one number if it holds and another if not. The answer is "
        "worked out from those numbers. A fair coin decided whether each condition holds, and no two ways to decide "
        "them share a total. "
        f"{keepers['pair_id'].drop_nulls().n_unique():,} questions are pairs: two rows with one text and two answers, "
        "over a passage and over the same frames in another order. "
        "`captions/captions_1080p.jsonl` has the captions that they were made from.",
        format_value_counts_table(keepers.select(pl.col("hops").explode().struct.field("kind")), "kind", "Hops"),
        format_markdown_table(["Judge's drop code", "Share of candidates"], drop_rates),
        format_markdown_table(
            ["Captioner", "Rows", "then_rate", "blind_solver_rate"], summarize_checks_by_captioner(keepers)
        ),
    ]

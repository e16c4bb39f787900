"""Ids and descriptions of the streaming review targets: rows and cues."""

import polars as pl

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.pipeline.review_entries import ReviewTarget

DATASET = "streaming"
VIDEO_KEY = pl.coalesce("content", "video")  # only a missing video is identified by its path
# Describes a row by its content. Unlike `sample_id`, it is independent of the split and the window length.
ROW_DESCRIPTION = pl.format("{} at {} s: {} Answer: {}", VIDEO_KEY, "video_end", "question", "ground_truth").alias(
    "about"
)


def build_cue_review_target(sample_id: str, row_description: str, cue: str) -> ReviewTarget:
    """Return the review target for `cue` on the row `sample_id`."""
    return ReviewTarget("cue", compute_cue_id(sample_id, cue), f"{row_description} Cue: {cue}")


def compute_cue_id(sample_id: str, cue: str) -> str:
    """Return `sample_id` followed by a hash of `cue`."""
    return f"{sample_id}/c-{compute_digest(cue)[:12]}"

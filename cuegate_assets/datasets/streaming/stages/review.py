"""The `streaming_review` stage, which writes a static review page."""

from pathlib import Path

import polars as pl

from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.streaming.display.review_entries import StreamingReviewIndex
from cuegate_assets.datasets.streaming.review_targets import DATASET
from cuegate_assets.review.page import write_static_review_page
from cuegate_assets.tables.outcome import Outcome
from cuegate_assets.video.decoder_pool import DecoderPool


def write_review_page(
    annotations: pl.DataFrame,
    verifiable_qa: pl.DataFrame,
    base_pool: pl.DataFrame,
    exclusions: pl.DataFrame,
    cues: pl.DataFrame,
    current: pl.LazyFrame,
    validation: pl.LazyFrame,
    drops: pl.DataFrame,
    decoders: DecoderPool,
    video_root: Path,
    policy: FramePolicy,
    output_directory: Path,
) -> Outcome:
    """Write the review page and its frames to `output_directory`."""
    kept_ids = pl.concat([current, validation]).select("sample_id").collect()
    review_index = StreamingReviewIndex(
        annotations, verifiable_qa, base_pool, exclusions, cues, kept_ids, drops, video_root, policy
    )
    return write_static_review_page(DATASET, review_index, decoders, output_directory)

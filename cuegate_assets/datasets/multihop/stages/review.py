"""The `multihop_review` stage: writes the static review page."""

from pathlib import Path

import polars as pl

from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.multihop.display.review_entries import MultihopReviewIndex
from cuegate_assets.datasets.multihop.review_targets import DATASET
from cuegate_assets.review.page import write_static_review_page
from cuegate_assets.tables.outcome import Outcome
from cuegate_assets.video.decoder_pool import DecoderPool


def write_multihop_review_page(
    keepers: pl.LazyFrame,
    candidates: pl.LazyFrame,
    pixel_checks: pl.LazyFrame,
    videos: pl.DataFrame,
    multihop_drops: pl.DataFrame,
    decoders: DecoderPool,
    video_root: Path,
    policy: FramePolicy,
    output_directory: Path,
) -> Outcome:
    """Write the review page and its thumbnails to `output_directory`."""
    review_index = MultihopReviewIndex(keepers, candidates, pixel_checks, videos, multihop_drops, video_root, policy)
    return write_static_review_page(DATASET, review_index, decoders, output_directory)

"""Assignment of `split` and `sample_id` to pool rows. Both depend on the video's content hash, never on its path."""

from pathlib import Path

import polars as pl

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.contamination.split_assignment import SplitAssigner
from cuegate_assets.contamination.split_store import SplitAssignmentSettings
from cuegate_assets.datasets.streaming.drop_reasons import StreamingDropReason
from cuegate_assets.datasets.streaming.review_targets import VIDEO_KEY
from cuegate_assets.tables.outcome import Outcome, sift
from cuegate_assets.video.decoder_pool import DecoderPool


def assign_row_splits_by_video(
    rows: pl.DataFrame, video_root: Path, options: SplitAssignmentSettings, decoders: DecoderPool
) -> Outcome:
    """Replace each row's declared `split` by its video's, and drop the rows of a video that bridges both splits.

    A row that is declared as validation stays there. `exclusions` removes it if its video is in training.
    """
    split, video = pl.col("split"), pl.col("video")
    is_held_out = split.eq_missing("validation")
    video_split = pl.when(is_held_out.all()).then(split.first()).when((split == "train").any()).then(pl.lit("train"))
    declared_splits = rows.drop_nulls("content").group_by("content").agg(video_split)
    content_hashes = dict(rows.select(video, "content").unique(maintain_order=True).iter_rows())
    results = SplitAssigner(
        options, video_root, content_hashes, decoders, dict(declared_splits.iter_rows())
    ).assign_splits()
    splits = video.replace_strict({path: result.split for path, result in results.items()}, return_dtype=pl.String)
    detail = video.replace_strict({path: result.detail for path, result in results.items()}, return_dtype=pl.String)
    rows = rows.with_columns(split=pl.when(is_held_out).then(split).otherwise(splits))
    return sift(rows, "record_id", {StreamingDropReason.IN_BOTH_SPLITS: (split.is_null(), detail)})


def add_sample_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """Set `sample_id` from each row's split, video content, window, question and answer."""
    columns = rows.select("split", VIDEO_KEY, "video_start", "video_end", "question", "ground_truth")
    sample_ids = [f"{split}-{compute_digest(*parts)[:16]}" for split, *parts in columns.iter_rows()]
    return rows.with_columns(sample_id=pl.Series(sample_ids, dtype=pl.String))

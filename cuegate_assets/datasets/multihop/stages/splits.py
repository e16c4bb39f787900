"""The `video_splits` stage: assigns each video to the training or the validation split."""

from pathlib import Path

import polars as pl

from cuegate_assets.contamination.split_store import SplitAssignmentSettings
from cuegate_assets.contamination.splits import VideosBySplit, assign_splits_matching_leader_dataset
from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.review_targets import DATASET
from cuegate_assets.datasets.multihop.schemas import VIDEO_SPLITS, VideoSplitRow
from cuegate_assets.tables.outcome import Drop, Outcome
from cuegate_assets.video.decoder_pool import DecoderPool


def assign_videos_to_dataset_splits(
    videos: pl.DataFrame,
    verifiable_qa: pl.DataFrame | None,
    decoders: DecoderPool,
    video_root: Path,
    other_root: Path,
    splits_path: Path,
    validation_fraction: float,
    pilot_size: int | None,
) -> Outcome:
    """Assign each video its stored split, else that of a related video in either dataset, else a random one."""
    other_assignments = (
        VideosBySplit({}, {}, other_root)
        if verifiable_qa is None
        else VideosBySplit.group_row_videos_by_split(verifiable_qa, other_root)
    )
    content_hashes = dict(videos.select("video", "content").iter_rows())
    split_options = SplitAssignmentSettings(splits_path, DATASET, validation_fraction, is_pilot=bool(pilot_size))
    assignments = assign_splits_matching_leader_dataset(
        content_hashes, video_root, split_options, other_assignments, decoders
    )

    def build_split_row(video_id: str, video: str) -> VideoSplitRow | Drop:
        split, explanation = assignments[video]
        if split is None:
            return Drop(video_id, MultihopDropReason.IN_BOTH_SPLITS, f"{video}: {explanation}")
        return VideoSplitRow(video_id=video_id, split=split, why=explanation)

    return Outcome.of(
        VIDEO_SPLITS, videos.height, (build_split_row(*row) for row in videos.select("video_id", "video").rows())
    )

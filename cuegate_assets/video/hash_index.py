"""Finding the pairs of videos that may share footage, in time and memory near linear in their number."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from cuegate_assets.video.fingerprint import MAX_DISTANCE, MIRROR_MASK, VideoFingerprint, find_frame_hash_change_indices

_HUB_COUNT = 4
_MIN_QUERY_CHANGE, _MIN_REFERENCE_CHANGE = 5, 2  # bits from the previous hash that was indexed
_MAX_PARTNERS = 4  # per video, among those of a lower index and again among the others
# Close hashes agree on a random 26 of their bits far more often than others do.
_MASKS = [sum(1 << int(bit) for bit in np.random.RandomState(seed).permutation(64)[:26]) for seed in range(48)]
_MAX_TRACK_PAIRS = 2  # per candidate
_BATCH_ROWS = 500_000  # hashes times masks in one join
_PAIR_COLUMNS = ["video", "video_right"]
_TRACK_PAIR_COLUMNS = [*_PAIR_COLUMNS, "track", "track_right", "is_mirrored"]


class FingerprintMatchCandidate(NamedTuple):
    """The indices of two tracks to compare in full."""

    query: int
    reference: int
    query_track: int
    reference_track: int
    is_mirrored: bool


def find_candidate_track_pairs(
    queries: Sequence[VideoFingerprint], references: Sequence[VideoFingerprint]
) -> list[FingerprintMatchCandidate]:
    """Return the best track pairs of each video and its best partners on the other side.

    Footage that many videos share, such as a channel's intro, would pair each with every other. So in a bucket only
    the first `_HUB_COUNT` videos of each side, the hubs, are paired with all of the other side. A pair's score favors
    small buckets, which puts a video's own copy above those that share only its intro.
    """
    left, right = (
        _build_frame_hash_table(queries, _MIN_QUERY_CHANGE),
        _build_frame_hash_table(references, _MIN_REFERENCE_CHANGE),
    )
    scores = _score_track_pairs_by_close_hashes(left.clear(), right.clear(), _MASKS[:1])
    batch_size = 1 + _BATCH_ROWS // (1 + left.height + right.height)
    for start in range(0, len(_MASKS), batch_size):
        batch_scores = _score_track_pairs_by_close_hashes(left, right, _MASKS[start : start + batch_size])
        scores = pl.concat([scores, batch_scores]).group_by(_TRACK_PAIR_COLUMNS).agg(pl.sum("score"))
        scores = _select_top_matches_per_video(scores, 4 * _MAX_PARTNERS)  # bounds the memory
    candidates = _select_top_matches_per_video(scores, _MAX_PARTNERS).group_by(_PAIR_COLUMNS).head(_MAX_TRACK_PAIRS)
    return [FingerprintMatchCandidate(*row) for row in candidates.select(_TRACK_PAIR_COLUMNS).iter_rows()]


def _select_top_matches_per_video(scores: pl.DataFrame, partner_count: int) -> pl.DataFrame:
    """Return the rows of `scores`, best first, in which either video is among the other's best partners.

    Partners of a lower index are ranked apart. Within one set, that links every copy to an earlier one, where the
    best partners alone could split a large group of copies into several.
    """
    scores = scores.sort(-pl.col("score"), *_TRACK_PAIR_COLUMNS)
    pairs = scores.select(*_PAIR_COLUMNS, is_lower=pl.col("video_right") < pl.col("video")).unique(maintain_order=True)
    is_best = pl.any_horizontal(
        pl.col(side).cum_count().over(side, "is_lower") <= partner_count for side in _PAIR_COLUMNS
    )
    return scores.join(pairs.filter(is_best), _PAIR_COLUMNS, "semi", maintain_order="left")


def _build_frame_hash_table(fingerprints: Sequence[VideoFingerprint], min_change: int) -> pl.DataFrame:
    """Return a row for each appearance or motion hash, as `bits`, with the appearance of its frame."""
    bits, appearances, owners, counts = [np.empty(0, np.uint64)], [np.empty(0, np.uint64)], [(0, 0)], [0]
    for video_index, fingerprint in enumerate(fingerprints):
        for track_index, track in enumerate(fingerprint.tracks):
            for entries, field in ((track, "appearance"), (track[track["motion"] != 0], "motion")):
                hashes = entries[field]
                indices = find_frame_hash_change_indices(hashes, min_change)
                bits.append(hashes[indices])
                appearances.append(entries["appearance"][indices])
                owners.append((video_index, track_index))
                counts.append(len(indices))
    videos, tracks = np.repeat(np.array(owners, np.uint32), counts, axis=0).T
    return pl.DataFrame(
        {"video": videos, "track": tracks, "bits": np.concatenate(bits), "appearance": np.concatenate(appearances)}
    )


def _assign_lsh_buckets(hashes: pl.DataFrame, masks: list[int]) -> pl.DataFrame:
    """Repeat each row for each of `masks`, with a bucket that is the same for a hash and its mirror image."""
    bits, ignored = hashes["bits"].to_numpy()[:, None], ~np.array(masks, np.uint64)
    buckets = np.minimum(bits | ignored, (bits ^ MIRROR_MASK) | ignored).ravel()
    rows = hashes if len(masks) == 1 else hashes[np.arange(hashes.height).repeat(len(masks))]
    return rows.with_columns(bucket=buckets)


def _score_track_pairs_by_close_hashes(left: pl.DataFrame, right: pl.DataFrame, masks: list[int]) -> pl.DataFrame:
    """Return the pairs of tracks that have close hashes in one bucket of one of `masks`, in either orientation."""
    left, right = _assign_lsh_buckets(left, masks), _assign_lsh_buckets(right, masks)
    right = _rank_videos_in_lsh_bucket(right.join(left, "bucket", "semi", maintain_order="left"))
    left = _rank_videos_in_lsh_bucket(left.join(right, "bucket", "semi", maintain_order="left"))
    is_hub = pl.col("rank") <= _HUB_COUNT
    hits = pl.concat(
        [left.join(right.filter(is_hub), "bucket"), left.filter(is_hub).join(right.filter(~is_hub), "bucket")]
    )
    is_close, is_mirrored = (
        pl.all_horizontal(
            (pl.col(name) ^ pl.col(f"{name}_right") ^ flip).bitwise_count_ones() <= MAX_DISTANCE
            for name in ("bits", "appearance")
        )
        for flip in (pl.lit(0, pl.UInt64), pl.lit(int(MIRROR_MASK), pl.UInt64))
    )
    score = 2**20 // pl.max_horizontal("size", "size_right").cast(pl.Int64)  # an integer, so that sums are exact
    return (
        hits.filter(is_close | is_mirrored)
        .with_columns(is_mirrored=~is_close)
        .group_by(_TRACK_PAIR_COLUMNS)
        .agg(score=score.sum())
    )


def _rank_videos_in_lsh_bucket(hashes: pl.DataFrame) -> pl.DataFrame:
    """Keep one row for each video and bucket, with the video's rank in the bucket and the bucket's size."""
    rows = hashes.unique(["bucket", "video"], keep="first", maintain_order=True).sort("bucket", maintain_order=True)
    sizes = rows["bucket"].rle().struct.field("len").to_numpy().astype(np.int64)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    return rows.with_columns(rank=np.arange(1, rows.height + 1) - starts, size=np.repeat(sizes, sizes))

"""The `passages` stage: splits each video into the spans that questions are asked about."""

import bisect
import itertools
import math
from collections.abc import Iterator

import polars as pl

from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.schemas import CAPTIONS, PASSAGES, VIDEOS, CaptionRow, PassageRow, VideoRow
from cuegate_assets.tables.outcome import Drop, Outcome
from cuegate_assets.tables.schema import partition_by_column

MAX_FRAME_INTERVAL_S = 2.0  # between consecutive sampled frames
MAX_SEGMENTS_PER_PASSAGE = 32  # bounds a passage's cost, and the number of scenes to distinguish
_CUT_MARGIN_S = 0.25  # cut detection lags by up to three frames
_EDGE_TOLERANCE_S = 0.1


def get_max_passage_duration_s(policy: FramePolicy) -> float:
    """Return the longest duration that `policy` samples with at most `MAX_FRAME_INTERVAL_S` between frames."""
    return MAX_FRAME_INTERVAL_S * (policy.max_frames // 2 * 2 - 1)


def split_into_passages(
    captions: list[CaptionRow], cuts: list[float], max_duration_s: float, max_characters: int
) -> Iterator[range]:
    """Yield the segment indices of each passage. Passages have similar lengths, and end at a nearby hard cut if any.

    A passage never includes an uncaptioned gap, because any scene could occur in it.
    """
    gaps = [
        index
        for index in range(1, len(captions))
        if captions[index]["start"] - captions[index - 1]["end"] > _EDGE_TOLERANCE_S
    ]
    # The fraction of each limit (duration, segment count, characters) that each segment uses.
    limit_fractions = [
        (
            (caption["end"] - caption["start"]) / max_duration_s,
            1 / MAX_SEGMENTS_PER_PASSAGE,
            len(caption["caption"]) / max_characters,
        )
        for caption in captions
    ]
    prefix_sums = [list(itertools.accumulate(column, initial=0.0)) for column in zip(*limit_fractions, strict=True)]
    starts_at_cut = [is_near_cut(caption["start"], cuts) for caption in captions]

    def compute_passage_limit_utilization(first: int, stop: int) -> float:
        return round(max(prefix_sum[stop] - prefix_sum[first] for prefix_sum in prefix_sums), 6)

    for first, last_stop in itertools.pairwise([0, *gaps, len(captions)]):
        while (remaining := compute_passage_limit_utilization(first, last_stop)) > 1 and last_stop - first > 1:
            target = remaining / math.ceil(remaining)
            stops = [
                first + 1,
                *itertools.takewhile(
                    lambda index: compute_passage_limit_utilization(first, index) <= 1,  # noqa: B023
                    range(first + 2, last_stop),
                ),
            ]
            stops_at_cuts = [
                stop
                for stop in stops
                if starts_at_cut[stop] and compute_passage_limit_utilization(first, stop) >= target / 2
            ]
            stop = min(
                (abs(compute_passage_limit_utilization(first, stop) - target), stop) for stop in stops_at_cuts or stops
            )[1]
            yield range(first, stop)
            first = stop
        yield range(first, last_stop)


def is_near_cut(time: float, sorted_cuts: list[float]) -> bool:
    index = bisect.bisect_left(sorted_cuts, time - _EDGE_TOLERANCE_S)
    return index < len(sorted_cuts) and sorted_cuts[index] <= time + _EDGE_TOLERANCE_S


def _build_passage_row(
    video: VideoRow, passage_index: int, captions: list[CaptionRow], segment_indices: range
) -> PassageRow:
    edges = [*(captions[index]["start"] for index in segment_indices), captions[segment_indices[-1]]["end"]]
    is_at_video_end = edges[-1] > video["duration_s"] - _EDGE_TOLERANCE_S
    return PassageRow(
        passage_id=f"{video['video_id']}/p{passage_index}",
        video_id=video["video_id"],
        start=edges[0],
        end=video["duration_s"] if is_at_video_end else round(edges[-1] - _CUT_MARGIN_S, 4),
        first_segment=segment_indices[0],
        edges=edges,
        cuts=[edge for edge in edges if is_near_cut(edge, video["cuts"])],
    )


def split_videos_into_passages(
    videos: pl.DataFrame,
    captions_1080p: pl.DataFrame,
    splits_long_videos: bool,
    policy: FramePolicy,
    context_characters: int,
    min_segment_count: int,
) -> Outcome:
    """Split each video into passages, or make it a single passage if `is_cut` is false.

    A passage with fewer than `min_segment_count` segments is recorded as a drop.
    """
    by_video = partition_by_column(captions_1080p, "video_id")
    max_duration_s = get_max_passage_duration_s(policy)

    def iter_passage_rows_and_drops() -> Iterator[PassageRow | Drop]:
        for video in (video for video in VIDEOS.iter_rows(videos) if video["video_id"] in by_video):
            captions = CAPTIONS.rows(by_video[video["video_id"]])
            index_ranges = split_into_passages(captions, video["cuts"], max_duration_s, context_characters)
            for passage_index, segment_indices in enumerate(
                index_ranges if splits_long_videos else [range(len(captions))]
            ):
                passage = _build_passage_row(video, passage_index, captions, segment_indices)
                if len(segment_indices) >= min_segment_count:
                    yield passage
                else:
                    detail = f"{passage['start']:.1f}–{passage['end']:.1f} s has {len(segment_indices)}"
                    detail += f" of the {min_segment_count} segments that a question needs"
                    yield Drop(passage["passage_id"], MultihopDropReason.TOO_SHORT, detail)

    return Outcome.of(PASSAGES, None, iter_passage_rows_and_drops())


def group_captions_by_passage(passages: pl.DataFrame, captions: pl.DataFrame) -> dict[str, pl.DataFrame]:
    by_video = partition_by_column(captions, "video_id")
    segment_ranges = passages.select(
        "passage_id", "video_id", "first_segment", pl.col("edges").list.len() - 1
    ).iter_rows()
    return {passage_id: by_video[video_id].slice(first, count) for passage_id, video_id, first, count in segment_ranges}

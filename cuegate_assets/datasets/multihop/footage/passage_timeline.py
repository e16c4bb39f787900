"""Span arithmetic and a passage's sampled frames: which frames show a scene, and how uncertain its boundaries are."""

import bisect
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.multihop.schemas import PassageRow, VideoRow
from cuegate_assets.video.clips import TimeSpan, build_training_clip, compute_sampled_frame_count, create_unedited_clip
from cuegate_assets.video.frames import Clip, sample_uniform_times

CUT_LAG_S = 0.15  # cut detection lags by up to three frames
_END_EPSILON_S = 0.001


def merge_spans(spans: Iterable[TimeSpan]) -> list[TimeSpan]:
    """Return `spans` sorted by start, with overlapping and adjacent spans merged."""
    merged: list[TimeSpan] = []
    for span in sorted(spans, key=lambda span: span["start"]):
        if merged and span["start"] <= merged[-1]["end"]:
            merged[-1]["end"] = max(merged[-1]["end"], span["end"])
        else:
            merged.append(TimeSpan(start=span["start"], end=span["end"]))
    return merged


def is_overlapping(first: TimeSpan, second: TimeSpan) -> bool:
    return first["start"] < second["end"] and second["start"] < first["end"]


def get_span_midpoint(span: TimeSpan) -> float:
    return (span["start"] + span["end"]) / 2


def get_playback_position(spans: Sequence[TimeSpan], time: float) -> tuple[int, float]:
    """Return a key that sorts the source `time` by playback order. Raise `ValueError` if no span contains it."""
    for index, span in enumerate(spans):
        if span["start"] <= time < span["end"]:
            return index, time
    raise ValueError(f"time {time} s is outside the clip's spans {list(spans)}")


def expand_span(passage: PassageRow, span: TimeSpan) -> TimeSpan:
    """Return the widest span that a scene at `span` may cover.

    A boundary that is not a hard cut is uncertain, so it is extended over the neighbouring segment.
    """
    edges, cuts = passage["edges"], passage["cuts"]
    before = edges[max(0, bisect.bisect_left(edges, span["start"]) - 1)]
    after = edges[min(len(edges) - 1, bisect.bisect_right(edges, span["end"]))]
    return TimeSpan(
        start=span["start"] - CUT_LAG_S if span["start"] in cuts else before,
        end=span["end"] if span["end"] in cuts else after,
    )


class PassageFrameTimes:
    """The times of the frames that the frame policy samples from one passage."""

    def __init__(self, passage: PassageRow, policy: FramePolicy) -> None:
        self.passage, self._policy = passage, policy
        self.full_span = TimeSpan(start=passage["start"], end=passage["end"])
        sample_times = sample_uniform_times(
            passage["start"], passage["end"], compute_sampled_frame_count(passage["end"] - passage["start"], policy)
        )
        # Spans are half-open, so the last frame must precede the end time to belong to one.
        self.times = [*sample_times[:-1], passage["end"] - _END_EPSILON_S]

    def get_frame_indices(self, span: TimeSpan) -> range:
        """Return the indices of the sampled frames inside `span`."""
        return range(bisect.bisect_left(self.times, span["start"]), bisect.bisect_left(self.times, span["end"]))

    def build_clip_for_span(self, video_root: Path, video: VideoRow, span: TimeSpan) -> Clip | None:
        """Return a clip of the training frames inside `span`, with their training timestamps, or None if empty."""
        has_next_span = span["end"] < self.full_span["end"]
        frame_indices = self.get_frame_indices(
            TimeSpan(start=span["start"], end=span["end"] - CUT_LAG_S) if has_next_span else span
        )
        if not frame_indices:
            return None
        full_clip = build_training_clip(
            video_root, video["content"], create_unedited_clip(video["video"], **self.full_span), self._policy
        )
        frame_slice = slice(frame_indices.start, frame_indices.stop)
        return replace(
            full_clip, times=full_clip.times[frame_slice], labels=full_clip.labels and full_clip.labels[frame_slice]
        )

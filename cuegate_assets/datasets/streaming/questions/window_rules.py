"""Rules for a window's start and maximum length, and for windows that cannot contain what the question refers to.

The expressions read the columns that `add_time_reference_columns` adds.
"""

import math
import sys

import polars as pl

from cuegate_assets.config.video import FramePolicy
from cuegate_assets.datasets.streaming.drop_reasons import QuestionIssue
from cuegate_assets.datasets.streaming.questions.question_references import add_time_reference_columns
from cuegate_assets.video.clips import compute_sampled_frame_count

MAX_FRAME_INTERVAL_S = 4
_NAMED_TIME_TOLERANCE_S = 0.5  # a question rounds the time that it names
_LENGTH_TOLERANCE_S = 1e-3
_START, _END, _NAMED_TIME = pl.col("video_start"), pl.col("video_end"), pl.col("named_time_s")
_HAS_OWN_START = pl.col("has_own_start").fill_null(False)
_REFERS_TO_START = pl.col("asks_about_start") | _NAMED_TIME.is_not_null()
_NEEDS_HISTORY = ~_HAS_OWN_START & (_REFERS_TO_START | (pl.col("lookback_s") > _END - _START))


def compute_max_window_s_for_policy(policy: FramePolicy) -> float:
    """Return the length of the longest window in which `policy` takes a frame every `MAX_FRAME_INTERVAL_S`."""
    if policy.fps * MAX_FRAME_INTERVAL_S < 1:
        return 0
    return MAX_FRAME_INTERVAL_S * (compute_sampled_frame_count(sys.maxsize, policy) - 1)


def is_invalid_time_window(start: pl.Expr, end: pl.Expr, max_length_s: float | pl.Expr = math.inf) -> pl.Expr:
    """Match windows that start before 0, end before their start, or are longer than `max_length_s`."""
    return (start < 0) | (end < start) | (end - start > max_length_s + _LENGTH_TOLERANCE_S)


def extend_window_start_for_history(max_history_s: float) -> pl.Expr:
    """Return `video_start`, or 0 where the question needs the video from its start and that fits `max_history_s`."""
    return pl.when(_NEEDS_HISTORY & _END.le(max_history_s)).then(0.0).otherwise(_START).alias("video_start")


def get_max_window_length(window_s: float, max_history_s: float) -> pl.Expr:
    """Return each row's maximum window length in seconds."""
    is_from_zero = (_START == 0) & (_REFERS_TO_START | (pl.col("lookback_s") > window_s))
    return (
        pl.when(_HAS_OWN_START)
        .then(_END - _START)
        .when(is_from_zero)
        .then(float(max(window_s, max_history_s)))
        .otherwise(float(window_s))
    )


def find_out_of_window_references(pool: pl.DataFrame, window_s: float) -> list[tuple[str, str, str]]:
    """Return (`sample_id`, reason, detail) for each row of `pool` whose window lacks what its question refers to."""
    # A window of exactly `window_s` was probably cut after the question was written, so "the start" may precede it.
    is_precut = (_END - _START - window_s).abs() < _LENGTH_TOLERANCE_S
    rules = {
        QuestionIssue.TIME_AFTER_QUESTION: (
            _NAMED_TIME > _END + _NAMED_TIME_TOLERANCE_S,
            pl.format("it names {} s, and is asked at {} s", _NAMED_TIME, _END),
        ),
        QuestionIssue.AMBIGUOUS_TIME: (
            _HAS_OWN_START & (_START > 0) & (_NAMED_TIME.is_not_null() | (is_precut & pl.col("asks_about_start"))),
            pl.format("it refers to a time or to the start, and its record's window starts at {} s", _START),
        ),
        QuestionIssue.DISTANT_PAST: (
            _NEEDS_HISTORY & (_START > 0),
            pl.format(
                f"a window from 0 s to {{}} s has less than one frame every {MAX_FRAME_INTERVAL_S} s under "
                "streaming.policy (max_frames, fps)",
                _END,
            ),
        ),
    }
    rows = add_time_reference_columns(pool)
    return [
        (sample_id, issue.value, text)
        for issue, (condition, detail) in rules.items()
        for sample_id, text in rows.filter(condition).select("sample_id", detail).iter_rows()
    ]

"""The stages from `annotations` to `base_pool`: verifiability filters, selection by pass rate, and deduplication."""

import os
from pathlib import Path

import polars as pl

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.text import CONTROL_TOKEN
from cuegate_assets.contamination.split_store import SplitAssignmentSettings
from cuegate_assets.datasets.streaming.drop_reasons import StreamingDropReason
from cuegate_assets.datasets.streaming.questions.question_references import add_time_reference_columns
from cuegate_assets.datasets.streaming.questions.row_identity import add_sample_ids, assign_row_splits_by_video
from cuegate_assets.datasets.streaming.questions.window_rules import (
    extend_window_start_for_history,
    get_max_window_length,
    is_invalid_time_window,
)
from cuegate_assets.datasets.streaming.review_targets import DATASET, ROW_DESCRIPTION
from cuegate_assets.datasets.streaming.schemas import VerifiableAnswerFormat
from cuegate_assets.pipeline.pilot import (
    assign_random_sampling_ranks,
    get_video_file_sizes,
    select_lowest_ranked_videos,
)
from cuegate_assets.readers.paths import resolve_video_aliases_to_files
from cuegate_assets.review.decisions import ReviewDecisions
from cuegate_assets.tables.outcome import Outcome, sift
from cuegate_assets.video.decoder_pool import DecodeJob, DecoderPool
from cuegate_assets.video.probe import read_duration


def build_verifiable_question_table(
    annotations: pl.DataFrame,
    decoders: DecoderPool,
    video_root: Path,
    window_s: float,
    max_history_s: float,
    splits_path: Path,
    validation_fraction: float,
    pilot_size: int | None,
) -> Outcome:
    """Keep the questions that the reward can verify, and resolve each one's video, split and `sample_id`.

    A question without a time is asked at its video's end, and is kept only if the whole video fits the window.
    A question about the distant past gets a window from 0, if that is at most `max_history_s` long.
    Raise `UsageError` if most videos are missing.
    """
    verifiable = drop_unverifiable_rows(annotations)
    rows = resolve_video_paths(verifiable.kept, video_root)
    rows = sample_pilot_rows(rows, video_root, pilot_size)
    unsampled_count = verifiable.kept.height - rows.height
    content_hashes = decoders.hash_files(video_root, rows["video"].unique(maintain_order=True).to_list())
    untimed_videos = [
        path for path in rows.filter(pl.col("video_end").is_null())["video"].unique().sort() if path in content_hashes
    ]
    results = decoders.run_jobs_with_cache(
        "Reading videos", read_duration, [DecodeJob(video_root / path, content_hashes[path]) for path in untimed_videos]
    )
    durations_s = {
        path: round(result, 6)
        for path, result in zip(untimed_videos, results, strict=True)
        if isinstance(result, float)
    }
    video = pl.col("video")
    # A video with an unknown duration gets an empty window, so that `preflight` excludes it with the actual reason.
    end = pl.coalesce(
        "video_end", video.replace_strict(durations_s, default=None, return_dtype=pl.Float64), "video_start"
    )
    rows = rows.with_columns(end, content=video.replace_strict(content_hashes, default=None, return_dtype=pl.String))
    split_options = SplitAssignmentSettings(splits_path, DATASET, validation_fraction, is_pilot=bool(pilot_size))
    assigned = assign_row_splits_by_video(rows, video_root, split_options, decoders)
    rows = add_time_reference_columns(add_sample_ids(assigned.kept)).with_columns(
        extend_window_start_for_history(max_history_s)
    )
    detail = pl.format("the question has no time, and the video's {} s do not fit streaming.window_s", "video_end")
    is_too_long = is_invalid_time_window(
        pl.col("video_start"), pl.col("video_end"), get_max_window_length(window_s, max_history_s)
    )
    within_limit = sift(rows, "record_id", {StreamingDropReason.VIDEO_TOO_LONG: (is_too_long, detail)})
    return Outcome(
        annotations.height - unsampled_count, within_limit.kept, verifiable.drops + assigned.drops + within_limit.drops
    )


def sample_pilot_rows(rows: pl.DataFrame, video_root: Path, pilot_size: int | None) -> pl.DataFrame:
    """Return the `rows` on a pilot's videos, or all if `pilot_size` is None, each with its video's `draw`."""
    draws = select_lowest_ranked_videos(
        assign_random_sampling_ranks(get_video_file_sizes(video_root, rows["video"].unique())), pilot_size
    )
    draw = pl.col("video").replace_strict(draws, default=None, return_dtype=pl.Int64)
    return rows.with_columns(draw=draw).drop_nulls("draw")


def drop_unverifiable_rows(annotations: pl.DataFrame) -> Outcome:
    """Drop the rows of `annotations` whose answer cannot be verified, or whose window or question is invalid."""
    start, end, question = pl.col("video_start"), pl.col("video_end"), pl.col("question")
    return sift(
        annotations,
        "record_id",
        {
            StreamingDropReason.UNVERIFIABLE_FORMAT: (
                ~pl.col("response_format").is_in([name.value for name in VerifiableAnswerFormat]),
                pl.col("response_format"),
            ),
            StreamingDropReason.ANSWER_AFTER_QUESTION: (
                pl.col("answered_later"),
                pl.lit("the window cannot hold the evidence"),
            ),
            StreamingDropReason.UNPARSED_ANSWER: (pl.col("ground_truth").is_null(), pl.col("answer")),
            StreamingDropReason.BAD_WINDOW: (is_invalid_time_window(start, end), pl.format("{} s to {} s", start, end)),
            StreamingDropReason.MALFORMED_RECORD: (question == "", pl.lit("the question is empty")),
            StreamingDropReason.MEDIA_TAG: (question.str.contains(CONTROL_TOKEN.pattern), question),
        },
    )


def resolve_video_paths(rows: pl.DataFrame, video_root: Path) -> pl.DataFrame:
    """Return `rows` with video ids and alternative spellings resolved to paths. Raise if most videos are missing."""
    names = rows["video"].unique(maintain_order=True).to_list()
    unresolved = [name for name in names if not os.path.isfile(f"{video_root}/{name}")]
    resolved_paths = resolve_video_aliases_to_files(video_root, unresolved)
    if 2 * len(missing := [name for name in unresolved if name not in resolved_paths]) > len(names):
        raise UsageError(
            f"{len(missing):,} of {len(names):,} videos are missing, such as {video_root / missing[0]}. "
            "Correct streaming.video_root, or map the paths with streaming.rewrite_prefixes."
        )
    return rows.with_columns(pl.col("video").replace(resolved_paths))


def build_pool(
    verifiable_qa: pl.DataFrame, pass_rates: pl.DataFrame, drops: pl.DataFrame, deduplicate_on: str, decisions: Path
) -> Outcome:
    """Select rows by pass rate, and drop duplicates and the rows that a reviewer rejected.

    `drops` are the rows that `pass_rates` could not score.
    """
    review_decisions = ReviewDecisions(decisions, DATASET)
    student, teacher = pl.col("student"), pl.col("teacher")
    scored = verifiable_qa.join(pass_rates.drop("sample_id"), "record_id", "left", maintain_order="left")
    input_rows = scored.filter((pl.col("select") == "all") | student.is_not_null())
    score_detail = pl.format("student {}, teacher {} of {}", student, teacher, "samples")
    duplicate_key = (
        pl.struct("sample_id") if deduplicate_on == "window" else pl.struct("split", "question", "ground_truth")
    )
    review_keys = input_rows.select("sample_id", ROW_DESCRIPTION).iter_rows()
    outcome = sift(
        input_rows.with_columns(
            is_rejected=pl.Series(
                [review_decisions.is_marked_wrong(*review_key) for review_key in review_keys], dtype=pl.Boolean
            )
        ),
        "record_id",
        {
            StreamingDropReason.REJECTED_BY_REVIEWER: (pl.col("is_rejected"), pl.lit("it was marked wrong")),
            StreamingDropReason.TEACHER_BELOW_STUDENT: (teacher < student, score_detail),
            StreamingDropReason.BOTH_PERFECT: (student == pl.col("samples"), score_detail),
            StreamingDropReason.DUPLICATE: (
                ~duplicate_key.is_first_distinct(),
                "a copy of " + pl.col("source_place").first().over(duplicate_key),
            ),
        },
    )
    return Outcome(verifiable_qa.height - drops.height, outcome.kept, outcome.drops)


def list_dropped_questions(annotations: pl.DataFrame, verifiable_qa: pl.DataFrame, drops: pl.DataFrame) -> Outcome:
    """List the questions dropped before `base_pool`. A record without a `sample_id` uses its `record_id` instead."""
    columns = ("source_file", "source_row_id")
    rows = pl.concat(table.select("sample_id", *columns, id="record_id") for table in (verifiable_qa, annotations))
    joined = drops.join(rows.unique("id", keep="first"), "id", "left", maintain_order="left")
    locations = (pl.coalesce(column, f"{column}_right") for column in columns)
    return Outcome.made(joined.with_columns(*locations, sample_id=pl.coalesce("sample_id", "id")))

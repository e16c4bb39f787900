"""The `exclusions` stage, which collects all reasons to exclude a pool row from the training tables."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

from cuegate_assets.contamination.fingerprint_sets import find_train_validation_video_overlap
from cuegate_assets.contamination.splits import VideosBySplit
from cuegate_assets.datasets.streaming.drop_reasons import ExclusionReason, QuestionIssue
from cuegate_assets.tables.outcome import Outcome
from cuegate_assets.video.decoder_pool import DecoderPool

FindingTuple = tuple[str, str, str]  # sample_id, reason, detail
_EXCLUSIONS_BY_ISSUE: dict[str, ExclusionReason] = {
    QuestionIssue.MISSING_OPTIONS: ExclusionReason.UNANSWERABLE,
    QuestionIssue.ANSWER_NOT_IN_OPTIONS: ExclusionReason.UNANSWERABLE,
    QuestionIssue.REPEATED_ANSWER: ExclusionReason.UNANSWERABLE,
    QuestionIssue.CONFLICTING_ANSWERS: ExclusionReason.CONFLICTING_ANSWERS,
    QuestionIssue.DISTANT_PAST: ExclusionReason.DISTANT_PAST,
    QuestionIssue.TIME_AFTER_QUESTION: ExclusionReason.TIME_AFTER_QUESTION,
    QuestionIssue.AMBIGUOUS_TIME: ExclusionReason.AMBIGUOUS_TIME,
    QuestionIssue.FOLLOW_UP: ExclusionReason.FOLLOW_UP,
}


def join_findings_with_source_locations(pool: pl.DataFrame, row_findings: Iterable[FindingTuple]) -> pl.DataFrame:
    """Return `row_findings` as a table with each row's source location, in the order of `pool`."""
    frame = pl.DataFrame(list(row_findings), dict.fromkeys(("sample_id", "reason", "detail"), pl.String), orient="row")
    locations = pool.select("sample_id", "source_file", "source_row_id")
    return locations.join(frame, "sample_id", maintain_order="left_right")


def _find_rows_sharing_training_video(pool: pl.DataFrame, training_matches: Mapping[str, str]) -> list[FindingTuple]:
    """Return a finding for each validation row whose video has the same source as a video in training."""
    return [
        (sample_id, ExclusionReason.SHARES_TRAINING_VIDEO.value, f"training has {training_matches[video]}")
        for sample_id, video in pool.filter(split="validation").select("sample_id", "video").iter_rows()
        if video in training_matches
    ]


def list_exclusions(
    base_pool: pl.DataFrame,
    verifiable_qa: pl.DataFrame,
    preflight: pl.DataFrame,
    benchmark_overlaps: pl.DataFrame,
    known_issues: pl.DataFrame,
    decoders: DecoderPool,
    video_root: Path,
    excluded_reasons: list[ExclusionReason],
) -> Outcome:
    """List the upstream findings whose reason is in `applied`, with one row for each pool row and reason.

    The videos' splits come from `verifiable_qa`, which the other dataset also follows.
    """
    split_videos = VideosBySplit.group_row_videos_by_split(verifiable_qa, video_root)
    overlap = find_train_validation_video_overlap(decoders, video_root, split_videos.train, split_videos.validation)
    all_findings: list[FindingTuple] = [
        *preflight.filter(pl.col("verdict") != "ok").select("sample_id", "verdict", "detail").iter_rows(),
        *benchmark_overlaps.select("sample_id", "reason", "detail").iter_rows(),
        *_find_rows_sharing_training_video(base_pool, overlap.shared),
        *(
            (sample_id, _EXCLUSIONS_BY_ISSUE[issue].value, detail)
            for sample_id, issue, detail in known_issues.select("sample_id", "reason", "detail").iter_rows()
            if issue in _EXCLUSIONS_BY_ISSUE
        ),
    ]
    exclusions = join_findings_with_source_locations(
        base_pool, (finding for finding in all_findings if finding[1] in excluded_reasons)
    )
    details = pl.col("detail").str.join("; ")
    return Outcome.made(
        exclusions.group_by(pl.exclude("detail"), maintain_order=True).agg(details), undecided_videos=overlap.undecided
    )

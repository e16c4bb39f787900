"""The tables that a trainer reads: legacy, grpo, current, balanced and validation."""

from enum import StrEnum

import polars as pl

from cuegate_assets.common.text import REDACTED_EMAIL
from cuegate_assets.datasets.streaming.cues.cue_issues import find_rows_lacking_window_evidence
from cuegate_assets.datasets.streaming.drop_reasons import CueStatus, ExclusionReason, QuestionIssue
from cuegate_assets.datasets.streaming.questions.prompt_suffixes import (
    DIRECT_ANSWER_INSTRUCTIONS,
    append_cue_to_question,
)
from cuegate_assets.tables.outcome import Drop, Outcome
from cuegate_assets.tables.verl import build_verl_reward_spec_expr, build_video_user_prompt_expr, build_videos_column
from cuegate_assets.video.clips import QwenVideoArgument, build_rendered_clip_video_argument, create_unedited_clip

# Each table's split, and the exclusions that it does not apply.
TABLE_MEMBERSHIP: dict[str, tuple[str, list[ExclusionReason]]] = {
    "legacy": ("train", list(ExclusionReason)),
    "grpo": ("train", [ExclusionReason.BENCHMARK_OVERLAP]),
    "current": ("train", []),
    "balanced": ("train", []),
    "validation": ("validation", []),
}
_REASONS_BY_VALUE: dict[str, StrEnum] = {
    reason.value: reason for reason in (*ExclusionReason, QuestionIssue.GUESSABLE, CueStatus.EVIDENCE_NOT_IN_WINDOW)
}


def _add_clip_and_videos_columns(rows: pl.DataFrame, preflight: pl.DataFrame) -> pl.DataFrame:
    """Add `clip` and `videos`. `videos` names the source file only if a loader decodes that window correctly."""
    rows = rows.join(preflight.select("sample_id", "source_end"), "sample_id", "left", maintain_order="left")
    start, end = pl.col("video_start"), pl.col("video_end")
    windows = rows.select("video", "content", start, end, "source_end").iter_rows()
    entries = [
        build_rendered_clip_video_argument(
            "streaming", content_hash or video, create_unedited_clip(video, start_s, end_s)
        )
        if source_end is None
        else QwenVideoArgument(video=video, video_start=start_s, video_end=source_end)
        for video, content_hash, start_s, end_s, source_end in windows
    ]
    return rows.with_columns(
        videos=build_videos_column(entries),
        clip=pl.struct(source="video", spans=pl.concat_list(pl.struct(start=start, end=end))),
    )


def _build_training_table(
    table_name: str,
    pool: pl.DataFrame,
    preflight: pl.DataFrame,
    exclusions: pl.DataFrame,
    cues: pl.DataFrame | None = None,
) -> Outcome:
    """Return the split of `pool` for `table_name`, minus the exclusions that it applies, with the four prompts."""
    split, ignored_reasons = TABLE_MEMBERSHIP[table_name]
    rows = pool.filter(split=split)
    excluded = (
        exclusions.filter(~pl.col("reason").is_in([reason.value for reason in ignored_reasons]))
        .join(rows, "sample_id", "semi", maintain_order="left")
        .unique("sample_id", keep="first", maintain_order=True)
    )
    kept = _add_clip_and_videos_columns(rows.join(excluded, "sample_id", "anti", maintain_order="left"), preflight)
    if cues is None:
        kept = kept.with_columns(cue_text=pl.lit(None, pl.String))
    else:
        kept = kept.join(cues.select("sample_id", "cue_text"), "sample_id", "left", maintain_order="left")
    question, cue = pl.col("question"), pl.col("cue_text")
    kept = kept.with_columns(
        prompt=build_video_user_prompt_expr(question),
        teacher_prompt=build_video_user_prompt_expr(append_cue_to_question(question, cue).fill_null(question)),
        raw_reference_prompt=build_video_user_prompt_expr(question),
        empty_reference_prompt=build_video_user_prompt_expr(
            append_cue_to_question(question, cue.str.head(0)).fill_null(question)
        ),
        reward_model=build_verl_reward_spec_expr(pl.col("ground_truth")),
        cue_available=cue.is_not_null(),
        privacy_redacted=pl.col("privacy_redacted") | cue.str.contains(REDACTED_EMAIL, literal=True).fill_null(False),
    )
    drop_rows = excluded.select("sample_id", "reason", "detail").iter_rows()
    return Outcome(
        rows.height,
        kept,
        [Drop(sample_id, _REASONS_BY_VALUE[reason], detail) for sample_id, reason, detail in drop_rows],
    )


def build_legacy_table(
    base_pool: pl.DataFrame, preflight: pl.DataFrame, exclusions: pl.DataFrame, cues: pl.DataFrame
) -> Outcome:
    """Return every training row with its cue, including excluded rows."""
    return _build_training_table("legacy", base_pool, preflight, exclusions, cues)


def build_grpo_table(base_pool: pl.DataFrame, preflight: pl.DataFrame, exclusions: pl.DataFrame) -> Outcome:
    """Return the valid training rows, including benchmark overlaps, with a direct-answer instruction."""
    return _build_training_table("grpo", _append_direct_answer_instruction(base_pool), preflight, exclusions)


def _append_direct_answer_instruction(pool: pl.DataFrame) -> pl.DataFrame:
    suffix = pl.col("response_format").replace_strict(DIRECT_ANSWER_INSTRUCTIONS, return_dtype=pl.String)
    return pool.with_columns(pl.col("question") + suffix)


def build_current_table(
    base_pool: pl.DataFrame, preflight: pl.DataFrame, exclusions: pl.DataFrame, cues: pl.DataFrame
) -> Outcome:
    """Return the training rows that have no exclusion, with their cues."""
    return _build_training_table("current", base_pool, preflight, exclusions, cues)


def build_balanced_table(
    base_pool: pl.DataFrame,
    preflight: pl.DataFrame,
    exclusions: pl.DataFrame,
    guessable_rows: pl.DataFrame,
    cues: pl.DataFrame,
) -> Outcome:
    """Return `current` without guessable rows and rows that lack evidence, with a direct-answer instruction."""
    omitted = pl.concat([exclusions, find_rows_lacking_window_evidence(base_pool, cues), guessable_rows])
    return _build_training_table("balanced", _append_direct_answer_instruction(base_pool), preflight, omitted, cues)


def build_validation_table(base_pool: pl.DataFrame, preflight: pl.DataFrame, exclusions: pl.DataFrame) -> Outcome:
    """Return the validation rows that have no exclusion."""
    return _build_training_table("validation", base_pool, preflight, exclusions)

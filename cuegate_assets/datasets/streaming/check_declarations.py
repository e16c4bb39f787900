"""Declarations of the streaming checks: each check's name, input tables, and whether it is blocking."""

import polars as pl

from cuegate_assets.datasets.streaming import checks
from cuegate_assets.datasets.streaming.cues.cue_issues import find_rows_lacking_window_evidence
from cuegate_assets.datasets.streaming.drop_reasons import ExclusionReason
from cuegate_assets.datasets.streaming.questions.question_references import add_time_reference_columns
from cuegate_assets.datasets.streaming.questions.window_rules import (
    compute_max_window_s_for_policy,
    get_max_window_length,
)
from cuegate_assets.datasets.streaming.settings import StreamingSettings
from cuegate_assets.pipeline.stage import Check
from cuegate_assets.tables.checks import CheckStatus
from cuegate_assets.tables.store import TableStore

CUE_COVERAGE_CHECK = Check(
    "cue_coverage",
    "The share of rows that got a cue.",
    lambda store: checks.check_cue_coverage(store.read("cues")),
    blocking=True,
)
CUE_GAIN_CHECK = Check(
    "cue_gain",
    "The teacher's accuracy on the video with the cue minus without it.",
    lambda store: checks.check_cue_gain(store.read("teacher_trials")),
    waits_for="teacher_trials",
)
CUE_LEAK_CHECK = Check(
    "cue_leak",
    "A blind model's accuracy with the cue minus without it.",
    lambda store: checks.check_cue_leak(store.read("cue_trials")),
    waits_for="cue_trials",
)


def declare_text_shortcut_checks(table_name: str) -> list[Check]:
    """Return the checks for text-only shortcuts in the table `table_name`."""
    declarations = [
        ("longest_option", "How often the longest option is right.", checks.check_longest_option_bias),
        ("text_shortcut", "How often a learner that reads only the text is right.", checks.check_text_only_accuracy),
        ("missing_options", "Multiple-choice rows without options.", checks.check_missing_options),
        ("answer_skew", "How often one label, or Yes or No, is right.", checks.check_answer_skew),
        ("count_skew", "The commonest count's share.", checks.check_counting_answer_skew),
    ]
    return [
        Check(check_name, description, lambda store, check=check: check(store.read(table_name)))  # type: ignore[misc]
        for check_name, description, check in declarations
    ]


def _read_row_exclusion_findings(table_name: str, store: TableStore) -> pl.DataFrame:
    """Return the findings that can remove a pool row from the table `table_name`."""
    if table_name != "balanced":
        return store.read("exclusions")
    cue_issues = find_rows_lacking_window_evidence(store.read("base_pool"), store.read("cues"))
    return pl.concat([store.read("exclusions"), store.read("guessable_rows"), cue_issues])


def _build_max_window_length_lookup(pool: pl.DataFrame, streaming: StreamingSettings) -> pl.Expr:
    """Return the maximum window length for each row of a training table, looked up by `sample_id`."""
    long_rows = add_time_reference_columns(
        pool.filter(pl.col("video_end") - pl.col("video_start") > streaming.window_s)
    )
    limit = get_max_window_length(streaming.window_s, compute_max_window_s_for_policy(streaming.policy))
    limits = dict(long_rows.select("sample_id", limit).iter_rows())
    return pl.col("sample_id").replace_strict(limits, default=streaming.window_s, return_dtype=pl.Float64)


def declare_training_table_checks(table_name: str, streaming: StreamingSettings) -> list[Check]:
    """Return the blocking `integrity` and `reconciles` checks for the table `table_name`."""
    return [
        Check(
            "integrity",
            "Rows load in verl, no window is longer than its rule allows, and the four prompts agree.",
            lambda store: checks.check_training_table_integrity(
                store.read(table_name), _build_max_window_length_lookup(store.read("base_pool"), streaming)
            ),
            blocking=True,
        ),
        Check(
            "reconciles",
            "The rows are the pool's less the exclusions, and each window is the pool's, up to the query time.",
            lambda store: checks.check_table_matches_pool(
                table_name,
                store.read(table_name),
                store.read("base_pool"),
                _read_row_exclusion_findings(table_name, store),
            ),
            blocking=True,
        ),
    ]


def declare_held_out_check(streaming: StreamingSettings) -> Check:
    """Return the `held_out` check. It warns instead of failing if the settings allow `shares_training_video`."""
    failure_status: CheckStatus = (
        "fail" if ExclusionReason.SHARES_TRAINING_VIDEO in streaming.excluded_reasons else "warn"
    )
    return Check(
        "held_out",
        "No validation row is on a training video.",
        lambda store: checks.check_validation_held_out(
            store.read("validation"),
            store.read("base_pool"),
            failure_status,
            store.read_metadata("exclusions").notes.get("undecided_videos"),
        ),
        blocking=True,
    )

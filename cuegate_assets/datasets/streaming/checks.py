"""Check functions for the streaming tables. `cuegate audit` also calls those that take only a table."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.common.text import quote_excerpt
from cuegate_assets.contamination.origins import get_video_origin_key
from cuegate_assets.datasets.streaming.annotations.answers import infer_response_format, parse_answer_without_options
from cuegate_assets.datasets.streaming.cues.pointer_cues import CueSubjectRejectionReason
from cuegate_assets.datasets.streaming.drop_reasons import CueStatus
from cuegate_assets.datasets.streaming.questions.option_parser import ParsedQuestion, parse_stem_and_options
from cuegate_assets.datasets.streaming.questions.prompt_suffixes import append_cue_to_question
from cuegate_assets.datasets.streaming.questions.text_shortcuts import MultipleChoiceQuestion, evaluate_text_only_forest
from cuegate_assets.datasets.streaming.questions.window_rules import is_invalid_time_window
from cuegate_assets.datasets.streaming.schemas import VerifiableAnswerFormat
from cuegate_assets.datasets.streaming.stages.training_tables import TABLE_MEMBERSHIP
from cuegate_assets.tables import verl
from cuegate_assets.tables.checks import (
    MAX_OFFENDERS,
    CheckStatus,
    Result,
    build_check_result_from_violations,
    check_proportion_in_range,
    create_unknown_check_result,
    get_most_severe_check_result,
)
from cuegate_assets.tables.proportions import MIN_TRIALS, BinomialProportion

MAX_MODAL_COUNT_FRACTION = 0.25
MAX_ANSWER_ADVANTAGE = 0.07  # over chance
MAX_LEARNED_ADVANTAGE = 0.11
_MAX_CLASSIFIER_ROWS = 5000
MIN_CUE_COVERAGE = 0.5


def _iter_rows_by_response_format(
    table: pl.DataFrame, response_format: VerifiableAnswerFormat
) -> Iterator[tuple[str, str, str]]:
    """Yield (id, question, answer) for each row of `response_format`. A missing format is inferred from the answer."""
    format_column = pl.col("response_format") if "response_format" in table else pl.lit(None)
    columns = (verl.select_row_id(table), verl.select_prompt_text(), verl.select_ground_truth(), format_column)
    for row_id, question, answer, stated_format in table.select(
        column.alias(str(index)) for index, column in enumerate(columns)
    ).iter_rows():
        normalized_answer = parse_answer_without_options(answer or "")
        if (stated_format or infer_response_format(normalized_answer)).lower() == response_format.lower():
            yield row_id, question or "", normalized_answer or ""


def _iter_multiple_choice_rows(table: pl.DataFrame) -> Iterator[tuple[str, ParsedQuestion, str]]:
    return (
        (row_id, parse_stem_and_options(question), answer)
        for row_id, question, answer in _iter_rows_by_response_format(table, VerifiableAnswerFormat.MULTIPLE_CHOICE)
    )


def check_longest_option_bias(table: pl.DataFrame) -> Result:
    """Warn if the longest option is correct more often than chance."""
    rows = [
        (max(question.options, key=lambda option: len(option.text)).label == answer, len(question.options))
        for _, question, answer in _iter_multiple_choice_rows(table)
        if question.options
    ]
    if not rows:
        return create_unknown_check_result("no multiple-choice row has options")
    correct_count, chance = sum(is_correct for is_correct, _ in rows), sum(1 / count for _, count in rows) / len(rows)
    return check_proportion_in_range(
        BinomialProportion(correct_count, len(rows)), (0, chance), "warn", figures={"chance": chance}
    )


def check_text_only_accuracy(table: pl.DataFrame) -> Result:
    """Warn if a text-only classifier's out-of-fold accuracy exceeds chance by more than `MAX_LEARNED_ADVANTAGE`."""
    rows = sorted(
        (MultipleChoiceQuestion(*row) for row in _iter_multiple_choice_rows(table) if row[1].get_option_text(row[2])),
        key=lambda question: compute_digest(question.id),
    )
    questions = rows[:_MAX_CLASSIFIER_ROWS]
    if len(questions) < MIN_TRIALS:
        return create_unknown_check_result(f"{len(questions)} rows with options are too few to learn from")
    chance = sum(1 / len(question.parsed.options) for question in questions) / len(questions)
    accuracy = BinomialProportion(int(evaluate_text_only_forest(questions).sum()), len(questions))
    return check_proportion_in_range(accuracy, (0, chance + MAX_LEARNED_ADVANTAGE), "warn", figures={"chance": chance})


def check_missing_options(table: pl.DataFrame) -> Result:
    """Warn if a multiple-choice row has no options."""
    rows = list(_iter_multiple_choice_rows(table))
    if not rows:
        return create_unknown_check_result("no multiple-choice rows")
    ids_without_options = [row_id for row_id, question, _ in rows if not question.options]
    return build_check_result_from_violations({"multiple-choice rows without options": ids_without_options}, "warn")


def check_answer_skew(table: pl.DataFrame) -> Result:
    """Warn if one label, or Yes or No, is the answer more often than chance plus `MAX_ANSWER_ADVANTAGE`."""
    choices = [
        (answer, 1 / len(question.options))
        for _, question, answer in _iter_multiple_choice_rows(table)
        if question.options
    ]
    results = []
    for rows in (
        choices,
        [(answer, 0.5) for _, _, answer in _iter_rows_by_response_format(table, VerifiableAnswerFormat.BINARY)],
    ):
        if rows:
            counts, chance = Counter(answer for answer, _ in rows), sum(chance for _, chance in rows) / len(rows)
            ((answer, modal_count),) = counts.most_common(1)
            expected_range = (0, chance + MAX_ANSWER_ADVANTAGE)
            results.append(
                check_proportion_in_range(
                    BinomialProportion(modal_count, len(rows)),
                    expected_range,
                    "warn",
                    comparison_count=len(counts),
                    label=f"always {answer}:",
                )
            )
    if not results:
        return create_unknown_check_result("no binary rows, and none with options")
    return replace(get_most_severe_check_result(results), summary=". ".join(result.summary for result in results))


def check_counting_answer_skew(table: pl.DataFrame) -> Result:
    """Warn if the most frequent count answers more than `MAX_MODAL_COUNT_FRACTION` of the counting rows."""
    counts = Counter(answer for _, _, answer in _iter_rows_by_response_format(table, VerifiableAnswerFormat.COUNTING))
    if not counts:
        return create_unknown_check_result("no counting rows")
    ((modal_answer, modal_count),) = counts.most_common(1)
    rate = BinomialProportion(modal_count, counts.total())
    return check_proportion_in_range(
        rate, (0, MAX_MODAL_COUNT_FRACTION), "warn", comparison_count=len(counts), label=f"always {modal_answer}:"
    )


def check_training_table_integrity(
    table: pl.DataFrame, max_window_s: float | pl.Expr = math.inf, *, compare_prompts: bool = True
) -> Result:
    """Fail unless the rows load in verl, no window exceeds `max_window_s`, and the four prompts agree."""
    if table.is_empty():
        return create_unknown_check_result("no rows")
    rules = verl.build_verl_row_validation_rules(table)
    if {"video_start", "video_end"} <= verl.get_struct_field_names(table, "videos"):
        rules["a window that is reversed or too long"] = is_invalid_time_window(
            *verl.select_clip_start_and_end(table), max_window_s
        )
    if compare_prompts:
        student_prompt, cue = verl.select_prompt_text(), pl.col("cue_text")
        expected = {
            "raw_reference_prompt": student_prompt,
            "teacher_prompt": append_cue_to_question(student_prompt, cue).fill_null(student_prompt),
            "empty_reference_prompt": append_cue_to_question(student_prompt, cue.str.head(0)).fill_null(student_prompt),
        }
        rules |= {f"a wrong {column}": verl.select_prompt_text(column) != text for column, text in expected.items()}
        rules["a wrong cue_available"] = pl.col("cue_available") != cue.is_not_null()
        rules["two different answers"] = pl.col("ground_truth") != verl.select_ground_truth()
    return build_check_result_from_violations(verl.find_row_ids_violating_rules(table, rules))


def check_external_table_integrity(table: pl.DataFrame) -> Result:
    """Run `check_integrity`, comparing prompts only in CueGate's tables, since others wrap cues differently."""
    if "cue_available" in table and "sample_id" in table and _has_cuegate_sample_ids(table):
        return check_training_table_integrity(table)
    result = check_training_table_integrity(table, compare_prompts=False)
    return replace(result, summary=f"{result.summary}; prompts were not compared, as the table is not CueGate's")


def _has_cuegate_sample_ids(table: pl.DataFrame) -> bool:
    return table["sample_id"].cast(pl.String).str.contains(r"^[a-z]+-[0-9a-f]{16}$").any()


def check_table_matches_pool(
    table_name: str, table: pl.DataFrame, pool: pl.DataFrame, exclusions: pl.DataFrame
) -> Result:
    """Fail unless `table` has exactly its split of `pool` minus `exclusions`, with the same windows as `pool`."""
    split, ignored_reasons = TABLE_MEMBERSHIP[table_name]
    excluded_ids = {
        row_id
        for row_id, reason in exclusions.select("sample_id", "reason").iter_rows()
        if reason not in ignored_reasons
    }
    expected_ids, actual_ids = set(pool.filter(split=split)["sample_id"]) - excluded_ids, set(table["sample_id"])
    start, end = verl.select_clip_start_and_end(table)
    windows = table.select("sample_id", start=start, end=end).join(pool, "sample_id", maintain_order="left")
    has_cues = table_name in ("legacy", "current", "balanced")
    return build_check_result_from_violations(
        {
            "rows missing without an exclusion": sorted(expected_ids - actual_ids),
            "rows that do not belong": sorted(actual_ids - expected_ids),
            "windows that do not end at the query time": windows.filter(pl.col("end").ne_missing(pl.col("video_end")))[
                "sample_id"
            ],
            "windows that do not start where the pool's do": windows.filter(
                pl.col("start").ne_missing(pl.col("video_start"))
            )["sample_id"],
            "cues where none belong": [] if has_cues else table.filter("cue_available")["sample_id"],
        }
    )


def check_validation_held_out(
    validation: pl.DataFrame, pool: pl.DataFrame, failure_status: CheckStatus, undecided_videos: list[str] | None
) -> Result:
    """Return `failure_status` if a validation row's file or source video is also in training.

    It reads the final table and shares no step with the exclusion that it verifies. It warns about rows on
    `undecided_videos`, for which the fingerprint comparison could not rule out a copy.
    """
    if validation.is_empty():
        return create_unknown_check_result("no validation rows")
    rows = validation.select("sample_id", video=verl.build_source_video_expression(validation))
    rows = rows.join(pool.select("video", "content").unique(), "video", "left", maintain_order="left")
    training = pool.filter(split="train")
    origin_keys = set(map(get_video_origin_key, training["video"].unique()))
    content_hashes = set(training["content"].drop_nulls())
    overlapping_ids = [
        row_id
        for row_id, video, content_hash in rows.iter_rows()
        if get_video_origin_key(video) in origin_keys or content_hash in content_hashes
    ]
    if overlapping_ids:
        return build_check_result_from_violations({"rows on a training video": overlapping_ids}, failure_status)
    if undecided_videos is None:
        return create_unknown_check_result(
            "`exclusions` has no comparison of the footage; run `cuegate run exclusions`"
        )
    undecided_ids = rows.filter(pl.col("video").is_in(undecided_videos))["sample_id"]
    return build_check_result_from_violations(
        {"rows for which it cannot tell whether training has the same footage": undecided_ids}, "warn"
    )


def check_cue_coverage(cues: pl.DataFrame) -> Result:
    """Measure the fraction of eligible rows that have a cue, and fail if it is 0.

    Warn if it is below `MIN_CUE_COVERAGE` without the pointer cues that have neither a span nor a region.
    """
    ineligible_statuses = [
        CueStatus.REJECTED_BY_REVIEWER,
        CueStatus.WINDOW_EXCLUDED,
        CueStatus.OPTIONS_NOT_SEPARATED,
        CueStatus.NOTHING_TO_POINT_AT,
    ]
    eligible = cues.filter(~pl.col("status").is_in(ineligible_statuses))
    if eligible.is_empty():
        return create_unknown_check_result("no row could be given a cue")
    rows_without_cue = eligible.filter(pl.col("cue_text").is_null())
    cue_count = eligible.height - rows_without_cue.height
    summary = f"{cue_count:,} of {eligible.height:,} rows that allow a cue have one, of {cues.height:,} in all"
    is_unsure = pl.col("rejections").list.eval(
        pl.element().struct.field("reason") == CueSubjectRejectionReason.POINTER_MAY_LEAK.value
    )
    if subject_only_count := eligible.filter(pl.col("cue_text").is_not_null() & is_unsure.list.any()).height:
        summary += f". {subject_only_count:,} have no span and no region, since the cue writer was unsure of a leak"
    status: CheckStatus = "pass" if (cue_count - subject_only_count) / eligible.height >= MIN_CUE_COVERAGE else "warn"
    if not cue_count:
        status, last_row = "fail", rows_without_cue.row(-1, named=True)
        last_rejection = (last_row["rejections"] or [{"cue": None, "reason": last_row["status"]}])[-1]
        summary += f". The last try ended as {last_rejection['reason']}"
        if last_rejection["cue"]:
            summary += f": {quote_excerpt(last_rejection['cue'])}"
    return Result(
        status,
        cue_count / eligible.height,
        summary,
        offenders=rows_without_cue["sample_id"].head(MAX_OFFENDERS).to_list(),
    )


def check_cue_leak(trials: pl.DataFrame) -> Result:
    """Measure blind accuracy with the cue minus without it. Warn if gains significantly outnumber losses."""
    return _check_cue_accuracy_difference(trials, warn_on_gains=True)


def check_cue_gain(trials: pl.DataFrame) -> Result:
    """Measure teacher accuracy with the cue minus without it. Warn if losses significantly outnumber gains."""
    return _check_cue_accuracy_difference(trials, warn_on_gains=False)


def _check_cue_accuracy_difference(trials: pl.DataFrame, *, warn_on_gains: bool) -> Result:
    """Return the accuracy difference in `trials`. Warn on significant gains if `warn_on_gains`, or else on losses."""
    if trials.is_empty():
        return create_unknown_check_result("no cue was tried")
    gained_ids = trials.filter(pl.col("right_with") & ~pl.col("right_without"))["sample_id"].to_list()
    lost_ids = trials.filter(~pl.col("right_with") & pl.col("right_without"))["sample_id"].to_list()
    trial_count, offenders = trials.height, gained_ids if warn_on_gains else lost_ids
    is_significant = (
        BinomialProportion(len(offenders), len(gained_ids) + len(lost_ids)).compute_confidence_interval()[0] > 0.5
    )
    status: CheckStatus = "warn" if is_significant else "pass" if trial_count >= MIN_TRIALS else "unknown"
    gain_interval = BinomialProportion(len(gained_ids), trial_count).compute_confidence_interval(0.025)
    loss_interval = BinomialProportion(len(lost_ids), trial_count).compute_confidence_interval(0.025)
    low, high = gain_interval[0] - loss_interval[1], gain_interval[1] - loss_interval[0]  # joint coverage ≥ 95%
    gain = (len(gained_ids) - len(lost_ids)) / trial_count
    summary = f"{gain:+.3f} ({low:+.3f} to {high:+.3f}, n={trial_count:,})"
    if status == "unknown":
        summary += "; too few to tell"
    return Result(status, gain, summary, {"n": trial_count, "low_95": low, "high_95": high}, offenders[:MAX_OFFENDERS])

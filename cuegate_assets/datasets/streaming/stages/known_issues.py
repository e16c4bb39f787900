"""The `known_issues` stage, which records defects in the annotated questions and never repairs them."""

import string
from collections.abc import Iterator

import polars as pl

from cuegate_assets.datasets.streaming.drop_reasons import QuestionIssue
from cuegate_assets.datasets.streaming.questions.option_parser import ParsedQuestion, build_parsed_question_from_row
from cuegate_assets.datasets.streaming.questions.question_references import is_follow_up_question
from cuegate_assets.datasets.streaming.questions.window_rules import find_out_of_window_references
from cuegate_assets.datasets.streaming.review_targets import VIDEO_KEY
from cuegate_assets.datasets.streaming.schemas import VerifiableAnswerFormat
from cuegate_assets.datasets.streaming.stages.exclusions import join_findings_with_source_locations
from cuegate_assets.tables.outcome import Outcome


def find_option_issues(parsed: ParsedQuestion, answer: str) -> Iterator[tuple[QuestionIssue, str]]:
    """Yield (issue, detail) for each defect in the options of `parsed`, given the correct label `answer`."""
    if not parsed.options:
        yield QuestionIssue.MISSING_OPTIONS, f"the answer is {answer}, but no options are given"
        return
    if not (correct_text := parsed.get_option_text(answer)):
        yield QuestionIssue.ANSWER_NOT_IN_OPTIONS, f"{answer} names no single option among {parsed.labels}"
    elif (
        len(
            same_labels := [
                option.label for option in parsed.options if option.text.rstrip(".") == correct_text.rstrip(".")
            ]
        )
        > 1
    ):
        yield QuestionIssue.REPEATED_ANSWER, f"options {' and '.join(same_labels)} have the right one's text"
    if not parsed.has_sequential_labels:
        yield QuestionIssue.IRREGULAR_LABELS, f"the labels run {parsed.labels}"


def _has_well_formed_options() -> pl.Expr:
    """Match rows for which `find_option_issues` yields nothing: distinct options from A on, including the answer."""
    options, field = pl.col("options").list, pl.element().struct.field
    labels, texts = options.eval(field("label")).list, options.eval(field("text").str.strip_chars_end(".")).list
    is_lettered = pl.lit(string.ascii_uppercase).str.starts_with(labels.join(""))
    is_distinct = (texts.n_unique() == options.len()) & ~texts.contains("")
    return is_lettered & is_distinct & labels.contains(pl.col("ground_truth"))


def find_known_issues(base_pool: pl.DataFrame, window_s: float) -> Outcome:
    """List the rows with invalid options, conflicting answers, or a reference to content outside their prompt."""
    choices = base_pool.filter(
        ~_has_well_formed_options(), response_format=VerifiableAnswerFormat.MULTIPLE_CHOICE.value
    )
    issues = [
        (row["sample_id"], issue.value, detail)
        for row in choices.select("sample_id", "stem", "options", "ground_truth").iter_rows(named=True)
        for issue, detail in find_option_issues(build_parsed_question_from_row(row), row["ground_truth"])
    ]
    answers = pl.col("ground_truth").unique().sort().str.join(", ").over(VIDEO_KEY, "video_end", "question")
    conflicts = base_pool.select("sample_id", answers).filter(pl.col("ground_truth").str.contains(","))
    issues += [
        (sample_id, QuestionIssue.CONFLICTING_ANSWERS.value, f"answered as {answer_list}")
        for sample_id, answer_list in conflicts.iter_rows()
    ]
    issues += find_out_of_window_references(base_pool, window_s)
    follow_ups = base_pool.filter(is_follow_up_question())["sample_id"]
    issues += [
        (sample_id, QuestionIssue.FOLLOW_UP.value, "the question that it refers to is not in its prompt")
        for sample_id in follow_ups
    ]
    return Outcome.made(join_findings_with_source_locations(base_pool, issues))

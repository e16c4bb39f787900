"""Selection of the training rows that `balanced` omits, so that question text alone barely predicts the answer."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from cuegate_assets.common.hashing import is_in_hash_based_sample
from cuegate_assets.datasets.streaming.drop_reasons import QuestionIssue
from cuegate_assets.datasets.streaming.questions.option_parser import build_parsed_question_from_row
from cuegate_assets.datasets.streaming.questions.text_shortcuts import (
    MultipleChoiceQuestion,
    estimate_keep_probabilities,
)
from cuegate_assets.datasets.streaming.schemas import VerifiableAnswerFormat
from cuegate_assets.datasets.streaming.stages.exclusions import join_findings_with_source_locations
from cuegate_assets.tables.outcome import Outcome
from cuegate_assets.tables.proportions import MIN_TRIALS

_MAX_ANSWER_FRACTIONS = {VerifiableAnswerFormat.BINARY: 0.5, VerifiableAnswerFormat.COUNTING: 0.25}
KeepProbability = tuple[str, float, str]  # `sample_id`, probability, and the detail to report if it is omitted


def _iter_multiple_choice_keep_probabilities(rows: pl.DataFrame, shortcut_cap: float) -> Iterator[KeepProbability]:
    """Yield each row's keep probability, which decreases as text-only classifiers favour its answer."""
    row_dicts = rows.select("sample_id", "stem", "options", "ground_truth").iter_rows(named=True)
    questions = [
        MultipleChoiceQuestion(row["sample_id"], build_parsed_question_from_row(row), row["ground_truth"])
        for row in row_dicts
    ]
    questions = [question for question in questions if question.parsed.get_option_text(question.answer)]
    if len(questions) >= MIN_TRIALS:
        for question, probability in zip(questions, estimate_keep_probabilities(questions, shortcut_cap), strict=True):
            yield question.id, probability, f"text-only learners favour its answer; keep probability {probability:.2f}"


def compute_max_rows_per_answer(counts: Counter[str], max_fraction: float) -> int:
    """Return the largest row limit per answer at which no answer exceeds `max_fraction` of the kept rows.

    If there is none, return the smallest of `counts`, which makes the answers equally frequent.
    """
    limits = range(max(counts.values()), 0, -1)
    valid_limits = (
        limit for limit in limits if limit <= max_fraction * sum(min(limit, count) for count in counts.values())
    )
    return next(valid_limits, min(counts.values()))


def _iter_answer_balance_keep_probabilities(rows: pl.DataFrame, max_fraction: float) -> Iterator[KeepProbability]:
    """Yield each row's keep probability, such that no answer is expected to exceed `max_fraction` of the kept rows."""
    if rows.height >= MIN_TRIALS:
        counts = Counter(rows["ground_truth"])
        row_limit = compute_max_rows_per_answer(counts, max_fraction)
        for sample_id, answer in rows.select("sample_id", "ground_truth").iter_rows():
            yield (
                sample_id,
                row_limit / counts[answer],
                f"{answer} answers {counts[answer] / rows.height:.0%} of its format",
            )


def find_guessable_rows(base_pool: pl.DataFrame, exclusions: pl.DataFrame, shortcut_cap: float) -> Outcome:
    """List the rows of `current` that `balanced` omits. A format with under 100 rows is too small to subsample."""
    rows = base_pool.filter(split="train").join(exclusions, "sample_id", "anti", maintain_order="left")
    keep_probabilities = list(
        _iter_multiple_choice_keep_probabilities(
            rows.filter(response_format=VerifiableAnswerFormat.MULTIPLE_CHOICE.value), shortcut_cap
        )
    )
    for response_format, max_fraction in _MAX_ANSWER_FRACTIONS.items():
        keep_probabilities += _iter_answer_balance_keep_probabilities(
            rows.filter(response_format=response_format.value), max_fraction
        )
    omitted = (
        (sample_id, QuestionIssue.GUESSABLE.value, detail)
        for sample_id, probability, detail in keep_probabilities
        if not is_in_hash_based_sample(probability, "balance", sample_id)
    )
    return Outcome.made(join_findings_with_source_locations(base_pool, omitted))

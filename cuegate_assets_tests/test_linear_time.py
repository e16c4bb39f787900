"""Tests that text parsers run in linear time. Nothing is timed: a quadratic parser would take hours on this input."""

import pytest

from cuegate_assets.common.text import contains_phrase, redact_emails
from cuegate_assets.contamination.origins import parse_video_origin
from cuegate_assets.datasets.multihop.facts.fact_twins import replace_value_with_gap
from cuegate_assets.datasets.multihop.footage.caption_formatting import split_sentences
from cuegate_assets.datasets.streaming.annotations.answers import parse_answer_without_options
from cuegate_assets.datasets.streaming.annotations.question_text import clean_question
from cuegate_assets.datasets.streaming.questions.option_parser import parse_stem_and_options
from cuegate_assets.reward import parse_final_answer


@pytest.mark.parametrize(
    "unit", [" ", "a", "1", "A. ", "A. B. ", "(A)", "\\n", "\n", "a@", "a.", "/", "\\boxed{", "<answer>", "answer is "]
)
def test_text_parsers_terminate_on_long_repetitive_input(unit):
    text = unit * (300_000 // len(unit)) + "!"
    assert len(parse_stem_and_options(text).stem) <= len(text)
    assert parse_final_answer(text) is None
    assert parse_answer_without_options(text) is None
    assert len(clean_question(text)) <= len(text)
    assert parse_video_origin(text) is None
    assert redact_emails(text + "@") == text + "@"
    assert not contains_phrase(text, "zebra")
    assert replace_value_with_gap(text, "zebra") is None
    assert split_sentences(text)

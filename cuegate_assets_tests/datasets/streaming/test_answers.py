import pytest

from cuegate_assets.datasets.streaming.annotations.answers import (
    AnswerIndexConvention,
    derive_format_and_ground_truth,
    parse_answer_without_options,
)
from cuegate_assets.datasets.streaming.annotations.option_lists import merge_options_into_question

TOOLS = ["A saw", "A drill", "A file"]


def get_ground_truth(answer, options=(), stated_format=None):
    return derive_format_and_ground_truth(
        answer, merge_options_into_question("Which?", options)[1], stated_format, AnswerIndexConvention(None, True)
    )[1]


@pytest.mark.parametrize(
    "answer",
    ["B) a drill.", "The answer is **B**.", "<think>Not A.</think>\n<answer>B</answer>", "$\\boxed{\\text{B}}$", '"B"'],
)
def test_whole_answer_that_names_one_option_is_read(answer):
    assert get_ground_truth(answer, TOOLS) == "B"


@pytest.mark.parametrize(
    "answer",
    [
        "B. A drill; C. A file",
        "B. A drill and a file",
        "(B)(C)",
        "B) or C)",
        "B\nC",
        "B. None of these",
        "<answer>B</answer><answer>C</answer>",
        "\\boxed{B}, \\boxed{C}",
        "**B** **C**",
    ],
)
@pytest.mark.parametrize("stated_format", [None, "Multiple Choice"])
def test_answer_with_more_than_one_option_has_no_ground_truth(answer, stated_format):
    assert get_ground_truth(answer, TOOLS, stated_format) is None


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Yes, it is open.", "Yes"),
        ("No. The gate has no lock.", "No"),
        ("1,200", "1200"),
        ("Twelve.", "12"),
        ("3.0", "3"),
        *((answer, None) for answer in ("No. 12", "No. Twelve", "No, thanks", "Yes, it is, but only later", "Yes, no")),
        *((answer, None) for answer in ("3 or 4", "3, 4", "1.000", "3. Then 4", "J. Ortiz")),
    ],
)
def test_answer_without_options_is_parsed_as_value(answer, expected):
    assert get_ground_truth(answer) == expected


@pytest.mark.parametrize("options", [["2.", "5.", "7."], ["1.", "5.", "3."], ["1.", "5.", "More than 5."]])
@pytest.mark.parametrize("answer", ["B", "5.", "five", "B. 5."])
def test_numbers_with_a_full_stop_are_options_and_not_labels(options, answer):
    assert [option.text for option in merge_options_into_question("How many?", options)[1].options] == options
    assert get_ground_truth(answer, options) == "B"


def test_audit_reads_a_label_with_text_unless_another_label_follows():
    assert [parse_answer_without_options(answer) for answer in ("B. A drill", "B. A drill; C. A file", "(B)(C)")] == [
        "B",
        None,
        None,
    ]

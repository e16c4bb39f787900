import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuegate_assets.datasets.streaming.annotations.option_lists import merge_options_into_question
from cuegate_assets.datasets.streaming.questions.option_parser import parse_stem_and_options
from cuegate_assets.datasets.streaming.stages.known_issues import find_option_issues

MARKERS = [
    "{}. ",
    "{}) ",
    "({}) ",
    "{}: ",
    "[{}] ",
    "Option {}: ",
    "Caption {}: ",
    "Sentence {}: ",
    "{}．",
    "（{}）",
    "{} - ",
]
PHRASES = st.lists(
    st.sampled_from(["red", "a dog", "J.B. HUNT", "'A.B.'", "A.I.", '"L.A."', "3 cups", "Über"]), min_size=1, max_size=3
).map(" ".join)


@given(
    PHRASES,
    st.lists(PHRASES, min_size=2, max_size=6),
    st.sampled_from(MARKERS),
    st.sampled_from(["\n", " ", "\\n", "\n\n", "\n  "]),
    st.sampled_from(["", " Options:", "Options:"]),
    st.sampled_from(["", "\nAnswer with the letter.", " Please select the correct option."]),
)
def test_parser_recovers_stem_and_options_in_every_layout(subject, texts, marker, separator, heading, instruction):
    stem = f"What is {subject}?"
    parsed = parse_stem_and_options(
        stem
        + heading
        + "".join(separator + marker.format(label) + text for label, text in zip("ABCDEF", texts, strict=False))
        + instruction
    )
    assert (parsed.stem, [option.text for option in parsed.options], parsed.has_sequential_labels) == (
        stem,
        texts,
        True,
    )


@pytest.mark.parametrize(
    ("question", "stem", "texts"),
    [
        ("It has Vitamin A. Is it ripe?", "It has Vitamin A. Is it ripe?", []),
        ("It has Vitamin A. Is it ripe? A. Yes B. No", "It has Vitamin A. Is it ripe?", ["Yes", "No"]),
        ("Which? A. Vitamin B. B. Vitamin C.", "Which?", ["Vitamin B.", "Vitamin C."]),
        ("Which?\nA. The note (B)\nB. Plan A. It failed", "Which?", ["The note (B)", "Plan A. It failed"]),
        ("Which? A. one\nB. two\nC. three", "Which?", ["one", "two", "three"]),
        ("Which?\nA. one B. two\nC. three D. four", "Which?", ["one", "two", "three", "four"]),
        ("Which?A.one B.two", "Which?", ["one", "two"]),
        ("Count them.A.13.B.2.5.C.7", "Count them.", ["13.", "2.5.", "7"]),
        ("Is the U.S.A. near B.C. today?", "Is the U.S.A. near B.C. today?", []),
        ("Who? A. A cook B. A nurse C. A Ph.D. student", "Who?", ["A cook", "A nurse", "A Ph.D. student"]),
        ("Which?\nOption 1: one\nOption 2: two", "Which?", ["one", "two"]),
        ("The ball is A. red B. blue. C. green", "The ball is", ["red", "blue.", "green"]),
        ("哪个？A.苹果B.香蕉", "哪个？", ["苹果", "香蕉"]),
        (
            "Order?\n(a) Knead.\n(b) Bake.\n(c) Eat.\nA. abc\nB. cba",
            "Order?\n(a) Knead.\n(b) Bake.\n(c) Eat.",
            ["abc", "cba"],
        ),
        ("Which?" + "".join(f"\n{label}. x" for label in "ABCDEFGHIJ"), "Which?", ["x"] * 10),
        ("A. one\nB. two\nWhich is it?", "", ["one", "two"]),
    ],
)
def test_parser_handles_false_markers_and_irregular_layouts(question, stem, texts):
    parsed = parse_stem_and_options(question)
    assert (parsed.stem, [option.text for option in parsed.options]) == (stem, texts)


@pytest.mark.parametrize(
    ("question", "answer", "issues"),
    [
        ("Q? A. x B. y", "B", []),
        ("Q?", "B", ["missing_options"]),
        ("Q? A. x B. y", "C", ["answer_not_in_options"]),
        ("Q? A. x B. y C. x.", "A", ["repeated_answer"]),
        ("Q? A) x C) y B) z", "C", ["irregular_labels"]),
        ("Q?\nA. x\nB. y\nB. z", "B", ["answer_not_in_options", "irregular_labels"]),
    ],
)
def test_option_issues_are_detected(question, answer, issues):
    assert [issue for issue, _ in find_option_issues(parse_stem_and_options(question), answer)] == issues


@pytest.mark.parametrize(
    ("question", "entries", "expected_question"),
    [
        ("Q?", ["x", "y"], "Q?\nA. x\nB. y"),
        ("Q?", ["A. x", "", "B. y"], "Q?\nA. x\nB. y"),
        ("Q?", ["x", "", "y"], "Q?\nA. x\nC. y"),
        ("Q?", ["K. Tanaka", "A. Moreau"], "Q?\nA. K. Tanaka\nB. A. Moreau"),
        ("Q?", ["1.5 m", "2.5 m"], "Q?\nA. 1.5 m\nB. 2.5 m"),
        ("Q? A) x B) y", ["x", "y"], "Q? A) x B) y"),
        ("Order? 1. Saw 2. Sand", ["1, 2", "2, 1"], "Order? 1. Saw 2. Sand\nA. 1, 2\nB. 2, 1"),
    ],
)
def test_record_options_override_inline_options_and_keep_indices(question, entries, expected_question):
    assert merge_options_into_question(question, entries)[0] == expected_question


@pytest.mark.parametrize(("question", "entries"), [("Q?", ["Pick:", "A. x", "B. y"]), ("Q? A. y B. x", ["x", "y"])])
def test_ambiguous_option_list_is_rejected(question, entries):
    with pytest.raises(ValueError, match="options: "):
        merge_options_into_question(question, entries)

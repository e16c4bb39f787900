from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuegate_assets.common.hashing import create_rng
from cuegate_assets.datasets.streaming import checks
from cuegate_assets.datasets.streaming.questions.text_shortcuts import _rescale_keep_ratios_to_count
from cuegate_assets.datasets.streaming.stages.guessable_rows import compute_max_rows_per_answer
from cuegate_assets.tables import verl
from cuegate_assets_tests.support.project import build_annotation_record

WORDS = ["pan", "lid", "cup", "spoon", "oven", "sink", "towel", "knife"]


def make_biased_record(number):
    """Return a biased record: half of the correct options are longer, most binary answers Yes, and most counts 1."""
    generator = create_rng("slanted", number)
    if number % 4 == 0:
        return build_annotation_record(
            "a.mp4", 3, f"Is thing {number} hot?", "Yes" if generator.random() < 0.7 else "No", "Binary"
        )
    if number % 4 == 1:
        return build_annotation_record("a.mp4", 3, f"How many of {number}?", generator.choice("1111122345"), "Counting")
    options, correct_index = [" ".join(generator.sample(WORDS, 2)) + f" {n}" for n in range(4)], generator.randrange(4)
    if generator.random() < 0.5:
        options[correct_index] += " carefully"
    lines = (f"{label}. {option}" for label, option in zip("ABCD", options, strict=True))
    return build_annotation_record("a.mp4", 3, "\n".join([f"What is thing {number}?", *lines]), "ABCD"[correct_index])


def test_balanced_removes_shortcuts_of_current(project):
    project.with_annotation_records(map(make_biased_record, range(2000))).build_stages("current", "balanced")
    current, balanced = project.read_table("current"), project.read_table("balanced")
    shortcut_checks = (
        checks.check_longest_option_bias,
        checks.check_text_only_accuracy,
        checks.check_answer_skew,
        checks.check_counting_answer_skew,
    )
    assert [check(current).status for check in shortcut_checks] == ["warn"] * 4
    assert [check(balanced).status for check in shortcut_checks] == ["pass"] * 4
    assert balanced.height == 2000 - project.read_table("guessable_rows").height > 900
    assert checks.check_training_table_integrity(balanced).status == "pass"
    assert balanced.select(verl.select_prompt_text("teacher_prompt").str.contains("and nothing else").all()).item()


@pytest.mark.parametrize(
    ("counts", "max_fraction", "expected_limit"),
    [([70, 30], 0.5, 30), ([50, 20, 10, 10, 10], 0.25, 15), ([9, 5], 0.25, 5), ([7], 0.5, 7)],
)
def test_answer_row_limit_is_largest_within_max_fraction(counts, max_fraction, expected_limit):
    assert compute_max_rows_per_answer(Counter(dict(enumerate(counts))), max_fraction) == expected_limit


@given(st.lists(st.floats(1e-3, 1e3), min_size=1, max_size=30), st.floats(0.01, 1))
def test_rescaled_ratios_keep_the_requested_count(ratios, fraction):
    kept_count = fraction * len(ratios)
    assert _rescale_keep_ratios_to_count(np.array(ratios), kept_count).clip(max=1).sum() == pytest.approx(kept_count)

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuegate_assets.common.hashing import create_rng
from cuegate_assets.datasets.multihop.questions.arithmetic import (
    compute_totals_for_all_branch_paths,
    sample_expression_and_branch_values,
)
from cuegate_assets.reward import compute_score, normalize_answer, parse_final_answer
from cuegate_assets_tests.support.reply_forms import REPLY_FORMS

REPLY_TEMPLATES = [
    *("{}", " {}.\n", "**{}**", "${}$", "{}.0", "\\boxed{{{}}}", "$\\boxed{{ {} }}$", "\\boxed{{\\text{{{}}}}}"),
    *("<answer>{}</answer>", "Answer: {}", "A = 3 and B = 4, so the final answer is {}.", "#### {}"),
    *("<think>\\boxed{{99999}}?</think>\n{}", "First 3 + 4 = 7.\n\n{}", "\\boxed{{{0}}}, that is \\boxed{{{0}}}"),
    "There are {} monkeys on the railing.",
    "\\boxed{{(24+3)*5 = {}}}",
    "\\boxed{{A + B \\times C = 2 + 3 \\times 4 = {}}}",
    "A = \\boxed{{100001}}, B = $\\boxed{{100002}}$\nSo A + B = \\boxed{{{}}}",
    "- **A:** \\boxed{{100001}}\n\\boxed{{B = 100002}}\nThe total is \\boxed{{{}}}",
    "I must give the final integer in \\boxed{{}}. It is \\boxed{{{}}}",
    "The result: 3 cups are seen.\n**Final answer:** {}",
]


def score_reply(reply, ground_truth):
    return compute_score(data_source="any", solution_str=reply, ground_truth=ground_truth, extra_info={})


@pytest.mark.parametrize("template", REPLY_TEMPLATES)
@pytest.mark.parametrize("seed", range(3))
def test_only_correct_total_scores_one(template, seed):
    ground_truth, *other_totals = compute_totals_for_all_branch_paths(
        *sample_expression_and_branch_values(create_rng(seed), 5)
    )
    assert score_reply(template.format(ground_truth), str(ground_truth)) == 1
    assert not any(
        score_reply(template.format(wrong_total), str(ground_truth))
        for wrong_total in [*other_totals, ground_truth + 1, ground_truth - 1, -ground_truth or 1]
    )


@pytest.mark.parametrize(
    ("reply", "ground_truth"),
    [
        *[(reply, "B") for reply in ("B", "b", "B.", "(B)", "B. A towel", "B) Plan A", "The answer is B", "Option B")],
        *[(reply, "No") for reply in ("No.", "no", "NO", "No, there is no dog.", "No\n\nThe gate stays shut.")],
        ("Based on the video, no, the gate stays shut.", "No"),
        ("The correct option is **B**", "B"),
        ("I see two dogs, and the one on the left is asleep.", "2"),
        *[("two", "2"), ("Two.", "2"), ("1,234", "1234"), ("\u22127", "-7"), ("+7", "7"), ("\\boxed{1{,}234}", "1234")],
    ],
)
def test_common_answer_formats_score_one(reply, ground_truth):
    assert score_reply(reply, ground_truth) == 1


@pytest.mark.parametrize(
    ("reply", "ground_truth"),
    [
        *[
            (reply, "12")
            for reply in ("", " ", "12 or 13", "11, 12", "12\n13", "\\boxed{12, 13}", "12.5", "112", "6*2", "1*2")
        ],
        *[
            (reply, "12")
            for reply in ("\\boxed{13} \\boxed{12}", "<think>it is 12", "Answer: 11\nAnswer: 12", "not 12")
        ],
        *[(reply, "A") for reply in ("A or B", "A, B", "A. cat B. dog", "A towel", "A. or B", "(A) (B)", "A.B.C.D")],
        *[(reply, "Yes") for reply in ("Yes or no", "Yes, no", "Yes. No.", "Yesterday")],
        *[(reply, "3") for reply in ("There are not 3.", "There are at least 3 cups.", "Are there 3?", "so we get 3")],
        ("", ""),
    ],
)
def test_ambiguous_and_incorrect_replies_score_zero(reply, ground_truth):
    assert score_reply(reply, ground_truth) == 0


@given(st.text() | st.from_regex(r"\(?[a-eA-E0-9-]{1,3}[.)]?( yes)?", fullmatch=True))
def test_normalize_answer_is_idempotent(text):
    if (normalized := normalize_answer(text)) is not None:
        assert normalize_answer(normalized) == normalized
        assert score_reply(normalized, text) == 1


HEDGE_TEMPLATES = [
    *("{} or {}", "{}, {}", "{}\n{}", "Either {} or {}.", "It is {}, maybe {}.", "It is {}, and then {}."),
    *("\\boxed{{{}}} \\boxed{{{}}}", "\\boxed{{{} or {}}}", "\\boxed{{{}, {}}}", "\\boxed{{}} {} or {}"),
    *("<answer>{}</answer> or \\boxed{{{}}}", "A = \\boxed{{{}}}, A = \\boxed{{{}}}", "\\boxed{{1 + 1 = {} or {}}}"),
    *("The answer is {}. The answer is {}.", "The correct option is {} or {}", "Based on the video, {}, {}."),
]
ANSWER_STRATEGIES = [st.integers(0, 9999).map(str), st.sampled_from("ABCD"), st.sampled_from(["Yes", "No"])]


@pytest.mark.parametrize("hedge", HEDGE_TEMPLATES)
@given(st.one_of(st.lists(strategy, min_size=2, max_size=2, unique=True) for strategy in ANSWER_STRATEGIES))
def test_hedging_between_two_answers_scores_zero(hedge, answers):
    assert [score_reply(hedge.format(*answers), ground_truth) for ground_truth in answers] == [0, 0]


def test_truncated_thinking_scores_zero_in_thinking_mode(built, tmp_path):
    built.localize_dataset("multihop", tmp_path, thinking=True)
    row = pl.read_parquet(tmp_path / "multihop_train.parquet").row(0, named=True)
    ground_truth, box = row["ground_truth"], f"\\boxed{{{row['ground_truth']}}}"
    scores = [
        compute_score("", reply, ground_truth, row["extra_info"]) for reply in (f"Is it {box}", f"Hm.</think>{box}")
    ]
    assert scores == [0, 1]


@pytest.mark.parametrize("batch", [{"solution_str": ["1"]}, {"solution_strs": ["1"]}, {"completions": ["1"]}])
def test_batch_input_raises_type_error(batch):
    with pytest.raises(TypeError, match="one reply"):
        compute_score(ground_truth="1", **batch)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("A = 15, B = 23, C = 26. A + B + C = 15 + 23 + 26 = 64.", "64"),
        ("A = 2\nB = 9\n(A - B) * C = -21", "-21"),
        ("A + B = 12. Then again, A + B = 14.", None),
        ("A + B = 12 or A + B = 14.", None),
        ("A + B = 12. Next I need C", None),
        ("A = 15, B = 23", None),
    ],
)
def test_reply_ending_in_one_equation_parses_to_its_result(reply, expected):
    assert parse_final_answer(reply) == expected


# For each type: a value, and another value that a reply can offer. "A", "No" and "1" are also words or list labels.
VALUE_PAIRS = [("B", "C"), ("A", "B"), ("D", "A"), ("3", "4"), ("1", "2"), ("0", "1"), ("-21", "859")]
VALUE_PAIRS += [("Yes", "No"), ("No", "Yes")]


@pytest.mark.parametrize(("form", "expected_score"), REPLY_FORMS.items())
def test_letters_integers_and_booleans_score_alike(form, expected_score):
    for value, other in VALUE_PAIRS:
        reply = form.replace("@", value).replace("§", other)
        assert parse_final_answer(reply) == (value if expected_score else None), reply
        assert (score_reply(reply, value), score_reply(reply, other)) == (expected_score, 0), reply


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        *[(reply, "3") for reply in ("\\boxed{3 \\text{ cups}}", "The answer is three cups.", "Answer: 2 + 1 = 3")],
        *[(reply, "3") for reply in ("3 cups", "Answer: There are 3 cups.", "The answer is 3 (2 + 1 = 3).")],
        ("The answer is twenty-one.", "21"),
        *[(reply, "B") for reply in ("B. 3", "B. No", "B. False", "B. Cannot be determined", "Answer: B (2 + 1 = 3)")],
        ("The answer is B. Options A, C, and D are incorrect.", "B"),
        ("The answer is B.\nOption A names a ladle, which is wrong.", "B"),
        ("Answer: B\n\nA. Ladle: incorrect.\nB. Whisk: correct.\nC. Pot: this is wrong.", "B"),
        ("If the answer is A, a ladle must appear. None does, so the answer is B.", "B"),
        *[(reply, "No") for reply in ("No, it is not.", "No it isn't", "No, that is not correct.", "No. 3 cups stay.")],
        *[(reply, None) for reply in ("The answer is a whisk.", "Answer: no one", "No. 7", "e.g., a whisk", "ABCD")],
        *[(f"The answer is {text}.", None) for text in ("3.5", "3-4", "3%", "3 million", "3 cups, 4 cups", "3 × 4")],
        *[(f"\\boxed{{{text}}}", None) for text in ("\\sqrt{3}", "\\frac{3}{4}", "3^{2}", "x < 3", "3\\pi", "t_{3}")],
        *[(reply, None) for reply in ("The answer is 3. Actually, there are 4 cups.", "He does not hold 3 cups.")],
        *[(reply, None) for reply in ("\\boxed{A} \\boxed{3} \\boxed{Yes}", "A. cat\nB. dog", "A. B. C. D.")],
    ],
)
def test_type_specific_reply_forms_parse_to_expected_answer(reply, expected):
    assert parse_final_answer(reply) == expected


@pytest.mark.parametrize(
    "reply",
    [
        "A: Is the cup red? The answer is yes, so A = 15.\nB: The answer is no, so B = 27.\nFinal answer: 42",
        "1. Yes, so A = 15\n2. No, so B = 27\n\nTotal: 42",
        "A: 15, B: 27. A + B = 42",
        "A = \\boxed{15}, B = \\boxed{27}. The answer is 42.",
        "The result is 15 for A, and 27 for B.\n\\[\nA + B = 15 + 27 = \\boxed{42}\n\\]",
        "\\boxed{42}\nA = 15, B = 9 and C = 3, so B * C = 27 and 15 + 27 = 42.",
        "If the cup is red, A is 15, otherwise 8. It is red. If we add 27, we get \\boxed{42}.",
        "The sum of A and B is \\boxed{42}.",
    ],
)
def test_multi_hop_steps_are_not_alternatives(reply):
    assert parse_final_answer(reply) == "42"


@pytest.mark.parametrize(
    "text", ["3 cups", "1. Open the lid", "No. 7", "A. A ladle; C. A pot", "2.5", "The answer is B"]
)
def test_normalize_rejects_free_form_ground_truth(text):
    assert normalize_answer(text) is None


def test_thinking_row_accepts_the_end_marker_of_any_model():
    replies = ["Hm.◁/think▷B", "Hm.[/THINK]B", "Hm.<channel|>B", "Answer: B"]
    assert [compute_score("", reply, "B", {"thinking": True}) for reply in replies] == [1, 1, 1, 0]


def test_repetition_loop_scores_zero():
    assert [score_reply("Answer: 3\n" * line_count, "3") for line_count in (100, 5001)] == [1, 0]

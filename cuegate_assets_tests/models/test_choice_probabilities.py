import pytest

from cuegate_assets.models.choice_probabilities import SampledToken, compute_choice_probabilities


def make_forced_token(text):
    return SampledToken(text, 1, {})


def test_choice_probability_sums_matching_alternative_tokens():
    tokens = [
        *map(make_forced_token, ['{"', "answer", '":']),
        SampledToken(' "l', 0.6, {' "l': 0.6, ' "right': 0.2, ' "r': 0.1, ' "': 0.06, ' "x': 0.04}),
        make_forced_token("eft"),
        SampledToken(" side", 0.5, {" side": 0.5, " corner": 0.25}),
        make_forced_token('"}'),
    ]
    probabilities = compute_choice_probabilities(tokens, ["left side", "left corner", "right", "top"])
    assert list(probabilities.values()) == pytest.approx(
        [weight / 0.77 for weight in (0.3, 0.15, 0.3, 0.02)], abs=0.001
    )


def test_tokens_without_answer_return_none():
    assert compute_choice_probabilities([], ["left", "right"]) is None

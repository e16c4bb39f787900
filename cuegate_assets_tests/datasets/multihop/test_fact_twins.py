import asyncio

import pytest

from cuegate_assets.datasets.multihop.facts.fact_proposals import SceneContext, rank_false_values
from cuegate_assets.datasets.multihop.facts.fact_twins import (
    adapt_false_value_grammar,
    find_facts_revealing_each_other,
    find_wording_drop_reason,
    format_gapped_condition,
    format_true_or_false_condition,
    replace_value_with_gap,
)
from cuegate_assets.datasets.multihop.facts.language_priors import (
    estimate_priors,
    select_facts_to_drop_for_prior_balance,
    select_least_guessable_false_values,
)
from cuegate_assets.datasets.multihop.kinds import BUILT_IN_KINDS
from cuegate_assets.models.request import ChoiceWithProbabilities


def build_fact(statement="the dog is ___", true="white", false="black", scene="a dog"):
    return {"scene": scene, "statement": statement, "true_value": true, "false_value": false}


@pytest.mark.parametrize(
    ("statement", "value", "gapped"),
    [
        ("The dog is white.", "white", "the dog is ___"),
        ("the girl holds an apple", "apple", "the girl holds a/an ___"),
        ("the sign reads $5 (net)", "$5 (net)", "the sign reads ___"),
        ("the cart is off-white", "white", None),
        ("the red car has red seats", "red", None),
        ("the dog is bored", "red", None),
    ],
)
def test_gap_replaces_only_unique_whole_word_value(statement, value, gapped):
    assert replace_value_with_gap(statement, value) == gapped


def test_indefinite_article_does_not_reveal_value():
    fact_row = build_fact("the dog holds a/an ___", "apple", "ball")
    assert [format_true_or_false_condition(fact_row, holds).split()[3:5] for holds in (True, False)] == [
        ["an", "apple"],
        ["a", "ball"],
    ]
    assert format_gapped_condition(fact_row) == "in the scene with a dog, the dog holds a/an ___"


@pytest.mark.parametrize(
    ("fact_row", "expected_reason"),
    [
        (build_fact(), None),
        (build_fact(true="white fur", false="black fur"), None),
        (build_fact(true="on", false="off"), None),
        (build_fact(true="in", false="out"), None),
        (build_fact(true="left to right", false="right to left"), None),
        (build_fact(true="left-to-right", false="right-to-left"), None),
        (build_fact('the sign "No Entry" is ___'), None),
        (build_fact("the tower is a/an ___", true="landmark", false="monument"), "bad_twin"),
        (build_fact("there is a/an ___", true="bench", false="fence"), None),
        (build_fact(true="mug", false="cup"), "bad_twin"),
        (build_fact(true="navy", false="blue"), "bad_twin"),
        (build_fact(true="dark blue", false="blue"), "bad_twin"),
        (build_fact(true="red and blue", false="blue and red"), "bad_twin"),
        (build_fact("the dog is ___ again"), "relative_time"),
        (build_fact("the dog is opening the ___ next to it"), None),
        (build_fact(false="not white"), "bad_twin"),
        (build_fact(false="no colour"), "negated"),
        (build_fact("the dog isn't ___"), "negated"),
        (build_fact(scene="a white dog"), "self_answering_scene"),
        (build_fact(scene="a dog by a black door"), "self_answering_scene"),
        (build_fact(true="sleeping", false="running", scene="a dog that sleeps"), "self_answering_scene"),
    ],
)
def test_invalid_wording_maps_to_drop_reason(fact_row, expected_reason):
    assert find_wording_drop_reason(fact_row, BUILT_IN_KINDS["colour"]) == expected_reason


@pytest.mark.parametrize("sign", ["No. 5 Noodles", "DO NOT EAT"])
def test_quoted_text_is_not_negation(sign):
    assert (
        find_wording_drop_reason(build_fact("the sign reads ___", sign, "Fresh Fish"), BUILT_IN_KINDS["text"]) is None
    )


@pytest.mark.parametrize(
    ("statement", "true", "false_value", "expected"),
    [
        ("she whisks the eggs with ___", "chopsticks", "a fork", "a fork"),
        ("she whisks the eggs with ___", "chopsticks", "fork", None),
        ("she whisks the eggs with a/an ___", "whisk", "a fork", "fork"),
        ("she whisks the eggs with a/an ___", "whisk", "chopsticks", None),
        ("she stands by the ___", "stove", "the windows", "windows"),
        ("the ___ is open", "door", "windows", None),
    ],
)
def test_false_value_adapted_to_gap_grammar_or_rejected(statement, true, false_value, expected):
    assert adapt_false_value_grammar(false_value, statement, true) == expected


def test_facts_conflict_if_text_contains_other_value():
    assert find_facts_revealing_each_other([build_fact(), build_fact("the black door is ___", "open", "shut")]) == [
        {0, 1},
        {0, 1},
    ]
    assert find_facts_revealing_each_other([build_fact("the cat is ___", "grey", "white"), build_fact()]) == [
        {0, 1},
        {0, 1},
    ]
    assert find_facts_revealing_each_other(
        [build_fact(), build_fact("the whitewashed door is ___", "open", "shut")]
    ) == [
        {0},
        {1},
    ]


def test_false_value_from_other_scene_ranked_first():
    context = SceneContext({}, [{"caption": "A brown door."}], "A blue, brown car.")
    assert rank_false_values(["pink", "brown", "blue"], context) == ["blue", "pink"]


@pytest.mark.parametrize(
    ("shares", "priors"),
    [({"white": 0.3, "black": 0.45, "pink": 0.05, "brown": 0.2}, [0.4, 0.857, 0.6]), ({}, [0.2, 0.5, 0.5])],
)
def test_prior_uses_probabilities_or_falls_back_to_choice(shares, priors):
    async def send_request(request):
        return ChoiceWithProbabilities(answer="black", shares=shares)

    twins = [build_fact(false=value) | {"origin": "o"} for value in ("black", "pink", "brown")]
    assert [twin["prior"] for twin in asyncio.run(estimate_priors(send_request, twins))] == priors


@pytest.mark.parametrize(
    ("twin_priors", "expected"),
    [([[0.9, 0.55, 0.3], [0.1, 0.45]], [0.55, 0.45]), ([[0.99], [0.6, 0.3], [0.5, 0.05]], [0.99, 0.3, 0.5])],
)
def test_most_neutral_twin_selected_unless_another_offsets_bias(twin_priors, expected):
    twins = [[{"prior": prior} for prior in priors] for priors in twin_priors]
    assert [twin["prior"] for twin in select_least_guessable_false_values(twins)] == expected


def test_most_biased_facts_dropped_until_priors_balance():
    assert select_facts_to_drop_for_prior_balance({"a": 0.7, "b": 0.99, "c": 0.9, "d": 0.2, "e": 0.5}) == {"b", "c"}
    assert select_facts_to_drop_for_prior_balance({"a": 0.1, "b": 0.49, "c": 0.51}) == {"a"}

"""Language priors: estimating them, and selecting facts so that guessing from the text is no better than chance."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

from cuegate_assets.common.hashing import create_rng
from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.facts.fact_twins import describe_fact, format_gapped_condition
from cuegate_assets.datasets.multihop.schemas import FactRow
from cuegate_assets.models.request import ChoiceWithProbabilities, Failure, Request
from cuegate_assets.models.role import Ask
from cuegate_assets.tables.outcome import Drop

F = TypeVar("F", bound=FactRow)
_MAX_OFFSET_DISTANCE = 0.3  # maximum distance from 0.5 of the prior of a twin that offsets other facts
_NEUTRAL_MARGIN = 0.1  # a prior within this distance of 0.5 counts as partly neutral
ODDS_WITHOUT_LOGPROBS = 4  # odds of the chosen value over each other value, if the server returns no logprobs


def compute_log_odds(guess: ChoiceWithProbabilities, value: str, other_value: str) -> float:
    """Return the log odds of `value` against `other_value` in `guess`."""
    if guess.shares:
        return math.log(guess.shares[value] / guess.shares[other_value])
    if guess.answer in (value, other_value):
        return math.log(ODDS_WITHOUT_LOGPROBS if guess.answer == value else 1 / ODDS_WITHOUT_LOGPROBS)
    return 0


async def estimate_priors(ask: Ask, twins: list[FactRow]) -> list[FactRow] | Failure:
    """Set and return each twin's `prior`: the text-only probability of the true value against its false value.

    `twins` are the alternatives for one fact. The values are presented in both orders, which cancels position bias.
    """
    true_value = twins[0]["true_value"]
    values = [true_value, *(twin["false_value"] for twin in twins)]
    create_rng("guess", twins[0]["origin"]).shuffle(values)
    statement, guesses = format_gapped_condition(twins[0]), []
    requests = (
        Request(
            "guess",
            ChoiceWithProbabilities,
            {"statement": statement, "values": format_quoted_list(order)},
            tuple(order),
        )
        for order in (values, values[::-1])
    )
    for guess in await asyncio.gather(*map(ask, requests)):
        if isinstance(guess, Failure):
            return guess
        guesses.append(guess)
    for twin in twins:
        mean_log_odds = sum(compute_log_odds(guess, true_value, twin["false_value"]) for guess in guesses) / len(
            guesses
        )
        twin["prior"] = round(1 / (1 + math.exp(-mean_log_odds)), 3)
    return twins


def _convert_prior_to_bias_score(prior: float) -> float:
    """Return 1 if `prior` favours the true value and -1 if it favours the false one, scaled linearly near 0.5."""
    return max(-1, min(1, (prior - 0.5) / _NEUTRAL_MARGIN))


def select_least_guessable_false_values(facts: Sequence[Sequence[FactRow]]) -> list[FactRow]:
    """Return, for each fact of a passage, the twin whose prior is closest to 0.5.

    If the total bias is not zero, some facts get a twin with the opposite bias instead. Each such replacement avoids
    dropping a fact.
    """
    selected = [min(twins, key=lambda twin: abs(twin["prior"] - 0.5)) for twins in facts]
    balance = sum(_convert_prior_to_bias_score(twin["prior"]) for twin in selected)
    offsets = [
        (index, twin)
        for index, twins in enumerate(facts)
        for twin in twins
        if (twin["prior"] - 0.5) * balance < 0 and abs(twin["prior"] - 0.5) <= _MAX_OFFSET_DISTANCE
    ]
    for index, twin in sorted(offsets, key=lambda offset: abs(offset[1]["prior"] - 0.5)):
        new_balance = (
            balance
            + _convert_prior_to_bias_score(twin["prior"])
            - _convert_prior_to_bias_score(selected[index]["prior"])
        )
        if abs(new_balance) < abs(balance):
            selected[index], balance = twin, new_balance
    return selected


def format_quoted_list(values: Sequence[str]) -> str:
    """Format `values` for a prompt, as `"a", "b" or "c"`."""
    *others, last = (f'"{value}"' for value in values)
    return f"{', '.join(others)} or {last}" if others else last


def select_facts_to_drop_for_prior_balance(priors: Mapping[str, float]) -> set[str]:
    """Return the keys of the facts to drop, chosen by descending bias, so that guessing has 50% accuracy.

    Dropping every guessable fact would only invert the shortcut: choosing the less likely value would then win.
    """
    scores = {fact_key: _convert_prior_to_bias_score(prior) for fact_key, prior in priors.items()}
    balance, dropped = sum(scores.values()), set()
    for fact_key in sorted(priors, key=priors.__getitem__, reverse=balance > 0):
        if abs(balance - scores[fact_key]) >= abs(balance):
            break
        balance -= scores[fact_key]
        dropped.add(fact_key)
    return dropped


def drop_guessable_facts(results: list[F | Drop]) -> list[F | Drop]:
    """Return one passage's `results`, with a drop in place of each fact that unbalances the priors."""
    dropped = select_facts_to_drop_for_prior_balance(
        {result["origin"]: result["prior"] for result in results if not isinstance(result, Drop)}
    )
    return [
        Drop(
            result["fact_id"],
            MultihopDropReason.GUESSABLE,
            f"{describe_fact(result)}; guessed with probability {result['prior']:.2f}",
        )
        if not isinstance(result, Drop) and result["origin"] in dropped
        else result
        for result in results
    ]

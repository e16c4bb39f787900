"""Computes the probability of each of a request's choices from the token probabilities of the reply."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

TOP_LOGPROBS_COUNT = 20  # per token; the default maximum of vLLM and OpenAI
_ANSWER_PREFIX_PATTERN = re.compile(r'"answer"\s*:\s*"')
_MIN_PROBABILITY = 1e-6


class SampledToken(NamedTuple):
    text: str
    probability: float
    alternatives: Mapping[str, float]  # the most probable tokens at this index, with their probabilities


def compute_choice_probabilities(tokens: Sequence[SampledToken], choices: Sequence[str]) -> dict[str, float] | None:
    """Return the normalized probability of each of `choices`, or None if `tokens` contain no answer.

    A choice gets the probability of the alternative tokens that match it at the offset where it diverges from the
    reply.
    """
    text = "".join(token.text for token in tokens)
    if not (prefix_matches := list(_ANSWER_PREFIX_PATTERN.finditer(text))):
        return None
    answer_start = prefix_matches[-1].end()
    replies = {choice: text[: answer_start - 1] + json.dumps(choice, ensure_ascii=False) + "}" for choice in choices}
    weights: dict[str, float] = {}
    offset, prefix_probability = 0, 1.0
    for token in tokens:
        if offset + len(token.text) > answer_start and len(replies) > 1:
            for choice in [choice for choice, reply in replies.items() if not reply.startswith(token.text, offset)]:
                weights[choice] = prefix_probability * _estimate_alternative_probability(
                    replies.pop(choice), token, offset, answer_start
                )
            prefix_probability *= max(token.probability, _MIN_PROBABILITY)
        offset += len(token.text)
    weights |= dict.fromkeys(replies, prefix_probability)
    total = sum(weights.values())
    return {choice: float(f"{weights[choice] / total:.3g}") for choice in choices}


def _estimate_alternative_probability(reply: str, token: SampledToken, offset: int, answer_start: int) -> float:
    """Return the probability that `reply` continues at `offset` instead of `token`.

    If no alternative matches `reply`, return a value below that of every alternative.
    """
    matching_probabilities = (
        probability
        for text, probability in token.alternatives.items()
        if offset + len(text) > answer_start and reply.startswith(text, offset)
    )
    return max(sum(matching_probabilities) or min(token.alternatives.values(), default=0) / 2, _MIN_PROBABILITY)

"""Seeded token sampling for one reply, constrained by its JSON schema."""

from collections.abc import Callable
from typing import Any, Literal

import llguidance
import numpy as np
import torch
import transformers

from cuegate_assets.config.models import SamplingSettings
from cuegate_assets.models.choice_probabilities import TOP_LOGPROBS_COUNT, SampledToken, compute_choice_probabilities
from cuegate_assets.models.request import ModelBackendRequest

_COMPACT_JSON_OPTIONS: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class TokenSampler:
    """Samples one reply. It has its own generator, so the reply does not depend on the rest of the batch."""

    def __init__(
        self,
        call: ModelBackendRequest,
        sampling: SamplingSettings,
        vocabulary: llguidance.LLTokenizer,
        stop_tokens: list[int],
    ) -> None:
        self._call, self._sampling, self._stop_tokens = call, sampling, stop_tokens
        self._generator = torch.Generator().manual_seed(call.seed)
        self._grammar = None
        if call.schema:
            grammar = llguidance.LLMatcher.grammar_from_json_schema(call.schema, overrides=_COMPACT_JSON_OPTIONS)
            self._grammar = llguidance.LLMatcher(vocabulary, grammar, log_level=0)
        self.tokens: list[int] = []
        self._top_probabilities: dict[int, dict[int, float]] = {}  # by the index of each sampled token
        self.finish: Literal["stop", "length"] | None = None

    def consume_forced_prefix(self) -> list[int]:
        """Start the reply with the tokens that its schema forces, and return them."""
        if self._grammar:
            self.tokens = self._grammar.compute_ff_tokens()
            self._grammar.consume_tokens(self.tokens)
        return list(self.tokens)

    def _consume_forced_suffix(self, grammar: llguidance.LLMatcher) -> bool:
        """Append the remaining tokens if `grammar` forces all of them, and return whether the reply is complete."""
        forced_tokens, grammar_copy = grammar.compute_ff_tokens(), grammar.deep_copy()
        grammar_copy.consume_tokens(forced_tokens)
        if grammar_copy.is_stopped():
            self.tokens += forced_tokens
        return bool(grammar_copy.is_stopped())

    def sample_token(self, logits: torch.Tensor) -> int:
        """Sample and return the next token, and set `finish` if it ends the reply."""
        if self._grammar:
            allowed = np.frombuffer(self._grammar.compute_logit_bias(), np.uint8)[: len(logits)] > 0
            logits = logits.masked_fill(~torch.from_numpy(allowed), -torch.inf)
        token = self._sample_from_logits(logits)
        if self._call.scored_choices:
            probabilities = logits.float().softmax(-1)
            top_tokens = [*probabilities.topk(TOP_LOGPROBS_COUNT).indices.tolist(), token]
            self._top_probabilities[len(self.tokens)] = {
                token_id: float(probabilities[token_id]) for token_id in top_tokens
            }
        if token in self._stop_tokens:
            self.finish = "stop"
            return token
        self.tokens.append(token)
        if self._grammar and self._grammar.consume_token(token) and self._consume_forced_suffix(self._grammar):
            self.finish = "stop"
        elif len(self.tokens) >= self._call.max_tokens:
            self.finish = "length"
        return token

    def get_choice_probabilities(self, decode: Callable[[int], str]) -> dict[str, float] | None:
        """Return the probability of each of the call's `scored_choices`, once the reply has ended."""
        if not self._call.scored_choices:
            return None
        tokens = []
        for index, token in enumerate(self.tokens):
            probabilities = self._top_probabilities.get(index, {token: 1.0})
            tokens.append(
                SampledToken(
                    decode(token),
                    probabilities[token],
                    {decode(token_id): probabilities[token_id] for token_id in probabilities},
                )
            )
        return compute_choice_probabilities(tokens, self._call.scored_choices)

    def _sample_from_logits(self, logits: torch.Tensor) -> int:
        sampling = self._sampling
        generated_tokens: Any = torch.tensor([self.tokens], dtype=torch.long)
        repetition_penalty = transformers.RepetitionPenaltyLogitsProcessor(float(sampling.repetition_penalty))
        scores: Any = repetition_penalty(generated_tokens, logits[None])
        scores[0, generated_tokens[0].unique()] -= self._call.presence_penalty
        if sampling.temperature == 0:
            return int(scores.argmax())
        scores, tokens = scores.topk(sampling.top_k if sampling.top_k > 0 else scores.shape[1])
        scores = transformers.TopPLogitsWarper(sampling.top_p)(generated_tokens, scores / sampling.temperature)
        scores = transformers.MinPLogitsWarper(sampling.min_p)(generated_tokens, scores)
        return int(tokens[0, torch.multinomial(scores.softmax(-1), 1, generator=self._generator)])

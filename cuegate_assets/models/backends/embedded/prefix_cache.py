"""Prefills prompts so that a shared prefix is computed once. On a CPU, prefill is most of the computation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from cuegate_assets.video.frames import JpegFrames


@dataclass(frozen=True)
class TokenizedPrompt:
    tokens: list[int]
    frames: JpegFrames | None  # the frames that its placeholder tokens represent
    media: dict[str, Any]  # the frames as network inputs


def supports_prefix_caching(config: Any) -> bool:
    """Return whether the network's KV cache can be cropped at any token, and is the only state for later tokens."""
    text_config = config.get_text_config()
    layers = transformers.DynamicCache(config=config).layers
    has_plain_attention = all(type(layer) is transformers.DynamicLayer for layer in layers)
    has_plain_positions = "mrope_section" not in (getattr(text_config, "rope_parameters", None) or {})
    return has_plain_attention and has_plain_positions and not config.is_encoder_decoder


class PromptPrefixKvCache:
    """Prefills prompts sequentially, reusing the KV cache of the prefix that each shares with the previous one."""

    def __init__(self, network: Any, padding_token: int) -> None:
        self._network, self._padding_token = network, padding_token
        self._previous_prompt = TokenizedPrompt([], None, {})
        self._cache = transformers.DynamicCache()

    def prefill_batch(self, prompts: Sequence[TokenizedPrompt]) -> dict[str, Any]:
        """Return arguments for `generate`: `prompts` as a batch, and a KV cache of all but their last tokens."""
        max_length = max(len(prompt.tokens) for prompt in prompts)
        tokens = torch.full((len(prompts), max_length), self._padding_token, device=self._network.device)
        mask = torch.zeros_like(tokens)
        layers: list[list[torch.Tensor]] = []  # for each layer, the keys and the values of the whole batch
        for row in sorted(range(len(prompts)), key=lambda row: _get_prefill_sort_key(prompts[row])):
            prompt = prompts[row]
            start = max_length - len(prompt.tokens)
            tokens[row, start:], mask[row, start:] = torch.tensor(prompt.tokens), 1
            states = self._prefill_prompt(TokenizedPrompt(prompt.tokens[:-1], prompt.frames, prompt.media))
            layers = layers or [
                [_allocate_batch_kv_tensor(state, len(prompts), max_length - 1) for state in pair] for pair in states
            ]
            for (keys, values), (row_keys, row_values) in zip(layers, states, strict=True):
                keys[row, :, start:], values[row, :, start:] = row_keys[0], row_values[0]
        return {"input_ids": tokens, "attention_mask": mask, "cache": transformers.DynamicCache(layers)}

    def _prefill_prompt(self, prompt: TokenizedPrompt) -> list[tuple[torch.Tensor, torch.Tensor]]:
        # Frames come before a prompt's text, so two prompts with the same frames share all their placeholders.
        prefix_length = 0
        if prompt.frames == self._previous_prompt.frames:
            prefix_length = _get_common_prefix_length(prompt.tokens, self._previous_prompt.tokens)
        self._cache.crop(prefix_length - len(self._previous_prompt.tokens))
        if uncached_tokens := prompt.tokens[prefix_length:]:
            media = {} if prefix_length else prompt.media
            new_tokens = torch.tensor([uncached_tokens], device=self._network.device)
            self._network.base_model(input_ids=new_tokens, cache=self._cache, use_cache=True, **media)
        self._previous_prompt = prompt
        return [(layer.keys, layer.values) for layer in self._cache.layers]


def _get_common_prefix_length(first: list[int], second: list[int]) -> int:
    for index, (first_token, second_token) in enumerate(zip(first, second, strict=False)):
        if first_token != second_token:
            return index
    return min(len(first), len(second))


def _get_prefill_sort_key(prompt: TokenizedPrompt) -> tuple[list[bytes], list[int]]:
    return prompt.frames.jpegs if prompt.frames else [], prompt.tokens


def _allocate_batch_kv_tensor(state: torch.Tensor, batch_size: int, length: int) -> torch.Tensor:
    _, head_count, _, head_size = state.shape
    return state.new_zeros(batch_size, head_count, length, head_size)

"""Loads a transformers model, and generates the completions of a batch of calls."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from typing import Any

import llguidance.hf
import torch
import transformers

from cuegate_assets.common.errors import CueGateError
from cuegate_assets.config.models import ModelSettings
from cuegate_assets.models.backends.embedded.device_selection import optimize_network_for_device
from cuegate_assets.models.backends.embedded.prefix_cache import (
    PromptPrefixKvCache,
    TokenizedPrompt,
    supports_prefix_caching,
)
from cuegate_assets.models.backends.embedded.prompt_encoder import PromptEncoder
from cuegate_assets.models.backends.embedded.sampler import TokenSampler
from cuegate_assets.models.request import Completion, ModelBackendRequest

CompletionCallback = Callable[[Completion], object]


@dataclass(frozen=True)
class _InFlightGenerationRequest:
    call: ModelBackendRequest
    prompt: TokenizedPrompt
    sampler: TokenSampler
    on_complete: CompletionCallback


class TransformersModel:
    def __init__(self, settings: ModelSettings, closed: threading.Event) -> None:
        """Load the model. Once `closed` is set, a running forward pass is cancelled at the next layer."""
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._settings = settings
        try:
            config = transformers.AutoConfig.from_pretrained(settings.model)
            self._network = _select_auto_model_class(config).from_pretrained(settings.model, dtype="auto")
            self._prompt_encoder = PromptEncoder(settings, config.model_type)
        except (OSError, ValueError) as error:
            raise CueGateError(f"Cannot load {settings.model}: {str(error).splitlines()[0]}") from None
        _register_cancellation_hooks(self._network, closed)
        tokenizer, text_config = self._prompt_encoder.tokenizer, config.get_text_config()
        optimize_network_for_device(self._network.requires_grad_(False), tokenizer)
        self._context_length = getattr(text_config, "max_position_embeddings", None) or tokenizer.model_max_length
        eos_token_ids = self._network.generation_config.eos_token_id
        self._stop_tokens = [
            tokenizer.eos_token_id,
            *(eos_token_ids if isinstance(eos_token_ids, list) else [eos_token_ids]),
        ]
        self._vocabulary = llguidance.hf.from_tokenizer(tokenizer, text_config.vocab_size, self._stop_tokens[0])
        self._prefix_cache = (
            PromptPrefixKvCache(self._network, tokenizer.pad_token_id) if supports_prefix_caching(config) else None
        )
        # The samplers control sampling and stopping, so the model's generation defaults are cleared.
        self._network.generation_config = transformers.GenerationConfig(
            use_cache=True,
            pad_token_id=tokenizer.pad_token_id,
            decoder_start_token_id=self._network.generation_config.decoder_start_token_id,
        )

    def apply_settings_and_reset_cache(self, settings: ModelSettings) -> None:
        """Apply another role's `settings`, and reset the prefix cache, whose last prefill may be incomplete."""
        self._settings = settings
        if self._prefix_cache:
            self._prefix_cache = PromptPrefixKvCache(self._network, self._prompt_encoder.tokenizer.pad_token_id)

    def generate_completions(self, calls: Sequence[tuple[ModelBackendRequest, CompletionCallback]]) -> None:
        """Generate a completion for each of `calls`, and pass it to that call's callback as soon as it ends."""
        rows = []
        for call, on_complete in calls:
            prompt = self._build_prompt(call)
            if len(prompt.tokens) + call.max_tokens > self._context_length:
                detail = (
                    f"{len(prompt.tokens):,} tokens and {call.max_tokens:,} for the reply, of {self._context_length:,}"
                )
                on_complete(Completion(detail, "too_long"))
            else:
                sampler = TokenSampler(call, self._settings.sampling, self._vocabulary, self._stop_tokens)
                rows.append(_InFlightGenerationRequest(call, prompt, sampler, on_complete))
        if rows:
            self._generate_batch(rows)

    def _build_prompt(self, call: ModelBackendRequest) -> TokenizedPrompt:
        inputs = self._encode_calls_to_tensors([call])
        del inputs["attention_mask"]
        return TokenizedPrompt(inputs.pop("input_ids")[0].tolist(), call.frames, inputs)

    def _encode_calls_to_tensors(self, calls: list[ModelBackendRequest]) -> dict[str, Any]:
        inputs = transformers.BatchFeature(self._prompt_encoder.encode_prompt_batch(calls))
        return dict(inputs.to(self._network.device, dtype=self._network.dtype))

    def _generate_batch(self, rows: list[_InFlightGenerationRequest]) -> None:
        def mask_logits_to_sampled_tokens(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            """Return logits that allow one token per row: the one that the row's sampler selects."""
            masked_logits = torch.full_like(logits, -torch.inf)
            for index, (row, row_logits) in enumerate(zip(rows, logits.cpu(), strict=True)):
                masked_logits[index, self._sample_next_token(row, row_logits)] = 0
            return masked_logits

        def get_finished_mask(tokens: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
            return torch.tensor([row.sampler.finish is not None for row in rows], device=tokens.device)

        if self._prefix_cache:
            prompts = [
                replace(row.prompt, tokens=row.prompt.tokens + row.sampler.consume_forced_prefix()) for row in rows
            ]
            inputs = self._prefix_cache.prefill_batch(prompts)
        else:
            inputs = self._encode_calls_to_tensors([row.call for row in rows])
        self._network.generate(
            **inputs,
            max_new_tokens=max(row.call.max_tokens for row in rows),
            logits_processor=transformers.LogitsProcessorList([mask_logits_to_sampled_tokens]),
            stopping_criteria=transformers.StoppingCriteriaList([get_finished_mask]),
        )

    def _sample_next_token(self, row: _InFlightGenerationRequest, logits: torch.Tensor) -> int:
        tokenizer = self._prompt_encoder.tokenizer
        if row.sampler.finish:
            return int(tokenizer.pad_token_id)
        token = row.sampler.sample_token(logits)
        if row.sampler.finish:
            text = tokenizer.decode(row.sampler.tokens, skip_special_tokens=True)
            token_counts, shares = (
                (len(row.prompt.tokens), len(row.sampler.tokens)),
                row.sampler.get_choice_probabilities(tokenizer.decode),
            )
            row.on_complete(Completion(text, row.sampler.finish, *token_counts, shares=shares))
        return token


def _select_auto_model_class(config: Any) -> Any:
    if hasattr(config, "vision_config"):
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM


def _register_cancellation_hooks(network: Any, closed: threading.Event) -> None:
    """Make each layer of `network` raise `CancelledError` once `closed` is set."""

    def raise_if_closed(*_: object) -> None:
        if closed.is_set():
            raise CancelledError

    for module in network.modules():
        if isinstance(module, torch.nn.ModuleList):
            for layer in module:
                layer.register_forward_pre_hook(raise_if_closed)

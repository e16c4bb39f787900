"""Derives from a model's `config.json` the parallelism that vLLM allows and the memory that it needs."""

from dataclasses import dataclass
from typing import Any

_CACHE_ELEMENT_BYTES = 2  # per element of the KV cache
_STATE_ELEMENT_BYTES = 4  # per element of a linear-attention state
_MIN_EXPERT_BLOCK_SIZE = 32  # vLLM divides an FP8 expert's blocks further, down to this size
_HEAD_LABELS = {
    "num_attention_heads": "attention heads",
    "linear_num_value_heads": "linear-attention value heads",
    "linear_num_key_heads": "linear-attention key heads",
}


@dataclass(frozen=True)
class ModelArchitecture:
    name: str
    config: dict[str, Any]
    weight_bytes: int

    @property
    def _text_config(self) -> dict[str, Any]:
        """The language model's section of the config."""
        return dict(self.config.get("text_config") or self.config)

    @property
    def has_vision(self) -> bool:
        return "vision_config" in self.config

    @property
    def max_context_length(self) -> int | None:
        """The maximum context length that vLLM allows, or None if rope scaling or a missing key leaves it unknown."""
        rope = self._text_config.get("rope_parameters") or self._text_config.get("rope_scaling") or {}
        if "factor" in rope:
            return None
        return self.native_context_length

    @property
    def native_context_length(self) -> int | None:
        return self._text_config.get("max_position_embeddings")

    def find_sharding_error(self, tp: int, replicas: int = 1) -> str | None:
        """Return why vLLM would reject tensor parallelism `tp` with `replicas` replicas, or None."""
        text_config = self._text_config
        heads = {name: text_config[key] for key, name in _HEAD_LABELS.items() if text_config.get(key)}
        if vision_heads := self.config.get("vision_config", {}).get("num_heads"):
            heads["vision heads"] = vision_heads
        for name, count in heads.items():
            if count % tp:
                return f"does not divide the {count} {name}"
        kv_heads = text_config.get("num_key_value_heads") or tp
        if kv_heads % tp and tp % kv_heads:
            return f"is neither a divisor nor a multiple of the {kv_heads} KV heads"
        return self._find_layer_sharding_error(tp, replicas)

    def _find_layer_sharding_error(self, tp: int, replicas: int) -> str | None:
        text_config = self._text_config
        block_size, _ = self.config.get("quantization_config", {}).get("weight_block_size") or (1, 1)
        dense_size = text_config.get("intermediate_size", 0)
        if expert_size := text_config.get("moe_intermediate_size"):
            shard_count = tp * replicas  # replicas share their experts
            if shard_count > 1 and expert_size % (shard_count * min(block_size, _MIN_EXPERT_BLOCK_SIZE)):
                return f"cannot split experts of size {expert_size} into {shard_count} shards"
            if not (text_config.get("mlp_only_layers") or text_config.get("first_k_dense_replace")):
                dense_size = 0  # the config names a size that no layer has
        for size in (dense_size, text_config.get("shared_expert_intermediate_size", 0)):
            if tp > 1 and block_size > 1 and size % (tp * block_size):
                return f"would split the FP8 blocks of size {block_size}"
        return None

    def _count_layers_of_type(self, layer_type: str) -> int:
        layer_types = self._text_config.get("layer_types") or ["full_attention"] * self._text_config.get(
            "num_hidden_layers", 0
        )
        return list(layer_types).count(layer_type)

    def compute_kv_cache_bytes_per_token(self, tp: int) -> int:
        """Return the KV cache bytes per token on each GPU of a tensor-parallel group of size `tp`."""
        text_config, layer_count = self._text_config, self._count_layers_of_type("full_attention")
        if not layer_count:
            return 0
        if latent_size := text_config.get("kv_lora_rank"):  # every GPU holds the whole latent
            return int(layer_count * (latent_size + text_config["qk_rope_head_dim"]) * _CACHE_ELEMENT_BYTES)
        head_count = text_config.get("num_key_value_heads") or text_config["num_attention_heads"]
        head_size = text_config.get("head_dim") or text_config["hidden_size"] // text_config["num_attention_heads"]
        return int(layer_count * 2 * max(1, head_count // tp) * head_size * _CACHE_ELEMENT_BYTES)

    def compute_mamba_state_bytes_per_request(self, tp: int) -> int:
        """Return the linear-attention (Mamba) state bytes per running request on each of `tp` GPUs."""
        text_config, layer_count = self._text_config, self._count_layers_of_type("linear_attention")
        if not layer_count:
            return 0
        value_size = text_config["linear_num_value_heads"] * text_config["linear_value_head_dim"]
        key_size = text_config["linear_num_key_heads"] * text_config["linear_key_head_dim"]
        convolution_bytes = (
            (2 * key_size + value_size) * (text_config["linear_conv_kernel_dim"] - 1) * _CACHE_ELEMENT_BYTES
        )
        return int(
            layer_count
            * (value_size * text_config["linear_key_head_dim"] * _STATE_ELEMENT_BYTES + convolution_bytes)
            // tp
        )

"""Hard-coded architectures and weight sizes of the models that the shipped configurations use."""

from cuegate_assets.models.gpus.architecture import ModelArchitecture
from cuegate_assets.models.gpus.devices import GpuDevice
from cuegate_assets.models.gpus.placement import GB


def create_h100_gpus(count):
    return [GpuDevice(index, f"GPU-{index}", 81_559 * 2**20) for index in range(count)]


def _build_qwen3_5_config(layer_count, head_count, kv_head_count, value_head_count, **sizes):
    text_config = {
        "layer_types": ["linear_attention", "linear_attention", "linear_attention", "full_attention"]
        * (layer_count // 4),
        "num_attention_heads": head_count,
        "num_key_value_heads": kv_head_count,
        "head_dim": 256,
        "linear_num_value_heads": value_head_count,
        "linear_num_key_heads": 16,
        "linear_key_head_dim": 128,
        "linear_value_head_dim": 128,
        "linear_conv_kernel_dim": 4,
        "max_position_embeddings": 262_144,
    }
    return {"model_type": "qwen3_5", "text_config": text_config | sizes, "vision_config": {"num_heads": 16}}


def _build_dense_config(model_type, layer_count, head_count, head_size, context_length):
    return {
        "model_type": model_type,
        "num_hidden_layers": layer_count,
        "num_attention_heads": head_count,
        "num_key_value_heads": 8,
        "head_dim": head_size,
        "max_position_embeddings": context_length,
    }


_LARGE_MOE_CONFIG = _build_qwen3_5_config(
    60, 32, 2, 64, moe_intermediate_size=1024, shared_expert_intermediate_size=1024
)
_CONFIGS_AND_GIGABYTES = {
    "Qwen/Qwen3.5-397B-A17B-FP8": (_LARGE_MOE_CONFIG | {"quantization_config": {"weight_block_size": [128, 128]}}, 406),
    "Qwen/Qwen3.5-35B-A3B": (_build_qwen3_5_config(40, 16, 2, 32, moe_intermediate_size=512), 70),
    "Qwen/Qwen3.5-27B": (_build_qwen3_5_config(64, 24, 4, 48), 55.6),
    "Qwen/Qwen3.6-27B": (_build_qwen3_5_config(64, 24, 4, 48), 55.6),
    "Qwen/Qwen3.5-9B": (_build_qwen3_5_config(32, 16, 4, 32), 19.3),
    "Qwen/Qwen3.5-4B": (_build_qwen3_5_config(32, 16, 4, 32), 9.3),
    "Qwen/Qwen3-32B": (_build_dense_config("qwen3", 64, 64, 128, 40_960), 65.5),
    "ibm-granite/granite-3.3-2b-instruct": (_build_dense_config("granite", 40, 32, 64, 131_072), 5.1),
}
MODEL_ARCHITECTURES = {
    name: ModelArchitecture(name, config, round(gigabytes * GB))
    for name, (config, gigabytes) in _CONFIGS_AND_GIGABYTES.items()
}

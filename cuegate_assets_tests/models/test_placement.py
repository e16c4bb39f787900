from dataclasses import replace

import pytest

from cuegate_assets.common.errors import UsageError
from cuegate_assets.models.gpus.architecture import ModelArchitecture
from cuegate_assets.models.gpus.placement import GB, plan_gpu_placement
from cuegate_assets_tests.support.model_architectures import MODEL_ARCHITECTURES, create_h100_gpus

LARGE_MODEL = MODEL_ARCHITECTURES["Qwen/Qwen3.5-397B-A17B-FP8"]
FP8_CONFIG = {"quantization_config": {"weight_block_size": [128, 128]}}


@pytest.mark.parametrize(
    ("architecture", "gpu_count", "pipeline_parallel", "tp", "replicas"),
    [
        (LARGE_MODEL, 8, 1, 8, 1),
        (replace(LARGE_MODEL, weight_bytes=250 * GB), 7, 1, 4, 1),
        (LARGE_MODEL, 7, 7, 1, 1),
        (MODEL_ARCHITECTURES["Qwen/Qwen3.5-27B"], 7, 1, 1, 7),
        (MODEL_ARCHITECTURES["Qwen/Qwen3.5-35B-A3B"], 7, 1, 1, 4),  # its experts cannot be split into 7 shards
        (MODEL_ARCHITECTURES["Qwen/Qwen3-32B"], 8, 1, 2, 4),  # one GPU fits the weights, but not a full-context request
    ],
)
def test_placement_uses_lowest_tensor_parallelism_that_fits(architecture, gpu_count, pipeline_parallel, tp, replicas):
    placement = plan_gpu_placement(architecture, 40_960, create_h100_gpus(gpu_count), pipeline_parallel)
    assert (placement.tensor_parallel, placement.replicas) == (tp, replicas)
    assert len(placement.gpus) == tp * replicas * pipeline_parallel


def test_placement_error_lists_reasons_and_fixes():
    with pytest.raises(UsageError) as error:
        plan_gpu_placement(LARGE_MODEL, 65_536, create_h100_gpus(7))
    for line in (
        "TP 4 needs 101.5 GB",
        "TP 7 does not divide the 32 attention heads",
        "8 such GPUs, at TP 8",
        "pipeline_parallel: 6",
    ):
        assert line in str(error.value)


def test_suggested_max_model_len_fits():
    with pytest.raises(UsageError, match="max_model_len: 25600 for this role"):
        plan_gpu_placement(MODEL_ARCHITECTURES["Qwen/Qwen3-32B"], 40_960, create_h100_gpus(1))
    assert plan_gpu_placement(MODEL_ARCHITECTURES["Qwen/Qwen3-32B"], 25_600, create_h100_gpus(1)).tensor_parallel == 1


@pytest.mark.parametrize(
    ("config", "tp", "expected_message"),
    [
        (LARGE_MODEL.config, 16, "FP8 blocks"),
        ({"num_attention_heads": 24, "linear_num_value_heads": 16}, 3, "value heads"),
        ({"num_attention_heads": 24, "linear_num_value_heads": 48, "linear_num_key_heads": 16}, 3, "key heads"),
        ({"num_attention_heads": 24, "vision_config": {"num_heads": 16}}, 3, "vision heads"),
        ({"num_attention_heads": 24, "num_key_value_heads": 4}, 6, "KV heads"),
        ({"moe_intermediate_size": 768, **FP8_CONFIG}, 16, "experts"),
    ],
)
def test_invalid_tensor_parallelism_reports_reason(config, tp, expected_message):
    assert expected_message in ModelArchitecture("model", config, 0).find_sharding_error(tp)


def test_fp8_expert_shards_may_be_smaller_than_a_block():
    config = {"moe_intermediate_size": 768, "intermediate_size": 5000, **FP8_CONFIG}
    assert ModelArchitecture("model", config, 0).find_sharding_error(8) is None

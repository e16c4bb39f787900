"""Checks the shipped GPU configurations against the startup requirements in the source of vLLM 0.36."""

import itertools
import json
import os
import re
from pathlib import Path

import pytest
import yaml

from cuegate_assets.common.errors import UsageError
from cuegate_assets.config.models import ROLES, ModelSettings
from cuegate_assets.models.backends.vllm import launch
from cuegate_assets.settings import Settings
from cuegate_assets_tests.support.model_architectures import MODEL_ARCHITECTURES, create_h100_gpus

REPOSITORY_ROOT = Path(__file__).parents[2]
TOKENS_OF_24_FRAMES_AT_1080P = 12 * 2040
MIN_MAMBA_BLOCKS_27B = 310


@pytest.fixture
def plan_test_launch(monkeypatch, tmp_path):
    program = tmp_path / "environment/bin/vllm"
    program.parent.mkdir(parents=True)
    program.touch(0o755)
    monkeypatch.setattr(launch, "read_config", lambda model: MODEL_ARCHITECTURES[model.model].config)
    monkeypatch.setattr(launch, "get_weights_size_bytes", lambda model: MODEL_ARCHITECTURES[model.model].weight_bytes)
    policies = Settings(multihop={"videos": tmp_path}).frame_policies

    def plan_test_launch(gpu_count, role="judge", **settings):
        monkeypatch.setattr(launch, "list_visible_gpus", lambda: create_h100_gpus(gpu_count))
        return launch.plan_vllm_launch(role, ModelSettings(**settings, vllm_command=str(program)), policies)

    plan_test_launch.program_directory = program.parent
    return plan_test_launch


def parse_options(arguments):
    return dict(itertools.pairwise(arguments))


def assert_valid_vllm_options(options, config):
    text = config.get("text_config", config)
    if config == MODEL_ARCHITECTURES["Qwen/Qwen3.5-27B"].config:
        assert int(options["--max-num-seqs"]) <= MIN_MAMBA_BLOCKS_27B
    assert int(options["--max-model-len"]) <= text["max_position_embeddings"]
    if "vision_config" in config:
        assert int(options["--max-num-batched-tokens"]) >= TOKENS_OF_24_FRAMES_AT_1080P
        assert int(options["--max-model-len"]) >= TOKENS_OF_24_FRAMES_AT_1080P + 8192
    assert json.loads(options["--structured-outputs-config"])["disable_any_whitespace"]
    assert "--trust-request-mm-kwargs" in options


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(("name", "gpu_count"), [("one_gpu", 1), ("eight_h100", 8), ("published_recipes", 8)])
def test_shipped_configuration_gives_valid_launch_for_each_role(plan_test_launch, name, gpu_count, role):
    models = yaml.safe_load((REPOSITORY_ROOT / f"configs/{name}.yaml").read_text())["models"]
    launch_plan = plan_test_launch(gpu_count, role, **models.get(role) or models["default"])
    options, environment, architecture = (
        parse_options(launch_plan.build_arguments(8000)),
        launch_plan.build_environment(),
        MODEL_ARCHITECTURES[launch_plan.model.model],
    )
    assert_valid_vllm_options(options, architecture.config)
    tp, replicas = int(options["--tensor-parallel-size"]), int(options["--data-parallel-size"])
    assert tp * replicas == gpu_count == len(environment["CUDA_VISIBLE_DEVICES"].split(","))
    assert architecture.config.get("text_config", {}).get("moe_intermediate_size", 0) % (tp * replicas) == 0
    free_bytes = 0.92 * create_h100_gpus(1)[0].memory_bytes - architecture.weight_bytes / tp
    assert int(options["--max-num-seqs"]) * architecture.compute_mamba_state_bytes_per_request(tp) < free_bytes
    assert int(options["--max-model-len"]) * architecture.compute_kv_cache_bytes_per_token(tp) < free_bytes
    assert int(options["--max-num-seqs"]) <= int(options["--max-num-batched-tokens"])
    assert int(environment["VLLM_ENGINE_READY_TIMEOUT_S"]) >= 3600
    assert environment["PATH"].split(os.pathsep)[0] == str(plan_test_launch.program_directory)
    assert "--reasoning-parser" not in options


@pytest.mark.parametrize("path", ["cuegate_assets/starter.yaml", "configs/remote_endpoints.yaml", "docs/servers.md"])
def test_documented_serve_commands_have_valid_options(path):
    text = re.sub(r"\\\n[ #]*", "", (REPOSITORY_ROOT / path).read_text())
    (line,) = re.findall(r"vllm serve Qwen.*", text)
    assert_valid_vllm_options(
        parse_options(line.replace("'", "").split()), MODEL_ARCHITECTURES["Qwen/Qwen3.5-27B"].config
    )


def test_max_model_len_above_model_limit_is_rejected(plan_test_launch):
    with pytest.raises(UsageError, match="supports at most 40,960 tokens"):
        plan_test_launch(8, backend="vllm", model="Qwen/Qwen3-32B", max_model_len=65_536)


def test_reasoning_parser_matches_model_type(plan_test_launch):
    granite = {"backend": "vllm", "model": "ibm-granite/granite-3.3-2b-instruct", "thinking": True}
    assert (
        plan_test_launch(1, backend="vllm", model="Qwen/Qwen3.5-9B", thinking=True).options["--reasoning-parser"]
        == "qwen3"
    )
    assert (
        plan_test_launch(1, **granite, vllm_args=["--reasoning_parser=granite"]).options["--reasoning-parser"]
        == "granite"
    )
    with pytest.raises(UsageError, match="--reasoning-parser, NAME"):
        plan_test_launch(1, **granite)

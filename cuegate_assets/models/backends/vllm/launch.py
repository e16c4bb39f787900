"""Plans the command line and the environment of a vLLM server for a role on this machine."""

import math
import os
import shutil
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cuegate_assets.common.errors import UsageError
from cuegate_assets.config.models import ModelSettings
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.models.gpus.architecture import ModelArchitecture
from cuegate_assets.models.gpus.devices import GpuDevice, list_visible_gpus
from cuegate_assets.models.gpus.placement import GpuPlacement, plan_gpu_placement
from cuegate_assets.models.replies import COMPACT_JSON_CONFIG
from cuegate_assets.models.weights import get_weights_size_bytes, read_config
from cuegate_assets.video.frame_conversion import PATCH_GRID_PIXELS

START_TIMEOUT_S = 4 * 3600  # a first start may download 400 GB
_DEFAULT_CONTEXT_LENGTH = 65_536
_TEXT_TOKENS = 16_384  # in addition to a video: the prompt, the thinking and the reply
_DEFAULT_BATCH_TOKENS = 16_384
_MAX_NUM_SEQS = 1024
_VIDEO_MARGIN = 1.2  # frames are rounded to the patch grid, and each has a timestamp
# By the prefix of the config's `model_type`.
_REASONING_PARSERS = {
    "qwen3": "qwen3",
    "glm4": "glm45",
    "gemma4": "gemma4",
    "deepseek_v3": "deepseek_v3",
    "gpt_oss": "openai_gptoss",
    "olmo3": "olmo3",
    "seed_oss": "seed_oss",
}


@dataclass(frozen=True)
class VllmLaunchPlan:
    model: ModelSettings
    placement: GpuPlacement
    program: list[str]
    options: dict[str, str]  # derived from the model and the frame policies, by vLLM option name

    def build_arguments(self, port: int) -> list[str]:
        """Return the arguments after `program`. Later options win, so `vllm_args` overrides all but the address."""
        return [
            *("serve", self.model.model, "--trust-request-mm-kwargs", "--enable-prefix-caching"),
            *(argument for option in self.options.items() for argument in option),
            *self.model.vllm_args,
            *("--host", "127.0.0.1", "--port", str(port)),
        ]

    def build_environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name != "VLLM_API_KEY"}
        defaults = {
            "VLLM_ENGINE_READY_TIMEOUT_S": str(START_TIMEOUT_S),  # by default, replicas time out after ten minutes
            "VLLM_RPC_BASE_PATH": "/tmp",  # a cluster's TMPDIR is often too long for a socket's path
        }
        overrides = {
            # vLLM compiles kernels with the `ninja` of its own environment.
            "PATH": os.pathsep.join([str(Path(self.program[0]).parent), *os.get_exec_path()]),
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # nvidia-smi's numbering
            "CUDA_VISIBLE_DEVICES": ",".join(str(gpu.index) for gpu in self.placement.gpus),
            "VLLM_HOST_IP": "127.0.0.1",
            "VLLM_NO_USAGE_STATS": "1",
            "DO_NOT_TRACK": "1",
        }
        return defaults | inherited | overrides


def plan_vllm_launch(role: str, model: ModelSettings, policies: Sequence[FramePolicy]) -> VllmLaunchPlan:
    """Return a launch plan based on the model's config, without its weights. Raise if vLLM would not start."""
    gpus = _select_gpus(role, model)
    architecture = ModelArchitecture(model.model, read_config(model), get_weights_size_bytes(model))
    frames_per_group = 2 if model.frames_as == "video" else 1
    video_tokens = 0
    if architecture.has_vision:
        video_tokens = max((_estimate_video_tokens(policy, frames_per_group) for policy in policies), default=0)
    context_length = _choose_context_length(role, model, architecture, video_tokens)
    placement = plan_gpu_placement(architecture, context_length, gpus, model.pipeline_parallel)
    options = {
        "--tensor-parallel-size": str(placement.tensor_parallel),
        "--pipeline-parallel-size": str(placement.pipeline_parallel),
        "--data-parallel-size": str(placement.replicas),
        "--max-model-len": str(context_length),
        "--max-num-seqs": str(_compute_max_num_seqs(model, architecture, placement)),
        # This is also the vision encoder's budget, which must hold a whole video.
        "--max-num-batched-tokens": str(min(context_length, max(_DEFAULT_BATCH_TOKENS, video_tokens))),
        "--structured-outputs-config": COMPACT_JSON_CONFIG,
    }
    if model.thinking:
        options["--reasoning-parser"] = _select_reasoning_parser(role, model, architecture)
    return VllmLaunchPlan(model, placement, _resolve_vllm_command(role, model), options)


def _select_gpus(role: str, model: ModelSettings) -> list[GpuDevice]:
    gpus = list_visible_gpus()
    if max(model.gpus or [0]) >= len(gpus):
        raise UsageError(
            f"The {role} uses the vllm backend, but nvidia-smi shows {len(gpus)} GPUs here. "
            f"Correct models.{role}.gpus ({model.gpus or 'unset'}), or use backend: endpoint."
        )
    return [gpus[index] for index in sorted(set(model.gpus))] if model.gpus else gpus


def _estimate_video_tokens(policy: FramePolicy, frames_per_group: int) -> int:
    """Return the maximum token count of a video under `policy`. The frames of a group share their tokens."""
    group_count = math.ceil(policy.max_frames / frames_per_group)
    return math.ceil(group_count * policy.max_pixels / PATCH_GRID_PIXELS**2 * _VIDEO_MARGIN)


def _choose_context_length(role: str, model: ModelSettings, architecture: ModelArchitecture, video_tokens: int) -> int:
    """Return the server's `--max-model-len`."""
    option_value = model.get_vllm_option("--max-model-len") or ""
    requested_length = int(option_value) if option_value.isdecimal() else model.max_model_len
    if requested_length is None:
        default_length = max(_DEFAULT_CONTEXT_LENGTH, video_tokens + _TEXT_TOKENS)
        return min(default_length, architecture.native_context_length or default_length)
    if (
        architecture.max_context_length
        and requested_length > architecture.max_context_length
        and not model.get_vllm_option("--hf-overrides")
    ):
        raise UsageError(
            f"models.{role}.max_model_len is {requested_length:,}, but {model.model} supports at most "
            f"{architecture.max_context_length:,} tokens. Lower it or remove it."
        )
    return requested_length


def _compute_max_num_seqs(model: ModelSettings, architecture: ModelArchitecture, placement: GpuPlacement) -> int:
    """Return the server's `--max-num-seqs`. vLLM starts only if that many linear-attention states fit in memory."""
    max_num_seqs = min(model.concurrency, _MAX_NUM_SEQS)
    if (
        state_bytes := architecture.compute_mamba_state_bytes_per_request(placement.tensor_parallel)
        // placement.pipeline_parallel
    ):
        max_num_seqs = min(max_num_seqs, placement.cache_bytes // state_bytes)
    return max_num_seqs


def _select_reasoning_parser(role: str, model: ModelSettings, architecture: ModelArchitecture) -> str:
    """Return the reasoning parser's name. Without one, a JSON schema would also constrain the model's thinking."""
    if configured_parser := model.get_vllm_option("--reasoning-parser"):
        return configured_parser
    for prefix, parser in _REASONING_PARSERS.items():
        if architecture.config.get("model_type", "").startswith(prefix):
            return parser
    raise UsageError(
        f"models.{role}.thinking is true, but no reasoning parser is known for {model.model}. "
        f"Add [--reasoning-parser, NAME] to models.{role}.vllm_args."
    )


def _resolve_vllm_command(role: str, model: ModelSettings) -> list[str]:
    name, *arguments = model.vllm_command
    if program := shutil.which(os.path.expanduser(name)) or shutil.which(name, path=sysconfig.get_path("scripts")):
        return [os.path.abspath(program), *arguments]
    raise UsageError(
        f"models.{role}.vllm_command: executable {name!r} not found. "
        "Install cuegate[vllm], or set vllm_command to an installed executable."
    )

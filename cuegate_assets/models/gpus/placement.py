"""Chooses a model's parallelism for the available GPUs, or reports why the model does not fit."""

import math
from dataclasses import dataclass

from cuegate_assets.common.errors import UsageError
from cuegate_assets.models.gpus.architecture import ModelArchitecture
from cuegate_assets.models.gpus.devices import GpuDevice

GB = 10**9
_USABLE_MEMORY_FRACTION = 0.92  # vLLM's default GPU memory utilization
_WORKING_BYTES = 6 * GB  # activations and CUDA graphs
_MAX_TENSOR_PARALLEL = 128
_MIN_SUGGESTED_CONTEXT = 8192


@dataclass(frozen=True)
class GpuPlacement:
    gpus: list[GpuDevice]
    tensor_parallel: int
    pipeline_parallel: int
    replicas: int
    cache_bytes: int  # the memory per GPU that remains after the weights

    def __str__(self) -> str:
        layout = f"TP {self.tensor_parallel}"
        if self.pipeline_parallel > 1:
            layout += f" × PP {self.pipeline_parallel}"
        return f"{layout}, {self.replicas} replica(s), on GPUs {', '.join(str(gpu.index) for gpu in self.gpus)}"


@dataclass(frozen=True)
class _GpuMemoryBudget:
    """The memory requirements of a model on GPUs of `memory_bytes` each."""

    architecture: ModelArchitecture
    context_length: int
    memory_bytes: int

    @property
    def usable_bytes(self) -> int:
        return max(1, round(self.memory_bytes * _USABLE_MEMORY_FRACTION) - _WORKING_BYTES)

    def compute_free_cache_bytes(self, tp: int, pp: int) -> int:
        return self.usable_bytes - self.architecture.weight_bytes // (tp * pp)

    def compute_required_cache_bytes(self, tp: int, pp: int) -> int:
        """Return the cache bytes per GPU for one full-context request. vLLM does not start with less."""
        return (
            self.context_length * self.architecture.compute_kv_cache_bytes_per_token(tp)
            + self.architecture.compute_mamba_state_bytes_per_request(tp)
        ) // pp

    def find_placement_error(self, tp: int, pp: int) -> str | None:
        """Return why the model cannot run at tensor parallelism `tp` and pipeline parallelism `pp`, or None."""
        if error := self.architecture.find_sharding_error(tp):
            return error
        free_bytes, required_bytes = self.compute_free_cache_bytes(tp, pp), self.compute_required_cache_bytes(tp, pp)
        if free_bytes < 0:
            return (
                f"needs {(self.usable_bytes - free_bytes) / GB:.1f} GB of weights per GPU, "
                f"with {self.usable_bytes / GB:.1f} usable"
            )
        if free_bytes < required_bytes:
            return (
                f"leaves {free_bytes / GB:.1f} GB per GPU, "
                f"and one request of {self.context_length:,} tokens takes {required_bytes / GB:.1f}"
            )
        return None


def plan_gpu_placement(
    architecture: ModelArchitecture, context_length: int, gpus: list[GpuDevice], pipeline_parallel: int = 1
) -> GpuPlacement:
    """Return the placement with the lowest tensor parallelism that fits the weights and one full-context request.

    The remaining `gpus` become data-parallel replicas. Raise `UsageError` with possible fixes if nothing fits.
    """
    budget = _GpuMemoryBudget(architecture, context_length, min(gpu.memory_bytes for gpu in gpus))
    tp_sizes = range(1, len(gpus) // pipeline_parallel + 1)
    for tp in tp_sizes:
        if not budget.find_placement_error(tp, pipeline_parallel):
            max_replicas = len(gpus) // (tp * pipeline_parallel)
            replicas = max(
                count for count in range(1, max_replicas + 1) if not architecture.find_sharding_error(tp, count)
            )
            used_gpus = gpus[: tp * pipeline_parallel * replicas]
            return GpuPlacement(
                used_gpus, tp, pipeline_parallel, replicas, budget.compute_free_cache_bytes(tp, pipeline_parallel)
            )
    lines = [
        f"{architecture.name} ({architecture.weight_bytes / GB:.0f} GB) does not fit "
        f"{len(gpus)} × {budget.memory_bytes / 2**30:.0f} GB GPUs:",
        *(f"  TP {tp} {budget.find_placement_error(tp, pipeline_parallel)}" for tp in tp_sizes),
        "What would fit:",
        *(f"  {fix}" for fix in _suggest_gpu_memory_fixes(budget, len(gpus))),
    ]
    raise UsageError("\n".join(lines))


def _suggest_gpu_memory_fixes(budget: _GpuMemoryBudget, gpu_count: int) -> list[str]:
    """Return the changes that would fit the model on `gpu_count` GPUs, and the GPU count that would suffice."""
    fixes = []
    max_tp = max(tp for tp in range(1, gpu_count + 1) if not budget.architecture.find_sharding_error(tp))
    context_fraction = budget.compute_free_cache_bytes(max_tp, 1) / max(
        1, budget.compute_required_cache_bytes(max_tp, 1)
    )
    reduced_context = math.floor(budget.context_length * context_fraction / 1024 - 1) * 1024
    if _MIN_SUGGESTED_CONTEXT <= reduced_context < budget.context_length:
        fixes.append(f"max_model_len: {reduced_context} for this role")
    if tp := next(
        (tp for tp in range(gpu_count + 1, _MAX_TENSOR_PARALLEL + 1) if not budget.find_placement_error(tp, 1)), None
    ):
        fixes.append(f"{tp} such GPUs, at TP {tp}")
    if stage_count := next((pp for pp in range(2, gpu_count + 1) if not budget.find_placement_error(1, pp)), None):
        fixes.append(f"pipeline_parallel: {stage_count} for this role, which is slower")
    fixes.append(
        f"a model of under {max_tp * budget.usable_bytes / GB:.0f} GB; "
        "mixed_oracle reports a corpus with two captioners"
    )
    return fixes

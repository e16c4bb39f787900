"""Lists the GPUs that this process may use."""

import os
import subprocess
from dataclasses import dataclass

from cuegate_assets.common.errors import UsageError

_QUERY_COMMAND = ["nvidia-smi", "--query-gpu=index,uuid,memory.total", "--format=csv,noheader,nounits"]
_USE_ENDPOINT_ADVICE = "Start vLLM yourself, and use backend: endpoint."


@dataclass(frozen=True)
class GpuDevice:
    index: int
    uuid: str
    memory_bytes: int


def list_visible_gpus() -> list[GpuDevice]:
    """Return the GPUs that nvidia-smi lists, restricted to `CUDA_VISIBLE_DEVICES` if it is set."""
    try:
        output = subprocess.run(_QUERY_COMMAND, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return []
    rows = [line.split(", ") for line in output.splitlines()]
    if (visible_devices := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return [_parse_nvidia_smi_row(*row) for row in rows]
    gpus = []
    for name in filter(None, map(str.strip, visible_devices.split(","))):
        if name.startswith("MIG-"):
            raise UsageError(
                f"CUDA_VISIBLE_DEVICES names {name}, a MIG slice. The vllm backend requires whole GPUs. "
                + _USE_ENDPOINT_ADVICE
            )
        # CUDA accepts an index, a UUID or a UUID prefix.
        gpus += [
            _parse_nvidia_smi_row(index, uuid, memory)
            for index, uuid, memory in rows
            if name == index or uuid.startswith(name)
        ]
    return gpus


def _parse_nvidia_smi_row(index: str, uuid: str, mebibytes: str) -> GpuDevice:
    if not mebibytes.isdecimal():  # such as [N/A], where the GPU shares the system's memory
        raise UsageError(
            f"nvidia-smi gives the memory of GPU {index} as {mebibytes}, but placement requires a size in MiB. "
            + _USE_ENDPOINT_ADVICE
        )
    return GpuDevice(int(index), uuid, int(mebibytes) * 2**20)

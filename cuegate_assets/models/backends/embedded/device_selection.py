"""Selects the device and the dtype in which a network runs fastest on this machine."""

import functools
import timeit
from typing import Any

import torch

from cuegate_assets.models.backends.embedded.int8 import quantize_linear_layers

_INT8_MIN_PARAMETERS = 10**9  # a smaller model is fast enough, and loses more accuracy to quantization


@functools.cache
def is_bfloat16_fast() -> bool:
    """Return whether this CPU multiplies matrices faster in bfloat16 than in float32.

    bfloat16 is several times faster with hardware support, and several times slower without. A benchmark also accounts
    for any setting that restricts the instruction sets that torch uses.
    """

    def measure_matmul_seconds(dtype: torch.dtype) -> float:
        rows, weight = torch.ones(128, 1024, dtype=dtype), torch.ones(1024, 1024, dtype=dtype)
        return min(timeit.repeat(lambda: torch.nn.functional.linear(rows, weight), number=1, repeat=8))

    return measure_matmul_seconds(torch.bfloat16) < measure_matmul_seconds(torch.float32)


def optimize_network_for_device(network: Any, tokenizer: Any) -> None:
    """Move `network` to a GPU if one is available, and convert it to the fastest dtype for its device."""
    if torch.cuda.is_available():
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        network.to("cuda", torch.bfloat16 if has_bfloat16 else torch.float16)
    elif torch.backends.mps.is_available():
        network.to("mps")
    else:
        dtype = torch.bfloat16 if is_bfloat16_fast() else torch.float32
        is_large = network.num_parameters() >= _INT8_MIN_PARAMETERS and not network.config.is_encoder_decoder
        if is_large and "x86" in torch.backends.quantized.supported_engines:
            # oneDNN's kernels are twice as fast with the newer instructions, and a fifth as fast on few rows without.
            torch.backends.quantized.engine = "onednn" if is_bfloat16_fast() else "x86"
            quantize_linear_layers(network, tokenizer)
        for parameter in network.parameters():  # buffers, such as rotary frequencies, keep their precision
            parameter.data = parameter.data.to(dtype)

"""Int8 quantization of a language model's linear layers, based on torch's dynamically quantized layer.

That layer quantizes its whole input with one scale, which destroys accuracy: a few tokens and a few features are
hundreds of times larger than the rest. So each token is scaled first, and the outlier features bypass the layer.
"""

import warnings
from typing import Any

import torch
from torch.ao.nn.quantized.dynamic import Linear as DynamicLinear

_OUTLIER_FEATURE_COUNT = 16
_MIN_SCALE = 1e-8
# Outlier features depend on the model and hardly on the text. A fixed text makes replies reproducible.
_CALIBRATION_TEXT = """Scene 1: A woman in a red coat walks her dog past a bakery, and the sign reads "OPEN 24/7".
Scene 2: Two cyclists wait on the left of a bridge.

Is it "red" or "blue"? Reply in JSON: {"answer": "red", "scenes": [1, 2]}"""


class Int8Linear(torch.nn.Module):  # type: ignore[misc]
    """A quantized replacement for a linear layer. Its first input calibrates which features are outliers."""

    def __init__(self, linear: Any, scratch: torch.Tensor) -> None:
        super().__init__()
        self._pending_layer: tuple[Any, torch.Tensor] | None = linear, scratch

    def _quantize_weights(self, linear: Any, scratch: torch.Tensor, rows: torch.Tensor) -> None:
        weight = scratch.resize_(linear.weight.shape).copy_(linear.weight)
        self._bias = None if linear.bias is None else linear.bias.float()
        self._outlier_indices = rows.abs().amax(0).topk(min(_OUTLIER_FEATURE_COUNT, rows.shape[1])).indices
        self._outlier_weight = weight[:, self._outlier_indices].T.contiguous()
        weight.index_fill_(1, self._outlier_indices, 0)
        # Scaling each output channel here is ten times faster than torch's per-channel quantization.
        self._output_scales = torch.maximum(weight.amax(1), -weight.amin(1)).clamp_min(_MIN_SCALE)
        weight.div_(self._output_scales[:, None])
        with warnings.catch_warnings(action="ignore"):  # deprecated, but torch's replacement is slow on a CPU
            self._quantized_linear = DynamicLinear(1, 1)
            self._quantized_linear.set_weight_bias(torch.quantize_per_tensor(weight, 1 / 127, 0, torch.qint8), None)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1]).to(torch.float32, copy=True)
        if self._pending_layer:
            self._quantize_weights(*self._pending_layer, rows)
            self._pending_layer = None
        outliers = rows.index_select(1, self._outlier_indices)
        rows.index_fill_(1, self._outlier_indices, 0)
        token_scales = rows.abs().amax(1, keepdim=True).clamp_min_(_MIN_SCALE)
        outputs = self._quantized_linear(rows.div_(token_scales)).mul_(token_scales).mul_(self._output_scales)
        outputs.addmm_(outliers, self._outlier_weight)
        if self._bias is not None:
            outputs += self._bias
        return outputs.to(inputs.dtype).unflatten(0, inputs.shape[:-1])


def quantize_linear_layers(network: Any, tokenizer: Any) -> None:
    """Quantize the linear layers of the decoder and the output head in place. A vision tower is unchanged."""
    scratch = torch.empty(0)  # shared by all layers, since allocation costs more than quantization
    for parent in list(network.get_decoder().modules()):
        for name, layer in list(parent.named_children()):
            if type(layer) is torch.nn.Linear:
                setattr(parent, name, Int8Linear(layer, scratch))
    network.set_output_embeddings(Int8Linear(network.get_output_embeddings(), scratch))
    messages = [{"role": "user", "content": _CALIBRATION_TEXT}]
    text = tokenizer.apply_chat_template(messages, tokenize=False) if tokenizer.chat_template else _CALIBRATION_TEXT
    network(input_ids=tokenizer(text, return_tensors="pt").input_ids)

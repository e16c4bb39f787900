"""Tone mapping from HDR to SDR, with the transfer functions of ITU-R BT.2100."""

import functools

import numpy as np
from numpy.typing import NDArray

PQ, HLG = 16, 18  # FFmpeg's `color_trc` values for the two transfer functions
_WHITE_NITS = 203  # the reference white of BT.2408
_HLG_PEAK_NITS = 1000
_KNEE = 0.8  # fraction of reference white; higher values are compressed into the remaining range
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


@functools.cache
def _build_linear_light_table(transfer: int) -> NDArray[np.float32]:
    """Return the linear light for each 16-bit signal value: in nits for PQ, and from 0 to 1 for HLG."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        light = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    else:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return np.asarray(light, np.float32)


def apply_tone_mapping(pixels: NDArray[np.uint16], transfer: int) -> NDArray[np.uint8]:
    """Convert the 16-bit HDR `pixels`, encoded with `transfer`, to 8-bit BT.709."""
    nits = _build_linear_light_table(transfer)[pixels]
    if transfer == HLG:
        nits = _HLG_PEAK_NITS * nits * (nits @ _LUMINANCE)[..., None] ** 0.2
    light = np.maximum(nits @ _BT2020_TO_BT709.T / _WHITE_NITS, 0)
    # Scaling all three channels equally preserves the hue of a bright color.
    max_channel = np.maximum(light.max(axis=-1, keepdims=True), _KNEE)
    excess = max_channel - _KNEE
    compressed = _KNEE + (1 - _KNEE) * excess / (excess + 1 - _KNEE)
    return np.asarray((255 * (light * compressed / max_channel) ** (1 / 2.4)).round(), np.uint8)

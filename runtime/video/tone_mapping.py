"""Conversion of small HDR images to SDR.

The result equals that of FFmpeg's `zscale` and `tonemap=mobius` filters. PyAV has no `zscale`,
and the color management of `scale` takes 3 to 6 CPU seconds per video to build its lookup table.
"""

import numpy as np

from ..arrays import Array

PQ_TRANSFER, HLG_TRANSFER = 16, 18  # AVColorTransferCharacteristic
BT709_PRIMARIES = 1  # AVColorPrimaries
REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
PEAK_NITS = 1000
KNEE = 0.3  # linear values up to this fraction of the reference white are unchanged
BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def tone_map_image(image: Array, transfer: int, primaries: int) -> Array:
    """Convert an HDR image to BT.709.

    Args:
        image: uint16 RGB with shape (height, width, 3).
        transfer: `PQ_TRANSFER` or `HLG_TRANSFER`.
        primaries: FFmpeg's tag. Any value except `BT709_PRIMARIES` is treated as BT.2020.

    Returns:
        uint8 RGB with the same shape.
    """
    signal = image.astype(np.float32) / 65535
    nits = _decode_pq(signal) if transfer == PQ_TRANSFER else _decode_hlg(signal)
    linear = nits / REFERENCE_WHITE_NITS
    if primaries != BT709_PRIMARIES:
        linear = _multiply_channels(linear, BT2020_TO_BT709.T)
    # One gain for all three channels preserves the hue.
    brightest = np.maximum(linear.max(axis=2, keepdims=True), KNEE)
    linear *= _compress_highlights(brightest) / brightest
    return np.rint(255 * linear.clip(0, 1) ** (1 / 2.4)).astype(np.uint8)


def _multiply_channels(image: Array, matrix: Array) -> Array:
    """Compute `image @ matrix` without BLAS, whose threads would compete with inference."""
    return sum(
        (image[..., [index]] * matrix[index] for index in (1, 2)), image[..., :1] * matrix[0]
    )


def _decode_pq(signal: Array) -> Array:
    """Apply the PQ EOTF of ITU-R BT.2100."""
    power = signal ** (1 / 78.84375)
    ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
    return 10000 * ratio ** (1 / 0.1593017578125)


def _decode_hlg(signal: Array) -> Array:
    """Apply the HLG EOTF of ITU-R BT.2100 for a display of `PEAK_NITS`."""
    upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, upper)
    return PEAK_NITS * scene * _multiply_channels(scene, BT2020_LUMA) ** 0.2


def _compress_highlights(linear: Array) -> Array:
    """Apply the Möbius curve that has slope 1 at `KNEE` and maps `PEAK_NITS` to 1."""
    curvature = 1 / (1 - KNEE) - 1 / (PEAK_NITS / REFERENCE_WHITE_NITS - KNEE)
    return KNEE + (linear - KNEE) / (1 + curvature * (linear - KNEE))

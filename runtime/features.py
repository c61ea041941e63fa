"""Feature arrays: validation, and reading in chunks of bounded size."""

import mmap
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from .arrays import Array, FloatArray
from .errors import InputError
from .limits import MAX_MAGNITUDE, MAX_ROWS, MAX_WIDTH
from .resampling import compute_source_positions, count_resampled_rows, interpolate_rows

CONVERSION_CHUNK_SIZE = 1 << 16  # Values. A chunk fits in the L2 cache.
MAX_RESIDENT_MAPPED_BYTES = 32 << 20


class JoinedFeatures:
    """Several modalities of one video, concatenated along the width as rows are read."""

    def __init__(self, modalities: Sequence[Array]) -> None:
        self.modalities = modalities
        self.shape = min(map(len, modalities)), sum(array.shape[1] for array in modalities)

    def __len__(self) -> int:
        return self.shape[0]


class ResampledFeatures:
    """Features whose every row spans `stride` rows of `source`, interpolated as rows are read."""

    def __init__(self, source: Features, stride: float) -> None:
        self.source, self.stride = source, stride
        self.shape: tuple[int, int] = count_resampled_rows(len(source), stride), source.shape[1]

    def __len__(self) -> int:
        return self.shape[0]


Features = Array | JoinedFeatures | ResampledFeatures


def validate_features(features: Any) -> Array:
    """Convert an array-like to a numeric array of shape (row_count, width).

    Raises:
        InputError: It is not numeric, is empty, has another rank, or exceeds a size limit.
    """
    try:
        array = np.asarray(features)
    except (ValueError, TypeError) as error:
        raise InputError(f"features must be an array of rows x width ({error})") from None
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if array.dtype.kind not in "fiu":
        raise InputError(f"features must be numbers, not {array.dtype}")
    if array.ndim != 2:
        raise InputError(f"features must have shape rows x width, not {array.shape}")
    if not array.size:
        raise InputError(f"features are empty: their shape is {array.shape}")
    if len(array) > MAX_ROWS or array.shape[1] > MAX_WIDTH:
        raise InputError(
            f"features of shape {array.shape} exceed the limit of {MAX_ROWS:,} rows x "
            f"{MAX_WIDTH:,} values; split the video, or transpose the array if rows are columns"
        )
    return array


def check_width(features: Features, width: int) -> None:
    if features.shape[1] == width:
        return
    suggestion = "they look transposed, so save features.T"
    if len(features) != width:
        suggestion = "use the extractor of the training features, or each one if there were two"
    raise InputError(f"features have shape {features.shape}, not rows x {width}; {suggestion}")


def read_rows(features: Features, start: int, stop: int) -> FloatArray:
    """Return rows `start` to `stop` as a contiguous float32 array.

    Raises:
        InputError: A value is not finite, or exceeds `MAX_MAGNITUDE`.
    """
    if isinstance(features, ResampledFeatures):
        source = features.source
        positions = compute_source_positions(
            start, min(stop, len(features)), features.stride, len(source)
        )
        first = int(positions[0])
        return interpolate_rows(read_rows(source, first, int(positions[-1]) + 2), positions - first)
    if isinstance(features, JoinedFeatures):
        stop = min(stop, len(features))
        return np.hstack([read_rows(array, start, stop) for array in features.modalities])
    _release_mapped_pages(features)
    with np.errstate(all="ignore"):
        rows = _convert_to_float32(features[start:stop])
        # One dot product detects NaN, infinity and overflow.
        if not np.vdot(rows, rows) <= MAX_MAGNITUDE**2:
            invalid_indices = np.flatnonzero(~(np.abs(rows) <= MAX_MAGNITUDE).all(1))
            if len(invalid_indices):
                raise InputError(
                    f"row {start + invalid_indices[0]} contains NaN, infinity or a value beyond "
                    f"{MAX_MAGNITUDE:g}; extract the features again"
                )
    return rows


def _convert_to_float32(rows: Array) -> FloatArray:
    if rows.dtype != np.float16 or rows.size < 2 * CONVERSION_CHUNK_SIZE:
        return np.ascontiguousarray(rows, np.float32)
    # A lookup table is several times faster than NumPy's float16 conversion.
    bit_patterns, converted = rows.ravel().view(np.uint16), np.empty(rows.size, np.float32)
    for offset in range(0, rows.size, CONVERSION_CHUNK_SIZE):
        chunk = slice(offset, offset + CONVERSION_CHUNK_SIZE)
        _build_float16_table().take(bit_patterns[chunk], out=converted[chunk], mode="wrap")
    return converted.reshape(rows.shape)


@cache
def _build_float16_table() -> FloatArray:
    return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _release_mapped_pages(features: Array) -> None:
    """Drop the resident pages of a large read-only mapping, which bounds memory use."""
    owner: Any = features
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    is_large_mapping = isinstance(owner, mmap.mmap) and len(owner) > MAX_RESIDENT_MAPPED_BYTES
    if is_large_mapping and hasattr(owner, "madvise") and memoryview(owner).readonly:
        owner.madvise(mmap.MADV_DONTNEED)

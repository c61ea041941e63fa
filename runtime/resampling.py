"""Linear interpolation of rows in time."""

import numpy as np

from .arrays import FloatArray, IndexArray


def interpolate_rows(rows: FloatArray, positions: FloatArray) -> FloatArray:
    """Return the linear interpolation of `rows` at each fractional row index."""
    lower, upper, weight = compute_taps(positions, len(rows) - 1)
    interpolated, difference = rows[lower], rows[upper]
    difference -= interpolated
    difference *= weight[:, None]
    interpolated += difference
    return interpolated


def compute_taps(
    positions: FloatArray, last_row: IndexArray | int
) -> tuple[IndexArray, IndexArray, FloatArray]:
    lower = positions.astype(np.intp)
    return lower, np.minimum(lower + 1, last_row), (positions - lower).astype(np.float32)


def count_resampled_rows(source_row_count: int, stride: float) -> int:
    return max(round(source_row_count / stride), 1)


def compute_source_positions(
    start: int, stop: int, stride: float, source_row_count: int
) -> FloatArray:
    """Return the source index at the center of each row that spans `stride` source rows."""
    return np.clip((np.arange(start, stop) + 0.5) * stride - 0.5, 0, source_row_count - 1)


class RowResampler:
    """Resamples consecutive chunks, with the result of resampling them all at once."""

    def __init__(self, width: int, stride: float) -> None:
        self._stride = stride
        self._rows: FloatArray = np.zeros((0, width), np.float32)
        self._source_count = self._output_count = 0

    def resample_chunk(self, rows: FloatArray, is_last: bool) -> FloatArray:
        if self._stride == 1 or not self._source_count + len(rows):
            return rows
        self._source_count += len(rows)
        rows = np.concatenate([self._rows, rows])
        origin = self._source_count - len(rows)
        stop = count_resampled_rows(self._source_count, self._stride)
        positions = compute_source_positions(
            self._output_count, stop, self._stride, self._source_count
        )
        if not is_last:
            positions = positions[positions < self._source_count - 1]
        self._output_count += len(positions)
        self._rows = rows[-int(self._stride) - 2 :]
        return interpolate_rows(rows, positions - origin)

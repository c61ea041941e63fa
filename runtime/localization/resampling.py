"""The paper's clips: the rows around each seed, linearly resampled to a fixed length."""

import numpy as np

from ..arrays import FloatArray, IndexArray
from ..resampling import compute_taps, interpolate_rows
from ..tasks import ClipExtent


def compute_clip_bounds(
    seed_rows: IndexArray, row_count: int, max_distance: int, extent: ClipExtent
) -> tuple[IndexArray, IndexArray]:
    """Return each sorted seed's first and last clip row."""
    first_rows = np.maximum(seed_rows - max_distance, 0)
    last_rows = np.minimum(seed_rows + max_distance, row_count - 1)
    if extent == "neighbors":
        first_rows[1:] = np.maximum(first_rows[1:], seed_rows[:-1])
        last_rows[:-1] = np.minimum(last_rows[:-1], seed_rows[1:])
    return first_rows, last_rows


def compute_clip_taps(
    first_rows: IndexArray, last_rows: IndexArray, clip_rows: int
) -> tuple[IndexArray, IndexArray, FloatArray]:
    """Return `lower`, `upper` and `weight`, each of shape (clip_count, clip_rows).

    A resampled row is `(1 - weight) * rows[lower] + weight * rows[upper]`.
    """
    positions = _compute_clip_positions(first_rows, last_rows, clip_rows)
    return compute_taps(positions, last_rows[:, None])


def resample_clips(
    rows: FloatArray, first_rows: IndexArray, last_rows: IndexArray, clip_rows: int
) -> FloatArray:
    """Return the resampled clips, of shape (clip_count, clip_rows, width)."""
    clips = np.empty((len(first_rows), clip_rows, rows.shape[1]), np.float32)
    all_positions = _compute_clip_positions(first_rows, last_rows, clip_rows)
    for clip, positions in zip(clips, all_positions, strict=True):  # One clip fits in the cache.
        clip[:] = interpolate_rows(rows, positions)
    return clips


def compute_seed_positions(
    seed_rows: IndexArray, first_rows: IndexArray, last_rows: IndexArray, clip_rows: int
) -> FloatArray:
    """Return each seed's position in its resampled clip, from 0 to `clip_rows`."""
    fractions = (seed_rows + 0.5 - first_rows) / (last_rows + 1 - first_rows)
    return (fractions * clip_rows).astype(np.float32)


def _compute_clip_positions(
    first_rows: IndexArray, last_rows: IndexArray, clip_rows: int
) -> FloatArray:
    lengths = (last_rows - first_rows)[:, None]
    return first_rows[:, None] + lengths * np.arange(clip_rows) / (clip_rows - 1)

"""Average pooling of a window's rows into the tree's fixed number of cells."""

import numpy as np

from ..arrays import FloatArray
from ..features import Features, read_rows
from .windows import Window

CHUNK_VALUE_COUNT = 1 << 22


def pool_into_grid(features: Features, window: Window, cell_count: int) -> FloatArray:
    """Average the window's rows between the edges round(k * row_count / cell_count).

    Returns:
        Shape (cell_count, width). A cell that contains no row takes the nearest one.
    """
    row_count, width = window.row_count, features.shape[1]
    edges = (2 * np.arange(cell_count + 1) * row_count + cell_count) // (2 * cell_count)
    if row_count <= cell_count:
        nearest_rows = (2 * np.arange(cell_count) + 1) * row_count // (2 * cell_count)
        row_indices = np.where(edges[1:] > edges[:-1], edges[:-1], nearest_rows)
        return read_rows(features, window.start, window.stop)[row_indices]
    grid = np.zeros((cell_count, width), np.float32)
    chunk_row_count = max(CHUNK_VALUE_COUNT // width, 1)
    bounds = edges.tolist()
    for start in range(0, row_count, chunk_row_count):
        stop = min(start + chunk_row_count, row_count)
        rows = read_rows(features, window.start + start, window.start + stop)
        for cell in range(start * cell_count // row_count, cell_count):
            if bounds[cell] >= stop:
                break
            grid[cell] += rows[max(bounds[cell] - start, 0) : bounds[cell + 1] - start].sum(0)
    grid /= np.diff(edges).astype(np.float32)[:, None]
    return grid

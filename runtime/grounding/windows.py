"""Splits a long video into overlapping windows of the length that the model was trained on."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..arrays import FloatArray
from ..features import Features, read_rows
from ..tasks import WindowConfig

CHUNK_VALUE_COUNT = 1 << 20
LENGTH_RANGE = (0.6, 1.5)  # Of a window, as multiples of `window_rows`.


@dataclass(frozen=True, slots=True)
class Window:
    start: int
    stop: int
    is_bridge: bool = False  # Whether it is centered on the edge between two other windows.

    @property
    def row_count(self) -> int:
        return self.stop - self.start


def plan_windows(features: Features, config: WindowConfig | None) -> list[Window]:
    """Tile the video, with each edge at the largest nearby change, and bridge every edge.

    A window then tends to contain one scene, as the training videos do.
    """
    row_count = len(features)
    if config is None or row_count <= config.max_whole_rows:
        return [Window(0, row_count)]
    min_rows, max_rows = (max(round(factor * config.window_rows), 1) for factor in LENGTH_RANGE)
    changes, edges = _measure_changes(features), [0]
    while row_count - edges[-1] > max_rows:
        first = edges[-1] + min_rows
        last = max(min(edges[-1] + max_rows, row_count - min_rows), first)
        edges.append(first + int(changes[first : last + 1].argmax()))
    radius = max(config.window_rows // 2, 1)
    bridges = [Window(max(e - radius, 0), min(e + radius, row_count), True) for e in edges[1:]]
    return [Window(start, stop) for start, stop in pairwise([*edges, row_count])] + bridges


def _measure_changes(features: Features) -> FloatArray:
    """Return the cosine distance of each row from the previous one."""
    changes = np.zeros(len(features), np.float32)
    chunk_row_count = max(CHUNK_VALUE_COUNT // features.shape[1], 1)
    for start in range(1, len(features), chunk_row_count):
        rows = read_rows(features, start - 1, start + chunk_row_count)
        norms = np.sqrt(np.einsum("ij,ij->i", rows, rows)) + 1e-12
        products = np.einsum("ij,ij->i", rows[1:], rows[:-1])
        changes[start : start + len(products)] = 1 - products / norms[1:] / norms[:-1]
    return changes

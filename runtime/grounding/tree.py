"""From the segment tree's logits to per-leaf probabilities.

Nodes are in heap order along the last axis: 1 is the root, 2i and 2i + 1 are the children of i,
the leaves are the second half, and 0 is unused.
"""

from functools import cache

import numpy as np

from ..arrays import FloatArray, IndexArray


@cache
def get_leaf_paths(cell_count: int) -> IndexArray:
    """Return the node indices from the root to each leaf: (level_count, cell_count)."""
    return np.arange(cell_count, 2 * cell_count) >> np.arange(cell_count.bit_length())[::-1, None]


def compute_sigmoid(logits: FloatArray) -> FloatArray:
    return 1 / (1 + np.exp(np.minimum(-logits, 700, dtype=np.float64)))


def compute_leaf_probabilities(navigator_logits: FloatArray) -> FloatArray:
    """Multiply the softmax over each pair of siblings along the path from the root to each leaf."""
    node_count = navigator_logits.shape[-1]
    sibling_logits = navigator_logits[..., np.arange(node_count) ^ 1]
    branch_probabilities = compute_sigmoid(navigator_logits - sibling_logits)
    branch_probabilities[..., :2] = 1
    return branch_probabilities[..., get_leaf_paths(node_count // 2)].prod(-2)


@cache
def get_inside_weights(cell_count: int, parent_decay: float) -> tuple[FloatArray, float]:
    """Unroll p = parent_decay * p_parent + sigmoid / 2 into a weight per level and an offset."""
    depth = cell_count.bit_length() - 1
    return parent_decay ** np.arange(depth, -1, -1)[:, None] / 2, parent_decay**depth / 2


def compute_inside_signal(decomposer_logits: FloatArray, parent_decay: float) -> FloatArray:
    """Return the decomposer's estimate that each leaf is inside the moment."""
    cell_count = decomposer_logits.shape[-1] // 2
    weights, offset = get_inside_weights(cell_count, parent_decay)
    path_probabilities = compute_sigmoid(decomposer_logits)[..., get_leaf_paths(cell_count)]
    return (path_probabilities * weights).sum(-2) + offset

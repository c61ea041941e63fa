"""The segment tree's fixed structure. Node 1 is the root, and 2i and 2i + 1 are i's children."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import log_softmax

from tvdeploy.runtime.grounding.tree import get_inside_weights, get_leaf_paths


def build_coverage_matrix(cell_count: int, level_weights: Tensor | float = 1.0) -> Tensor:
    """Return (node_count, cell_count), with a weight where the leaf descends from the node."""
    matrix = torch.zeros(2 * cell_count, cell_count)
    matrix[torch.tensor(get_leaf_paths(cell_count)), torch.arange(cell_count)] = level_weights
    return matrix


def get_neighbor_indices(node: int, cell_count: int) -> list[int]:
    """Return the nodes that send messages to `node`.

    For an inner node these are its descendants. For a leaf they cover each side, fine to coarse.
    """
    if node < cell_count:
        depths = range(1, cell_count.bit_length() - node.bit_length() + 1)
        return [index for depth in depths for index in range(node << depth, (node + 1) << depth)]
    neighbors = []
    for step in (-1, 1):
        outermost = node  # Of the nodes that are covered so far, on the current level.
        while outermost > 1 and (outermost + step).bit_length() == outermost.bit_length():
            outermost += step
            neighbors.append(outermost)
            if outermost ^ 1 == outermost + step:  # Its sibling is further out.
                outermost += step
                neighbors.append(outermost)
            outermost //= 2
    return neighbors


def build_adjacency_matrix(cell_count: int) -> Tensor:
    """Return (target, source) over the nodes from 1 on."""
    matrix = torch.zeros(2 * cell_count, 2 * cell_count)
    for node in range(1, 2 * cell_count):
        matrix[node, get_neighbor_indices(node, cell_count)] = 1
    return matrix[1:, 1:].clone()


def compute_leaf_log_probabilities(navigator_logits: Tensor) -> Tensor:
    """The differentiable log of the runtime's `compute_leaf_probabilities`."""
    cell_count = navigator_logits.shape[-1] // 2
    log_branches = log_softmax(navigator_logits.unflatten(-1, (cell_count, 2)), -1).flatten(-2)
    return log_branches[..., 2:] @ build_coverage_matrix(cell_count)[2:].to(navigator_logits)


def compute_inside_probabilities(decomposer_logits: Tensor, parent_decay: float) -> Tensor:
    """The differentiable counterpart of the runtime's `compute_inside_signal`."""
    cell_count = decomposer_logits.shape[-1] // 2
    weights, offset = get_inside_weights(cell_count, parent_decay)
    matrix = build_coverage_matrix(cell_count, torch.tensor(weights.astype(np.float32)))
    return decomposer_logits.sigmoid() @ matrix.to(decomposer_logits) + offset

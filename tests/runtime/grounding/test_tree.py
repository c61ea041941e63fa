"""The tree's NumPy and PyTorch implementations, compared with their recursive definitions."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from tvdeploy.runtime.grounding.tree import compute_inside_signal, compute_leaf_probabilities
from tvdeploy.training.grounding.tree import (
    compute_inside_probabilities,
    compute_leaf_log_probabilities,
)

RANDOM_SEEDS, CELL_COUNTS = st.integers(0, 2**32), st.sampled_from([2, 8, 16])


def sample_logits(random_seed, cell_count, scale=3):
    return scale * np.random.default_rng(random_seed).normal(size=2 * cell_count)


@given(RANDOM_SEEDS, st.sampled_from([2, 32, 128]), st.sampled_from([1, 1000]))
def test_leaf_probabilities_sum_to_one_at_every_depth(random_seed, cell_count, scale):
    logits = sample_logits(random_seed, cell_count, scale)
    for depth in range(1, cell_count.bit_length()):
        assert abs(compute_leaf_probabilities(logits[: 2 << depth]).sum() - 1) < 1e-9


@given(RANDOM_SEEDS, CELL_COUNTS)
def test_leaf_probabilities_match_recursion(random_seed, cell_count):
    logits = sample_logits(random_seed, cell_count)

    def compute_probability(node):
        branch_probability, _ = softmax(logits[[node, node ^ 1]])
        return 1 if node == 1 else branch_probability * compute_probability(node // 2)

    expected = [compute_probability(leaf) for leaf in range(cell_count, 2 * cell_count)]
    np.testing.assert_allclose(compute_leaf_probabilities(logits), expected)
    np.testing.assert_allclose(compute_leaf_log_probabilities(torch.tensor(logits)).exp(), expected)


@given(RANDOM_SEEDS, CELL_COUNTS, st.sampled_from([0.25, 0.5]))
def test_inside_signal_matches_recursion(random_seed, cell_count, parent_decay):
    logits = sample_logits(random_seed, cell_count)

    def compute_signal(node):
        return parent_decay * compute_signal(node // 2) + expit(logits[node]) / 2 if node else 0

    offset = parent_decay ** np.log2(cell_count) / 2
    expected = [compute_signal(leaf) + offset for leaf in range(cell_count, 2 * cell_count)]
    np.testing.assert_allclose(compute_inside_signal(logits, parent_decay), expected)
    np.testing.assert_allclose(
        compute_inside_probabilities(torch.tensor(logits), parent_decay), expected, rtol=1e-6
    )

from itertools import combinations_with_replacement

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tvdeploy.runtime.grounding.ranking import rank_spans
from tvdeploy.runtime.grounding.tree import compute_leaf_probabilities
from tvdeploy.runtime.tasks import ExpectedIouRanking, GroundingConfig, LikelihoodRanking

RANDOM_SEEDS = st.integers(0, 2**32)
IOU_THRESHOLD, TOP = 0.5, 5


def sample_probabilities(random_seed, cell_count, scale):
    logits = scale * np.random.default_rng(random_seed).normal(size=2 * cell_count)
    return compute_leaf_probabilities(logits)


def compute_span_iou(span, other):
    intersection = max(min(span[1], other[1]) - max(span[0], other[0]), 0)
    return intersection / (span[1] - span[0] + other[1] - other[0] - intersection)


def apply_greedy_nms(scored_spans):
    selected = []
    for score, span in sorted(scored_spans, reverse=True):
        if all(compute_span_iou(span, other) <= IOU_THRESHOLD for other in selected):
            selected.append((*span, score))
    return selected[:TOP]


def rank_query_spans(starts, ends, ranking):
    config = GroundingConfig(
        cell_count=len(starts),
        max_tokens=5,
        nms_iou_threshold=IOU_THRESHOLD,
        parent_decay=0.5,
        ranking=ranking,
    )
    (spans,) = np.stack(rank_spans(starts[None], ends[None], 100, config, TOP), axis=-1)
    return spans[spans[:, 2] >= 0]


@given(RANDOM_SEEDS, st.sampled_from([2, 8, 16]))
def test_likelihood_ranking_matches_brute_force(random_seed, cell_count):
    starts, ends = (sample_probabilities(random_seed + offset, cell_count, 3) for offset in (0, 1))
    expected = apply_greedy_nms(
        (starts[first] * ends[last], (first, last + 1))
        for first, last in combinations_with_replacement(range(cell_count), 2)
    )
    np.testing.assert_allclose(rank_query_spans(starts, ends, LikelihoodRanking()), expected)


@given(RANDOM_SEEDS, st.sampled_from([8, 16]))
def test_expected_iou_ranking_matches_brute_force(random_seed, cell_count):
    starts, ends, base, slope = (
        sample_probabilities(random_seed + offset, cell_count, 1) for offset in range(4)
    )
    prior = base * slope**2.5  # The normalized log length is 2.5 above `training_row_range`.

    def refine_position(probabilities, cell):
        neighbors = [cell - 1, cell, cell + 1]
        weights = probabilities[np.clip(neighbors, 0, cell_count - 1)]
        return np.clip(np.average(neighbors, weights=weights), 0, cell_count - 1)

    spans, posteriors = [], []
    for first, last in combinations_with_replacement(range(cell_count), 2):
        start = refine_position(starts, first)
        spans.append((start, max(refine_position(ends, last) + 1, start + 0.25)))
        posteriors.append(starts[first] * ends[last] * prior[last - first])
    iou = np.array([[compute_span_iou(span, other) for other in spans] for span in spans])
    scores = iou**2 @ posteriors
    expected = apply_greedy_nms(zip(scores / scores.max(), spans, strict=True))
    ranking = ExpectedIouRanking(
        prior_base=tuple(np.log(base)),
        prior_slope=tuple(np.log(slope)),
        training_row_range=(10, 50),
    )
    np.testing.assert_allclose(rank_query_spans(starts, ends, ranking), expected, rtol=1e-4)

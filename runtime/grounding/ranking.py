"""Ranks spans of cells, given each cell's start and end probability."""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ..arrays import FloatArray, IndexArray
from ..segments import compute_iou
from ..tasks import ExpectedIouRanking, GroundingConfig, LikelihoodRanking

MAX_EVIDENCE = 3.0
HOLE_DEPTH, MIN_HOLE_LOG_WEIGHT = 5.0, -20.0
MIN_RUN_LOGIT, RUN_EDGE_WEIGHT = 0.5, 0.3
RERANKED_COUNT = 5
CANDIDATE_COUNT = 192  # Spans over which the expected IoU is computed.
type Spans = tuple[FloatArray, FloatArray, FloatArray]  # Start, end and score.


def normalize_log_length(row_count: int, training_row_range: tuple[int, int]) -> float:
    """Map a video's log length, clipped to the training range, to between -2.5 and 2.5."""
    low, high = map(math.log, training_row_range)
    return 5 * (min(max(math.log(row_count), low), high) - (low + high) / 2) / max(high - low, 1)


def rank_spans(
    start_probabilities: FloatArray,
    end_probabilities: FloatArray,
    row_count: int,
    config: GroundingConfig,
    top: int,
    evidence: FloatArray | None = None,
) -> Spans:
    """Select each query's best spans after NMS.

    Args:
        start_probabilities: Shape (query_count, cell_count).
        end_probabilities: Shape (query_count, cell_count).
        row_count: The video's length.
        config: The model's configuration.
        top: The maximum number of spans per query.
        evidence: The matcher's logits, (query_count, cell_count).

    Returns:
        The start and end in cells, and the score, each (query_count, span_count). A negative score
        pads a query that has fewer spans.
    """
    first, last = _list_spans(config.cell_count)
    weights: FloatArray | float = 1.0
    if evidence is not None:
        padded = np.concatenate([evidence[:, :1], evidence, evidence[:, -1:]], axis=1)
        medians = np.sort([padded[:, :-2], evidence, padded[:, 2:]], axis=0)[1]
        rises, falls = _detect_run_edges(medians)
        start_probabilities, end_probabilities = (
            start_probabilities + rises,
            end_probabilities + falls,
        )
        weights = _penalize_holes(medians)
    likelihood = start_probabilities[:, first] * end_probabilities[:, last] * weights
    score_spans = SPAN_SCORERS[type(config.ranking)]
    start, end, score = score_spans(
        likelihood, start_probabilities, end_probabilities, row_count, config.ranking
    )
    apply_nms = partial(
        apply_greedy_nms,
        threshold=config.nms_iou_threshold,
        suppresses_nested=config.suppresses_nested,
    )
    if evidence is None or not config.evidence_weight:
        return apply_nms(start, end, score, top=top)
    start, end, score = apply_nms(start, end, score, top=max(top, RERANKED_COUNT))
    # Before NMS, a mean would shrink each span to its most typical cells.
    means = average_cells(start, end, evidence.clip(-MAX_EVIDENCE, MAX_EVIDENCE))
    score = score * np.exp(config.evidence_weight * means)
    # The best span does not depend on `top`.
    score = np.minimum(score, score[:, :RERANKED_COUNT].max(1, keepdims=True))
    order = np.arange(len(score))[:, None], np.argsort(-score, 1, kind="stable")[:, :top]
    return start[order], end[order], score[order]


def _detect_run_edges(evidence: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return start and end weights for each run of cells that clearly match.

    The tree's probabilities sum to 1, so it favors one of several occurrences.
    """
    is_match = evidence > np.maximum(evidence.max(1, keepdims=True) / 4, MIN_RUN_LOGIT)
    is_match &= evidence.max(1, keepdims=True) > MAX_EVIDENCE
    steps = np.diff(is_match.astype(float), prepend=0, append=0)
    return RUN_EDGE_WEIGHT * (steps[:, :-1] > 0), RUN_EDGE_WEIGHT * (steps[:, 1:] < 0)


def _penalize_holes(evidence: FloatArray) -> FloatArray:
    """Weigh down each span that runs from one occurrence to another, over cells that mismatch."""
    first, last = _list_spans(evidence.shape[1])
    threshold = np.minimum(evidence.max(1, keepdims=True) - HOLE_DEPTH, 0)
    holes = (evidence - threshold).clip(-MAX_EVIDENCE, 0)
    sums = np.cumulative_sum(holes, axis=1, dtype=np.float64, include_initial=True)
    return np.exp(np.maximum(sums[:, last + 1] - sums[:, first], MIN_HOLE_LOG_WEIGHT))


@cache
def _list_spans(cell_count: int) -> tuple[IndexArray, ...]:
    """Return the first and last cell of every span."""
    return tuple(np.triu_indices(cell_count))


def _score_by_likelihood(
    likelihood: FloatArray,
    starts: FloatArray,
    ends: FloatArray,
    row_count: int,
    ranking: LikelihoodRanking,
) -> Spans:
    first, last = _list_spans(starts.shape[1])
    start, end, _ = np.broadcast_arrays(first + 0.0, last + 1.0, likelihood)
    return start, end, likelihood


def _score_by_expected_iou(
    likelihood: FloatArray,
    starts: FloatArray,
    ends: FloatArray,
    row_count: int,
    ranking: ExpectedIouRanking,
) -> Spans:
    cell_count = starts.shape[1]
    first, last = _list_spans(cell_count)
    log_length = normalize_log_length(row_count, ranking.training_row_range)
    log_prior = np.multiply(ranking.prior_slope, log_length) + ranking.prior_base
    posterior = likelihood * np.exp(log_prior - log_prior.max())[last - first]
    count = min(CANDIDATE_COUNT, len(first))
    priority = posterior + _flag_coarse_spans(cell_count)
    candidates = np.sort(np.argpartition(-priority, count - 1, axis=1)[:, :count], axis=1)
    query_indices = np.arange(len(starts))[:, None]
    posterior = posterior[query_indices, candidates]
    start = _refine_positions(starts)[query_indices, first[candidates]]
    end = np.maximum(_refine_positions(ends)[query_indices, last[candidates]] + 1, start + 0.25)
    score = _compute_expected_iou(
        start, end, posterior / (posterior.max(1, keepdims=True) + 1e-300)
    )
    return start, end, score / (score.max(1, keepdims=True) + 1e-30)


SPAN_SCORERS: dict[type, Callable[..., Spans]] = {
    LikelihoodRanking: _score_by_likelihood,
    ExpectedIouRanking: _score_by_expected_iou,
}


@cache
def _flag_coarse_spans(cell_count: int) -> FloatArray:
    """Return 1 for spans aligned to eighths. They add diversity, as the likeliest spans overlap."""
    (first, last), step = _list_spans(cell_count), max(cell_count // 8, 1)
    return ((first % step == 0) & ((last + 1) % step == 0)).astype(float)


def average_cells(starts: FloatArray, ends: FloatArray, values: FloatArray) -> FloatArray:
    """Return the mean of each query's `values`, (query_count, cell_count), over its spans."""
    query_count, cell_count = values.shape
    sums = np.cumulative_sum(values.ravel(), dtype=np.float64, include_initial=True)
    offsets, edges = cell_count * np.arange(query_count)[:, None], np.arange(len(sums))
    areas = np.interp(offsets + ends, edges, sums) - np.interp(offsets + starts, edges, sums)
    return areas / (ends - starts)


def _refine_positions(probabilities: FloatArray) -> FloatArray:
    """Move each cell's index to the center of mass of itself and its two neighbors."""
    padded = np.concatenate([probabilities[:, :1], probabilities, probabilities[:, -1:]], axis=1)
    previous, following = padded[:, :-2], padded[:, 2:]
    offsets = (following - previous) / (previous + probabilities + following + 1e-30)
    cell_count = probabilities.shape[1]
    return np.clip(np.arange(cell_count) + offsets, 0, cell_count - 1)


def _compute_expected_iou(starts: FloatArray, ends: FloatArray, weights: FloatArray) -> FloatArray:
    """Return each span's weighted sum of squared IoU with all spans. Squares favor close fits."""
    expected_iou = np.empty_like(weights)
    stacked = np.stack([starts, ends, weights], 1, dtype=np.float32)
    for query_index, (start, end, weight) in enumerate(stacked):
        iou = compute_iou(start[:, None], end[:, None], start, end)
        expected_iou[query_index] = np.einsum("ij,ij,j->i", iou, iou, weight)
    return expected_iou


def apply_greedy_nms(
    starts: FloatArray,
    ends: FloatArray,
    scores: FloatArray,
    threshold: float,
    top: int,
    suppresses_nested: bool,
) -> Spans:
    """Select up to `top` spans in each row of (query_count, span_count) arrays."""
    query_indices = np.arange(len(scores))
    selected = []
    for _ in range(top):
        best = query_indices, scores.argmax(1)
        selected.append((starts[best], ends[best], scores[best]))
        if scores[best].max() < 0:
            break
        start, end = starts[best][:, None], ends[best][:, None]
        if suppresses_nested:
            intersection = np.minimum(end, ends) - np.maximum(start, starts)
            overlap = intersection / np.minimum(end - start, ends - starts)
        else:
            overlap = compute_iou(start, end, starts, ends)
        scores = np.where(overlap > threshold, -1.0, scores)
        scores[best] = -1
    start, end, score = np.array(selected).transpose(1, 2, 0)
    return start, end, score

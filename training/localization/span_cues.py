"""The candidate spans around a click, and the cues by which they are ranked."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from tvdeploy.runtime.arrays import FloatArray

from .span_prior import SpanPrior
from .targets import VideoTargets

MAX_DISTANCE_ROWS = 4096  # From a click to a boundary of its pseudo-segment.
MIN_LENGTH_ROWS = 0.5
MAX_LOG_ODDS = 4.0  # Of one row.
# Boundaries lie on half rows. Each bin of distances, 16% wider than the last, keeps its best one.
DISTANCE_BINS = np.unique(np.geomspace(1, 2 * MAX_DISTANCE_ROWS, 61).astype(np.intp) - 1)


@dataclass(frozen=True)
class VideoEvidence:
    """What the models of one iteration say about a video's rows."""

    change_scores: FloatArray  # (row_count + 1,): how much the features change at each edge.
    teacher_scores: FloatArray  # (class_count, row_count)
    density_scores: FloatArray  # (class_count, row_count)
    boundary_scores: FloatArray | None = None  # (2, class_count, row_count): starts and ends.
    prior: SpanPrior | None = None
    previous_spans: FloatArray | None = None  # Of the previous iteration.


@dataclass(frozen=True)
class CandidateSpans:
    click: float
    starts: FloatArray  # (start_count, 1)
    ends: FloatArray  # (1, end_count)
    cues: dict[str, FloatArray]  # Each broadcasts to (start_count, end_count).

    def estimate_span(self, cue_weights: dict[str, float]) -> tuple[float, float]:
        """Average the log distances to both boundaries, under a softmax of the weighted cues."""
        logits = sum(cue_weights[name] * values for name, values in self.cues.items())
        logits = logits - 1e4 * (self.ends - self.starts < MIN_LENGTH_ROWS)
        posterior = np.exp(logits - logits.max())
        posterior /= posterior.sum()
        before, after = (
            np.exp((posterior * np.log(np.abs(boundaries - self.click) + 0.5)).sum()) - 0.5
            for boundaries in (self.starts, self.ends)
        )
        return self.click - float(before), self.click + float(after)


def score_changes(rows: FloatArray) -> FloatArray:
    """Return a robust z-score of the change at each of the row_count + 1 edges, at three scales."""
    row_count, sums = len(rows), _compute_prefix_sums(rows)
    edges, scores = np.arange(1, row_count), np.zeros(row_count + 1)
    for size in (1, 2, 4) if row_count > 2 else ():
        first, last = np.maximum(edges - size, 0), np.minimum(edges + size, row_count)
        mean_before = (sums[edges] - sums[first]) / (edges - first)[:, None]
        mean_after = (sums[last] - sums[edges]) / (last - edges)[:, None]
        distances = np.square(mean_before - mean_after).mean(1)
        distances = np.log(distances + 0.01 * distances.mean() + 1e-12)
        low, median, high = np.percentile(distances, [16, 50, 84])
        scores[1:-1] += np.clip((distances - median) / max((high - low) / 2, 0.05), -8, 8) / 3
    return scores


def compute_log_odds(probabilities: FloatArray) -> FloatArray:
    return logit(probabilities).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)


def build_candidates(targets: VideoTargets, index: int, evidence: VideoEvidence) -> CandidateSpans:
    """Return the spans that contain click `index`, and no other annotation of its class."""
    click, class_index = float(targets.spans[index, 0]), int(targets.class_indices[index])
    row_count = targets.video.row_count
    limits = _find_gap(
        targets.spans[targets.class_indices == class_index],
        click,
        max(click - MAX_DISTANCE_ROWS, 0),
        min(click + MAX_DISTANCE_ROWS, row_count),
    )
    starts, ends, cues = _compute_feature_cues(click, class_index, *limits, evidence)
    lengths = _compute_lengths(starts, ends)
    previous, following = _find_gap(targets.spans, click, -row_count, 2 * row_count)
    gap_before, gap_after = (
        (click - starts) / (click - previous),
        (ends - click) / (following - click),
    )
    cues["gap_fraction"] = np.minimum(gap_before, 1.5) + np.minimum(gap_after, 1.5)
    cues["log_length"] = np.log(lengths)
    if evidence.prior and evidence.previous_spans is not None:
        cues["length_prior"] = evidence.prior.score_lengths(lengths, class_index)
        cues["position_prior"] = evidence.prior.score_positions(click - starts, lengths)
        spans = evidence.previous_spans
        previous = spans[index - 1, 1] if index else -np.inf
        following = spans[index + 1, 0] if index + 1 < len(spans) else np.inf
        overlap_before = np.maximum(min(previous, click) - starts, 0)
        cues["overlap"] = (overlap_before + np.maximum(ends - max(following, click), 0)) / lengths
        margins = _compute_margins(lengths)
        cues["adjacency"] = np.exp(-abs(previous - starts) / margins) + np.exp(
            -abs(following - ends) / margins
        )
    return CandidateSpans(click, starts, ends, cues)


def _compute_feature_cues(
    click: float, class_index: int, lower: float, upper: float, evidence: VideoEvidence
) -> tuple[FloatArray, FloatArray, dict[str, FloatArray]]:
    """Return the candidate starts and ends from `lower` to `upper`, and their rows' cues."""
    padding = int((upper - lower) / 4) + 2  # For the margins. Positions are relative to `origin`.
    origin = max(int(lower) - padding, 0)
    rows, click_row = slice(origin, int(upper) + padding), int(click) - origin
    teacher = evidence.teacher_scores[class_index, rows]
    peak = float(teacher[max(click_row - 1, 0) : click_row + 2].max())
    teacher = np.minimum(teacher / max(peak, 1e-3), 1.2)
    density = evidence.density_scores[class_index, rows]
    edges = np.arange(len(teacher) + 1)
    change = evidence.change_scores[origin + edges]
    rise = np.pad(np.diff(teacher + density), 1)
    starts = _select_boundaries(0.2 * change + rise, click - origin, lower - origin, -1)[:, None]
    ends = _select_boundaries(0.2 * change - rise, click - origin, upper - origin, 1)[None]
    lengths = _compute_lengths(starts, ends)
    margins = _compute_margins(lengths)

    def compute_mean(scores: FloatArray, margins: FloatArray | float = 0.0) -> FloatArray:
        """Return the sum over each span and its margins, divided by the span's length."""
        sums = _compute_prefix_sums(scores)
        return (
            np.interp(ends + margins, edges, sums) - np.interp(starts - margins, edges, sums)
        ) / lengths

    def compute_contrast(scores: FloatArray) -> FloatArray:
        """Return the mean inside each span, minus the mean in its two margins."""
        inside = compute_mean(scores)
        return inside - (compute_mean(scores, margins) - inside) * lengths / (2 * margins)

    cues = {
        "teacher_contrast": compute_contrast(teacher),
        "density_contrast": compute_contrast(density),
        "density_log_odds": compute_mean(compute_log_odds(density)) / MAX_LOG_ODDS,
        "hole_rows": np.log1p(compute_mean(np.maximum(1 - 4 * teacher, 0)) * lengths),
        "change": np.interp(starts, edges, change) + np.interp(ends, edges, change),
    }
    if evidence.boundary_scores is not None:
        start_scores, end_scores = np.log(evidence.boundary_scores[:, class_index, rows] + 1e-4)
        centers = edges[1:] - 0.5
        cues["boundary"] = np.interp(starts, centers, start_scores) + np.interp(
            ends, centers, end_scores
        )
    return origin + starts, origin + ends, cues


def _compute_lengths(starts: FloatArray, ends: FloatArray) -> FloatArray:
    return np.maximum(ends - starts, MIN_LENGTH_ROWS / 2)


def _compute_margins(lengths: FloatArray) -> FloatArray:
    return np.maximum(lengths / 4, 0.75)


def _find_gap(spans: FloatArray, click: float, lower: float, upper: float) -> tuple[float, float]:
    """Narrow `lower` and `upper` to the nearest of `spans` on each side of `click`."""
    starts, ends = spans.T
    return ends[ends < click].max(initial=lower), starts[starts > click].min(initial=upper)


def _select_boundaries(
    edge_scores: FloatArray, click: float, limit: float, direction: int
) -> FloatArray:
    """Return the best half row of each distance bin, from `click` to `limit`."""
    first, last = np.ceil(2 * direction * click), np.floor(2 * direction * limit)
    if last < first:
        return np.array([limit])
    positions = direction * np.arange(first, last + 1) / 2
    scores = np.interp(positions, np.arange(len(edge_scores)), edge_scores)
    bin_indices = np.searchsorted(DISTANCE_BINS, np.arange(len(positions)), "right")
    order = np.lexsort((-scores, bin_indices))
    return positions[order[DISTANCE_BINS[len(positions) > DISTANCE_BINS]]]


def _compute_prefix_sums(values: FloatArray) -> FloatArray:
    return np.cumulative_sum(values, axis=0, dtype=np.float64, include_initial=True)

"""Segments, their IoU, and temporal non-maximum suppression (NMS)."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .arrays import BoolArray, FloatArray


@dataclass(frozen=True, slots=True)
class Segment:
    """A time interval of a video, in seconds. For grounding, `label` is the query."""

    start: float
    end: float
    label: str
    score: float


def sort_by_score(segments: Iterable[Segment]) -> list[Segment]:
    """Sort by descending score, then by start and label."""
    return sorted(segments, key=lambda segment: (-segment.score, segment.start, segment.label))


def compute_union_length(spans: Iterable[tuple[float, float]]) -> float:
    """Return the total length that intervals cover, counting any overlap once."""
    total, covered_end = 0.0, -np.inf
    for start, end in sorted(spans):
        total += max(end - max(start, covered_end), 0)
        covered_end = max(covered_end, end)
    return total


def compute_iou(
    start: FloatArray, end: FloatArray, other_start: FloatArray, other_end: FloatArray
) -> FloatArray:
    """Compute the intersection over union of intervals, with broadcasting."""
    intersection = np.minimum(end, other_end) - np.maximum(start, other_start)
    union = np.maximum(end, other_end) - np.minimum(start, other_start)
    return np.maximum(intersection, 0) / np.maximum(union, 1e-12)


def compute_suppression_mask(candidates: FloatArray, iou_threshold: float) -> BoolArray:
    """Flag each candidate that overlaps a higher-scoring one of the same label.

    A suppressed candidate still suppresses others. That makes the rule local, so a stream can
    finalize a segment after a bounded delay.

    Args:
        candidates: Shape (candidate_count, 4): start, end, label index and score.
        iou_threshold: The IoU above which two candidates are duplicates.

    Returns:
        Shape (candidate_count,), True for the candidates to remove.
    """
    count = len(candidates)
    is_suppressed = np.zeros(count, bool)
    if count < 2:
        return is_suppressed
    order = np.lexsort((candidates[:, 0], candidates[:, 2]))
    start, end, label, score = candidates[order].T
    label_offset = label * (end.max() - start.min() + 1)  # Makes the labels' intervals disjoint.
    first_disjoint = np.searchsorted(label_offset + start, label_offset + end)
    pair_counts = np.maximum(first_disjoint - np.arange(1, count + 1), 0)
    left = np.repeat(np.arange(count), pair_counts)
    pair_offsets = np.repeat(pair_counts.cumsum() - pair_counts, pair_counts)
    right = left + 1 + np.arange(len(left)) - pair_offsets
    is_duplicate = compute_iou(start[left], end[left], start[right], end[right]) > iou_threshold
    is_suppressed[order[np.where(score[left] >= score[right], right, left)[is_duplicate]]] = True
    return is_suppressed

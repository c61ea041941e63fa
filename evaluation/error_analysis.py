"""Compares predicted segments with true ones by count, by duration and one by one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tvdeploy.data.annotations import Annotation, AnnotationSet, get_label_key
from tvdeploy.data.predictions import Predictions
from tvdeploy.runtime import Segment
from tvdeploy.runtime.segments import compute_union_length, sort_by_score

from .matching import compute_iou_matrix, group_by_class, match_segments

MATCH_IOU_THRESHOLD = 0.3
ErrorType = Literal["miss", "false_positive", "confusion"]


@dataclass(frozen=True)
class LabelTotals:
    """One label's sums over all videos, and its mean absolute errors per video."""

    true_count: int
    predicted_count: int
    count_error: float
    true_seconds: float
    predicted_seconds: float
    duration_error: float


@dataclass(frozen=True)
class DetectionError:
    """An unmatched segment. A miss has the true segment's times, and the others the predicted."""

    type: ErrorType
    video: str
    start: float
    end: float
    true_label: str | None
    predicted_label: str | None
    score: float | None


def compute_label_totals(truth: AnnotationSet, predictions: Predictions) -> dict[str, LabelTotals]:
    """Return the totals of each true label. Overlapping segments count their shared time once."""
    video_count, totals = len(truth.videos.keys() | predictions.keys()), {}
    for label, (annotations, segments) in group_by_class(truth, predictions).items():
        names = sorted(annotations.keys() | segments.keys())
        pairs = [(annotations[name], segments[name]) for name in names]
        counts = np.array([[len(spans) for spans in pair] for pair in pairs])
        seconds = np.array(
            [
                [compute_union_length((s.start, s.end) for s in spans) for spans in pair]
                for pair in pairs
            ]
        )
        totals[label] = LabelTotals(
            true_count=int(counts[:, 0].sum()),
            predicted_count=int(counts[:, 1].sum()),
            count_error=float(np.abs(np.diff(counts)).sum() / video_count),
            true_seconds=float(seconds[:, 0].sum()),
            predicted_seconds=float(seconds[:, 1].sum()),
            duration_error=float(np.abs(np.diff(seconds)).sum() / video_count),
        )
    return totals


def list_detection_errors(truth: AnnotationSet, predictions: Predictions) -> list[DetectionError]:
    """Return the misses, false positives and confusions, sorted by video and start."""
    errors: list[DetectionError] = []
    for name in truth.videos.keys() | predictions.keys():
        annotations = truth.videos[name].annotations if name in truth.videos else []
        errors += _find_video_errors(name, annotations, predictions.get(name, []))
    return sorted(errors, key=lambda error: (error.video, error.start, error.end))


def _find_video_errors(
    name: str, annotations: list[Annotation], segments: list[Segment]
) -> Iterator[DetectionError]:
    """Match within each label, and then match the remainder across labels as confusions."""
    segments = sort_by_score(segments)
    iou = compute_iou_matrix(segments, [(span.start, span.end) for span in annotations])
    predicted_keys, true_keys = (
        np.array([get_label_key(span.label) for span in spans], str)
        for spans in (segments, annotations)
    )
    matches = match_segments(iou * (predicted_keys[:, None] == true_keys), MATCH_IOU_THRESHOLD)
    iou[list(matches.values())] = iou[:, list(matches)] = 0
    confusions = match_segments(iou, MATCH_IOU_THRESHOLD)
    for index, span in enumerate(annotations):
        if index not in matches and index not in confusions:
            yield DetectionError("miss", name, span.start, span.end, span.label, None, None)
    true_labels = {row: annotations[column].label for column, row in confusions.items()}
    for index in sorted(set(range(len(segments))) - set(matches.values())):
        segment, true_label = segments[index], true_labels.get(index)
        error_type: ErrorType = "false_positive" if true_label is None else "confusion"
        yield DetectionError(
            error_type, name, segment.start, segment.end, true_label, segment.label, segment.score
        )

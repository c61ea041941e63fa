"""The field's accuracy metrics, in percent."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tvdeploy.data.annotations import Annotation, AnnotationSet, get_label_key
from tvdeploy.data.predictions import Predictions
from tvdeploy.data.reviewed_ranges import drop_unreviewed_predictions
from tvdeploy.runtime import Segment
from tvdeploy.runtime.arrays import FloatArray

from .error_analysis import DetectionError, LabelTotals
from .matching import ByVideo, compute_iou_matrix, group_by_class, group_by_label, match_segments

LOCALIZATION_IOU_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
GROUNDING_IOU_THRESHOLDS = (0.3, 0.5, 0.7)
RECALL_RANKS = (1, 5)


@dataclass(frozen=True)
class Scores:
    primary_metric: str  # The metric by which models are compared: mAP, F1 or mIoU.
    metrics: dict[str, float]
    per_class: dict[str, dict[str, float]] = field(default_factory=dict)
    # `evaluate` fills these two if the ground truth is segments.
    totals: dict[str, LabelTotals] = field(default_factory=dict)
    errors: list[DetectionError] = field(default_factory=list)

    @property
    def primary_score(self) -> float:
        return self.metrics[self.primary_metric]


def compute_scores(
    truth: AnnotationSet, predictions: Predictions, iou_thresholds: Sequence[float] | None = None
) -> Scores:
    """Compute the metrics that suit the ground truth's annotation type."""
    predictions = drop_unreviewed_predictions(truth, predictions)
    if truth.has_sentences:
        return _score_sentences(truth, predictions, iou_thresholds or GROUNDING_IOU_THRESHOLDS)
    if truth.annotation_type != "segments":
        return _score_clicks(truth, predictions)
    return _score_segments(truth, predictions, iou_thresholds or LOCALIZATION_IOU_THRESHOLDS)


def _score_segments(
    truth: AnnotationSet, predictions: Predictions, thresholds: Sequence[float]
) -> Scores:
    def name_metrics(precisions: FloatArray) -> dict[str, float]:
        metrics = {
            f"mAP@{threshold:g}": 100 * float(precision)
            for threshold, precision in zip(thresholds, precisions, strict=True)
        }
        return {**metrics, "mAP": 100 * float(precisions.mean())}

    precisions_by_class = {
        label: _compute_average_precision(annotations, segments, thresholds)
        for label, (annotations, segments) in group_by_class(truth, predictions).items()
    }
    per_class = {label: name_metrics(values) for label, values in precisions_by_class.items()}
    return Scores("mAP", name_metrics(np.mean([*precisions_by_class.values()], axis=0)), per_class)


def _compute_average_precision(
    truth: ByVideo[Annotation], predictions: ByVideo[Segment], thresholds: Sequence[float]
) -> FloatArray:
    """Return one class's AP at each threshold, interpolated at all points."""
    scores: list[float] = []
    is_true_positive = np.zeros((len(thresholds), sum(map(len, predictions.values()))), bool)
    for name, segments in predictions.items():
        segments = sorted(segments, key=lambda segment: -segment.score)
        if name in truth:
            iou = compute_iou_matrix(segments, [(span.start, span.end) for span in truth[name]])
            for flags, threshold in zip(is_true_positive, thresholds, strict=True):
                flags[[len(scores) + i for i in match_segments(iou, threshold).values()]] = True
        scores += [segment.score for segment in segments]
    is_true_positive = is_true_positive[:, np.argsort(np.negative(scores), kind="stable")]
    precision = is_true_positive.cumsum(1) / np.arange(1, len(scores) + 1)
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    return (envelope * is_true_positive).sum(1) / sum(map(len, truth.values()))


def _score_clicks(truth: AnnotationSet, predictions: Predictions) -> Scores:
    def name_metrics(hit_count: int, click_count: int, segment_count: int) -> dict[str, float]:
        return {
            "recall": 100 * hit_count / click_count,
            "precision": 100 * hit_count / max(segment_count, 1),
            "F1": 200 * hit_count / (click_count + segment_count),
        }

    counts = {
        label: _count_click_hits(*pair)
        for label, pair in group_by_class(truth, predictions).items()
    }
    hit_count, click_count, _ = np.sum(list(counts.values()), axis=0).tolist()
    metrics = name_metrics(hit_count, click_count, sum(map(len, predictions.values())))
    return Scores("F1", metrics, {label: name_metrics(*values) for label, values in counts.items()})


def _count_click_hits(
    truth: ByVideo[Annotation], predictions: ByVideo[Segment]
) -> tuple[int, int, int]:
    """Count the clicks that are the only one in some segment, all clicks, and all segments.

    A true segment among the clicks counts as a click at its center.
    """
    hit_count = 0
    for name, segments in predictions.items():
        clicks = np.sort([(span.start + span.end) / 2 for span in truth.get(name, [])])
        first = np.searchsorted(clicks, [segment.start for segment in segments], "left")
        stop = np.searchsorted(clicks, [segment.end for segment in segments], "right")
        hit_count += len(set(first[stop - first == 1].tolist()))
    return hit_count, sum(map(len, truth.values())), sum(map(len, predictions.values()))


def _score_sentences(
    truth: AnnotationSet, predictions: Predictions, thresholds: Sequence[float]
) -> Scores:
    moments = group_by_label(predictions.items())
    best_ious = np.zeros((len(truth.annotations), len(RECALL_RANKS)))  # By query and rank.
    queries = ((name, query) for name, video in truth.videos.items() for query in video.annotations)
    for query_ious, (name, query) in zip(best_ious, queries, strict=True):
        # A sentence that occurs twice in the predictions has each of its moments twice.
        distinct = dict.fromkeys(moments[get_label_key(query.label)][name])
        if ranked := sorted(distinct, key=lambda segment: -segment.score)[: RECALL_RANKS[-1]]:
            iou = compute_iou_matrix(ranked, [(query.start, query.end), *query.alternative_spans])
            query_ious[:] = [iou[:rank].max() for rank in RECALL_RANKS]
    recalls = {
        f"R{rank}@{threshold:g}": 100 * float((ious >= threshold).mean())
        for rank, ious in zip(RECALL_RANKS, best_ious.T, strict=True)
        for threshold in thresholds
    }
    return Scores("mIoU", {**recalls, "mIoU": 100 * float(best_ious[:, 0].mean())})

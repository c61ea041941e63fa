from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tvdeploy.data.annotations import AnnotatedVideo, Annotation, AnnotationSet
from tvdeploy.evaluation.metrics import compute_scores
from tvdeploy.runtime import Segment

IOU_THRESHOLDS = [0.3, 0.6]


def build_truth(annotation_type, **annotations_by_video):
    videos = {
        name: AnnotatedVideo(annotations=annotations)
        for name, annotations in annotations_by_video.items()
    }
    return AnnotationSet(Path(), annotation_type, videos)


def sample_intervals(seed, segment_count):
    """Return annotations and predictions by video. Video "c" has only predictions."""
    rng = np.random.default_rng(seed)
    annotations = {
        name: [Annotation(*np.sort(rng.random(2)), label) for label in "xxxyy"] for name in "ab"
    }
    predictions = {
        name: [
            Segment(*np.sort(rng.random(2)), rng.choice(["x", "y"]), rng.random())
            for _ in range(segment_count)
        ]
        for name in "abc"
    }
    return annotations, predictions


def select_label(intervals_by_video, label):
    return [
        (name, interval)
        for name, intervals in intervals_by_video.items()
        for interval in intervals
        if interval.label == label
    ]


def compute_reference_iou(first, second):
    intersection = max(min(first.end, second.end) - max(first.start, second.start), 0)
    return intersection / (first.end - first.start + second.end - second.start - intersection)


def compute_reference_average_precision(truth, predictions, threshold):
    """Compute AP from its definition, for lists of (video name, interval)."""
    unmatched, is_true_positive = list(truth), []
    for name, segment in sorted(predictions, key=lambda pair: -pair[1].score):
        candidates = [
            (iou, index)
            for index, (true_name, annotation) in enumerate(unmatched)
            if true_name == name
            and (iou := compute_reference_iou(segment, annotation)) >= threshold
        ]
        is_true_positive.append(bool(candidates))
        if candidates:
            del unmatched[max(candidates)[1]]
    precisions = [np.mean(is_true_positive[: rank + 1]) for rank in range(len(predictions))]
    return sum(max(precisions[rank:]) for rank in np.flatnonzero(is_true_positive)) / len(truth)


@given(seed=st.integers(0, 2**32), segment_count=st.integers(0, 30))
def test_average_precision_equals_reference(seed, segment_count):
    annotations, predictions = sample_intervals(seed, segment_count)
    scores = compute_scores(build_truth("segments", **annotations), predictions, IOU_THRESHOLDS)
    for label in "xy":
        for threshold in IOU_THRESHOLDS:
            expected = compute_reference_average_precision(
                select_label(annotations, label), select_label(predictions, label), threshold
            )
            assert scores.per_class[label][f"mAP@{threshold}"] == pytest.approx(100 * expected)


@given(seed=st.integers(0, 2**32), segment_count=st.integers(0, 30))
def test_map_is_mean_over_classes(seed, segment_count):
    annotations, predictions = sample_intervals(seed, segment_count)
    scores = compute_scores(build_truth("segments", **annotations), predictions, IOU_THRESHOLDS)
    expected = np.mean([metrics["mAP"] for metrics in scores.per_class.values()])
    assert scores.metrics["mAP"] == pytest.approx(expected)


def test_click_hit_requires_exactly_one_click_of_same_label():
    truth = build_truth("clicks", a=[Annotation(time, time, "x") for time in (1, 5, 6, 20)])
    spans = [(0, 2, "x"), (0.5, 1.5, "x"), (4, 7, "x"), (19, 21, "y"), (30, 31, "x")]
    metrics = compute_scores(truth, {"a": [Segment(*span, 1) for span in spans]}).metrics
    assert metrics == pytest.approx({"recall": 25, "precision": 20, "F1": 200 / 9})


def compute_grounding_metrics(annotations, segments):
    truth = build_truth("sentences", a=annotations)
    return compute_scores(truth, {"a": segments}, [0.5, 0.7]).metrics


def test_grounding_uses_best_alternative_span():
    annotation = Annotation(0, 10, "query", alternative_spans=((50, 60),))
    metrics = compute_grounding_metrics([annotation], [Segment(50, 56, "query", 1)])
    expected = {"R1@0.5": 100, "R1@0.7": 0, "R5@0.5": 100, "R5@0.7": 0, "mIoU": 60}
    assert metrics == pytest.approx(expected)


def test_grounding_ranks_moments_by_score():
    segments = [Segment(0, 10, "query", 0.2), Segment(20, 30, "query", 0.9)]
    metrics = compute_grounding_metrics([Annotation(0, 10, "query")], segments)
    expected = {"R1@0.5": 0, "R1@0.7": 0, "R5@0.5": 100, "R5@0.7": 100, "mIoU": 0}
    assert metrics == pytest.approx(expected)


def test_grounding_counts_query_without_prediction_as_miss():
    annotations = [Annotation(0, 10, "predicted"), Annotation(0, 10, "not predicted")]
    metrics = compute_grounding_metrics(annotations, [Segment(0, 10, "predicted", 1)])
    expected = {"R1@0.5": 50, "R1@0.7": 50, "R5@0.5": 50, "R5@0.7": 50, "mIoU": 50}
    assert metrics == pytest.approx(expected)

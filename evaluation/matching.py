"""Groups true and predicted segments by label, and matches them by IoU."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from tvdeploy.data.annotations import Annotation, AnnotationSet, get_label_key
from tvdeploy.data.predictions import Predictions
from tvdeploy.runtime import Segment
from tvdeploy.runtime.arrays import FloatArray
from tvdeploy.runtime.segments import compute_iou

type ByVideo[Item] = dict[str, list[Item]]


def group_by_class(
    truth: AnnotationSet, predictions: Predictions
) -> dict[str, tuple[ByVideo[Annotation], ByVideo[Segment]]]:
    """Return the annotations and the predictions of each class of the ground truth."""
    annotations = group_by_label((name, video.annotations) for name, video in truth.videos.items())
    segments = group_by_label(predictions.items())
    keys = {label: get_label_key(label) for label in truth.class_names}
    return {label: (annotations[key], segments[key]) for label, key in keys.items()}


def compute_iou_matrix(
    predicted: Sequence[Segment], true_spans: Sequence[tuple[float, float]]
) -> FloatArray:
    """Return shape (predicted_count, true_count)."""
    actual = np.reshape([(segment.start, segment.end) for segment in predicted], (-1, 2))
    expected = np.reshape(true_spans, (-1, 2))
    return compute_iou(actual[:, :1], actual[:, 1:], expected[:, 0], expected[:, 1])


def match_segments(iou: FloatArray, threshold: float) -> dict[int, int]:
    """Match each prediction, in row order, to the unmatched true segment with its highest IoU.

    Returns:
        The prediction index of each matched true segment's index.
    """
    rows, columns = np.nonzero(iou >= threshold)
    pairs = zip(rows.tolist(), (-iou[rows, columns]).tolist(), columns.tolist(), strict=True)
    matches: dict[int, int] = {}
    last_matched_index = -1
    for predicted_index, _, true_index in sorted(pairs):
        if predicted_index != last_matched_index and true_index not in matches:
            matches[true_index] = last_matched_index = predicted_index
    return matches


def group_by_label[Item: (Annotation, Segment)](
    videos: Iterable[tuple[str, list[Item]]],
) -> dict[str, ByVideo[Item]]:
    groups: dict[str, ByVideo[Item]] = defaultdict(lambda: defaultdict(list))
    get_cached_key = cache(get_label_key)
    for name, items in videos:
        for item in items:
            groups[get_cached_key(item.label)][name].append(item)
    return groups

"""A video's annotations in rows, and the decoding configuration that both recipes derive."""

from dataclasses import dataclass

import numpy as np

from tvdeploy.data.samples import Dataset, VideoSample
from tvdeploy.data.times import TIME_DECIMALS
from tvdeploy.runtime.arrays import BoolArray, FloatArray, IndexArray
from tvdeploy.runtime.limits import MAX_BOUNDARY_DISTANCE
from tvdeploy.runtime.tasks import ClipDecoding, HazardDecoding, LocalizationConfig

from ..hyperparameters import LocalizationHyperparameters

MIN_BOUNDARY_DISTANCE_ROWS = 16
SEGMENT_WEIGHT = 10.0  # Of an annotated segment, against 1 for a pseudo-segment.


@dataclass(frozen=True)
class VideoTargets:
    """A video's actions, sorted by the start of their annotations."""

    video: VideoSample
    class_indices: IndexArray  # (action_count,)
    spans: FloatArray  # (action_count, 2): each start and end, in rows.
    is_click: BoolArray  # (action_count,): whether the span is a click, or was estimated from one.
    reviewed: FloatArray | None = None  # (range_count, 2), sorted. None if the whole video was.

    @property
    def click_rows(self) -> IndexArray:
        """The row in which each action starts, which for a click is the clicked row."""
        return self.spans[:, 0].astype(np.intp)

    @property
    def weights(self) -> FloatArray:
        return np.where(self.is_click, 1.0, SEGMENT_WEIGHT)

    def list_reviewed_ranges(self) -> list[list[float]]:
        row_count = self.video.row_count
        ranges = np.array([[0, row_count]]) if self.reviewed is None else self.reviewed
        return [[start, end] for start, end in ranges.clip(0, row_count).tolist()]

    def flag_reviewed(self, row_indices: IndexArray) -> BoolArray:
        """Flag the rows that are background unless a span covers them."""
        if self.reviewed is None:
            return np.ones(len(row_indices), bool)
        return self.reviewed.ravel().searchsorted(row_indices + 0.5) % 2 == 1

    def flag_supervised_rows(self, row_count: int) -> BoolArray:
        """Flag each of the first rows that was reviewed, or that a span covers."""
        is_supervised = self.flag_reviewed(np.arange(row_count))
        for start, end in () if self.reviewed is None else self.spans.clip(0):
            is_supervised[int(start) : int(end) + 1] = True
        return is_supervised

    def crop_window(self, start: float, stride: float, row_count: int) -> VideoTargets:
        """Convert to a window's rows, and keep the actions that touch it. None is clipped."""
        spans = (self.spans - start) / stride
        kept = (spans[:, 1] >= 0) & (spans[:, 0] < row_count)
        reviewed = None if self.reviewed is None else (self.reviewed - start) / stride
        return VideoTargets(
            self.video, self.class_indices[kept], spans[kept], self.is_click[kept], reviewed
        )


def build_targets(dataset: Dataset) -> list[VideoTargets]:
    class_indices = {label: index for index, label in enumerate(dataset.labels.class_names)}
    targets = []
    for video in dataset.videos:
        annotations = video.annotations
        indices = np.array([class_indices[annotation.label] for annotation in annotations], np.intp)
        seconds = np.reshape([(span.start, span.end) for span in annotations], (-1, 2))
        spans = np.clip(
            (seconds / video.row_seconds).round(TIME_DECIMALS), 0, video.row_count - 1e-3
        )
        reviewed = (
            None
            if video.reviewed is None
            else np.reshape(video.reviewed, (-1, 2)) / video.row_seconds
        )
        targets.append(
            VideoTargets(video, indices, spans, seconds[:, 0] == seconds[:, 1], reviewed)
        )
    return targets


def create_localization_config(
    hyperparameters: LocalizationHyperparameters,
    labels: list[str],
    *,
    context_rows: int,
    default_boundary_distance: float,
    min_score: float,
    decoding: HazardDecoding | ClipDecoding,
) -> LocalizationConfig:
    distance = np.clip(
        np.ceil(default_boundary_distance), MIN_BOUNDARY_DISTANCE_ROWS, MAX_BOUNDARY_DISTANCE
    )
    return LocalizationConfig(
        labels=tuple(labels),
        context_rows=context_rows,
        max_boundary_distance=hyperparameters.reach or int(distance),
        smoothing_window=hyperparameters.window,
        smoothing_order=hyperparameters.order,
        seed_threshold=hyperparameters.threshold,
        min_prominence=hyperparameters.prominence,
        nms_iou_threshold=hyperparameters.overlap,
        min_score=min_score,
        decoding=decoding,
        tracks_long_actions=isinstance(decoding, HazardDecoding),
    )

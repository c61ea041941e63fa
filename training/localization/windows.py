"""Training windows: where they start, and their rows resampled in time."""

import numpy as np

from tvdeploy.runtime.arrays import FloatArray
from tvdeploy.runtime.resampling import interpolate_rows

from .targets import VideoTargets

ACTION_WINDOW_FRACTION = 0.6  # The others are uniform over the reviewed rows.


class WindowSampler:
    """Samples windows, most of them around a boundary, with rare classes more often."""

    def __init__(self, videos: list[VideoTargets], max_row_count: int) -> None:
        self._row_counts = np.array([targets.video.row_count for targets in videos])
        # Short videos get short windows, so that a batch is not mostly padding.
        self.row_count = min(max_row_count, int(1.2 * np.percentile(self._row_counts, 90)))
        self._reviewed_ranges = [
            (index, start, end - start)
            for index, targets in enumerate(videos)
            for start, end in targets.list_reviewed_ranges()
        ]
        self._range_offsets = np.cumsum([length for *_, length in self._reviewed_ranges])
        self._spans = np.concatenate([targets.spans for targets in videos])
        self._video_indices = np.repeat(
            np.arange(len(videos)), [len(targets.spans) for targets in videos]
        )
        classes = np.concatenate([targets.class_indices for targets in videos])
        self._cumulative_weights = (np.bincount(classes)[classes] ** -0.5).cumsum()

    def sample_start(self, rng: np.random.Generator, stride: float = 1.0) -> tuple[int, float]:
        """Return a video's index, and the start of a window of `row_count * stride` rows in it."""
        length = stride * self.row_count
        if rng.random() < ACTION_WINDOW_FRACTION:
            index = self._cumulative_weights.searchsorted(
                rng.random() * self._cumulative_weights[-1]
            )
            video_index = self._video_indices[index]
            center = self._spans[index, rng.integers(2)] + rng.uniform(-0.4, 0.4) * length
        else:
            index = self._range_offsets.searchsorted(rng.random() * self._range_offsets[-1])
            video_index, first_row, range_length = self._reviewed_ranges[index]
            center = first_row + rng.random() * range_length
        start = max(min(center - length / 2, self._row_counts[video_index] - length), 0)
        return int(video_index), float(start)


def read_resampled_window(
    targets: VideoTargets, start: float, stride: float, max_row_count: int
) -> tuple[FloatArray, VideoTargets]:
    """Return linearly interpolated rows, and the actions that they cover, in the window's rows.

    Window row i covers the video's rows from `start + i * stride` to `start + (i + 1) * stride`.
    """
    video = targets.video
    row_count = max(min(max_row_count, round((video.row_count - start) / stride)), 1)
    centers = start + stride * (np.arange(row_count) + 0.5)
    positions = np.clip(centers - 0.5, 0, video.row_count - 1)
    first_row = int(positions[0])
    source = video.read_rows(first_row, int(positions[-1]) + 2)
    window = targets.crop_window(start, stride, row_count)
    return interpolate_rows(source, positions - first_row), window

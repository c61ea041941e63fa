"""Checks that feature files are rows x width, and that they cover their videos' durations."""

from collections import Counter

import numpy as np

from tvdeploy.runtime.arrays import FloatArray
from tvdeploy.runtime.errors import InputError, Parameter

from .samples import Dataset, VideoSample

MAX_MEDIAN_DURATION_ERROR = 0.03
MAX_DURATION_ERROR = 0.25
MAX_WINDOW_ROWS = 16  # An extractor's window of frames, in strides, is missing from each video.
SAMPLED_VIDEO_COUNT, SAMPLED_SIZE, MIN_SAMPLED_SIZE = 8, 512, 16


def format_row_seconds(value: float) -> Parameter:
    return Parameter("row_seconds", float(f"{value:.3g}") if value % 1 else int(value))


def check_widths(videos: list[VideoSample]) -> None:
    ((common_width, _),) = Counter(video.width for video in videos).most_common(1)
    has_one_row_count = len({video.row_count for video in videos}) == 1
    for video in videos:
        if video.width != common_width:
            suggestion = "extract it again"
            if video.row_count == common_width or has_one_row_count:
                suggestion = "it looks transposed; save rows x width"
            raise InputError(
                f"{video.paths[0]} has shape ({video.row_count}, {video.width}), but another file "
                f"has width {common_width}; {suggestion}"
            )
    if has_one_row_count and min(videos[0].row_count, common_width) >= MIN_SAMPLED_SIZE:
        blocks = [
            video.read_rows(0, SAMPLED_SIZE)[:, :SAMPLED_SIZE]
            for video in videos[:SAMPLED_VIDEO_COUNT]
        ]
        down, across = np.mean([*map(_correlate_neighbors, blocks)], 0)
        if across > 0.1 and down < across / 4:
            raise InputError(
                f"{videos[0].paths[0]} has shape ({videos[0].row_count}, {common_width}) and looks "
                "transposed, because adjacent columns are alike and adjacent rows are not; save "
                "features.T, which is rows x width"
            )


def check_durations(dataset: Dataset) -> None:
    """Compare the durations that the label file states with those of the features."""
    stated = {
        name: video.duration for name, video in dataset.labels.videos.items() if video.duration
    }
    videos = [video for video in dataset.videos if video.name in stated]
    if not videos:
        return
    row_counts = np.array([video.row_count for video in videos])
    expected = np.array([stated[video.name] / video.row_seconds for video in videos])
    # A wrong row_seconds gives a deficit that grows with the length. A window's is constant.
    deficits, window_rows = expected - row_counts, 0.0
    if np.subtract(*np.percentile(deficits, [90, 10])) <= 2:
        limit = (
            MAX_WINDOW_ROWS
            if np.ptp(row_counts) > 4
            else min(MAX_WINDOW_ROWS, np.median(row_counts) / 3)
        )
        window_rows = float(np.clip(np.median(deficits), 0, limit))
    # An extractor may also drop or add two rows.
    errors = (np.abs(deficits - window_rows) - 2) / np.minimum(expected, row_counts)
    order = errors.argsort(kind="stable")
    for index, max_error in (
        (order[len(order) // 2], MAX_MEDIAN_DURATION_ERROR),
        (order[-1], MAX_DURATION_ERROR),
    ):
        if errors[index] <= max_error:
            continue
        video = videos[index]
        advice: tuple[str | Parameter, ...] = (
            format_row_seconds(stated[video.name] / video.row_count),
            " would fit",
        )
        if not np.ptp(row_counts) and np.ptp([*stated.values()]) > 0.1 * stated[video.name]:
            advice = (
                "every video has that many rows, so pass ",
                Parameter("row_seconds"),
                " as a JSON file of each video's duration divided by its row count",
            )
        raise InputError(
            f"{dataset.labels.videos[video.name].source_location}: its duration is "
            f"{stated[video.name]:g} s, but {video.row_count} rows of {video.row_seconds:g} s "
            f"cover {video.duration:g} s; ",
            *advice,
        )


def _correlate_neighbors(block: FloatArray) -> FloatArray:
    """Return the correlation of adjacent rows and of adjacent columns, without either's mean."""
    block = block - block.mean(0, dtype=np.float64)
    block -= block.mean(1, keepdims=True)
    variance = np.square(block).mean() + 1e-30
    products = block[1:] * block[:-1], block[:, 1:] * block[:, :-1]
    return np.array([product.mean() for product in products]) / variance

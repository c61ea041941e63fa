"""The network's training inputs: whole short videos, and windows of long ones."""

import math
from dataclasses import dataclass

import numpy as np

from tvdeploy.data.annotations import Annotation
from tvdeploy.data.samples import Dataset, VideoSample
from tvdeploy.runtime.grounding.windows import Window
from tvdeploy.runtime.tasks import WindowConfig

WINDOW_TO_MOMENT_RATIO = 4  # To the 90th percentile of the moments' lengths.
MIN_WINDOW_ROWS = 32
MAX_WHOLE_WINDOW_COUNT = 2  # A video that is longer than this many windows is cropped.
MIN_CROP_COUNT, MAX_CROPS_PER_MOMENT = 2000, 8  # Few moments get several crops each.
FOLD_BLOCK_WINDOW_COUNT = 8
WHOLE_VIDEO_MARGIN = 1.25  # Over the longest training clip.


@dataclass(frozen=True)
class Clip:
    video: VideoSample
    window: Window
    annotations: list[Annotation]  # Those that it trains, with the video's times.
    group: tuple[str, int]  # Clips that may overlap are in one cross-validation fold.

    def compute_fractions(self, annotation: Annotation) -> tuple[float, float]:
        """Return an annotation's start and end, where the window runs from 0 to 1."""
        start, end = (time / self.video.row_seconds for time in (annotation.start, annotation.end))
        return (start - self.window.start) / self.window.row_count, (
            end - self.window.start
        ) / self.window.row_count


def build_clips(dataset: Dataset) -> list[Clip]:
    """Keep each short video whole, and crop windows at random offsets around other moments."""
    videos = [video for video in dataset.videos if video.annotations]
    lengths = [(a.end - a.start) / video.row_seconds for video in videos for a in video.annotations]
    window_rows = max(WINDOW_TO_MOMENT_RATIO * float(np.percentile(lengths, 90)), MIN_WINDOW_ROWS)
    crop_count = min(math.ceil(MIN_CROP_COUNT / len(lengths)), MAX_CROPS_PER_MOMENT)
    rng, clips = np.random.default_rng(0), []
    for video in videos:
        if video.row_count <= MAX_WHOLE_WINDOW_COUNT * window_rows:
            clips.append(
                Clip(video, Window(0, video.row_count), video.annotations, (video.name, 0))
            )
            continue
        for annotation in video.annotations:
            start, end = annotation.start / video.row_seconds, annotation.end / video.row_seconds
            group = video.name, int(start / window_rows / FOLD_BLOCK_WINDOW_COUNT)
            for _ in range(crop_count):
                row_count = max(window_rows * rng.uniform(0.7, 1.4), 1.25 * (end - start))
                row_count = min(math.ceil(row_count), video.row_count)
                first = round(start - rng.random() * (row_count - (end - start)))
                first = min(max(first, 0), video.row_count - row_count)
                clips.append(Clip(video, Window(first, first + row_count), [annotation], group))
    return clips


def create_window_config(clips: list[Clip]) -> WindowConfig:
    row_counts = [clip.window.row_count for clip in clips]
    return WindowConfig(
        window_rows=round(float(np.median(row_counts))),
        max_whole_rows=math.ceil(WHOLE_VIDEO_MARGIN * max(row_counts)),
    )

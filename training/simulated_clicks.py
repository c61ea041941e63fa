"""Clicks sampled from segments, as in the paper's study of simulated labels."""

from dataclasses import replace
from typing import Literal

import numpy as np

from tvdeploy.data.annotations import Annotation
from tvdeploy.data.samples import Dataset

ClickDistribution = Literal["uniform", "gaussian"]


def sample_clicks(
    dataset: Dataset, distribution: ClickDistribution, rng: np.random.Generator
) -> Dataset:
    """Replace each segment with a click. The Gaussian's deviation is a sixth of the length."""

    def sample_click(segment: Annotation) -> Annotation:
        is_uniform = distribution == "uniform"
        fraction = rng.random() if is_uniform else min(max(rng.normal(0.5, 1 / 6), 0), 1)
        time = segment.start + fraction * (segment.end - segment.start)
        return replace(segment, start=time, end=time)

    videos = [
        replace(
            video, annotations=sorted(map(sample_click, video.annotations), key=lambda c: c.start)
        )
        for video in dataset.videos
    ]
    annotated_videos = {
        video.name: replace(dataset.labels.videos[video.name], annotations=video.annotations)
        for video in videos
    }
    return Dataset(
        replace(dataset.labels, annotation_type="clicks", videos=annotated_videos), videos
    )

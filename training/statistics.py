"""Statistics of the training features, computed in bounded memory."""

from collections.abc import Iterator

import numpy as np
import torch

from tvdeploy.data.samples import Dataset, VideoSample
from tvdeploy.runtime.arrays import FloatArray

CHUNK_ROW_COUNT = 4096
MAX_SAMPLE_VALUE_COUNT = 1 << 24


def iterate_chunks(video: VideoSample) -> Iterator[FloatArray]:
    for start in range(0, video.row_count, CHUNK_ROW_COUNT):
        yield video.read_rows(start, start + CHUNK_ROW_COUNT)


def sample_rows(dataset: Dataset) -> FloatArray:
    """Return evenly spaced rows. Every row is read, so an invalid one fails before training."""
    value_count = sum(video.row_count for video in dataset.videos) * dataset.width
    stride, samples, offset = value_count // MAX_SAMPLE_VALUE_COUNT + 1, [], 0
    for video in dataset.videos:
        for rows in iterate_chunks(video):
            samples.append(rows[-offset % stride :: stride].copy())
            offset += len(rows)
    return np.concatenate(samples)


def compute_mean_and_scale(rows: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's mean and standard deviation, with a floor for near-constant columns."""
    deviation = rows.std(0, dtype=np.float64)
    floor = 0.05 * np.median(deviation[deviation > 0]) if deviation.any() else 1
    return rows.mean(0, dtype=np.float64).astype("f4"), np.maximum(deviation, floor).astype("f4")


def compute_principal_axes(centered: FloatArray, count: int) -> tuple[FloatArray, FloatArray]:
    """Return the principal axes, (width, count), and their variances, zero-padded past the rank."""
    rank = min(count + 16, *centered.shape)
    _, singular_values, vectors = torch.svd_lowrank(torch.from_numpy(centered), q=rank, niter=4)
    axes, variances = np.zeros((centered.shape[1], count), "f4"), np.zeros(count, "f4")
    axes[:, :rank] = vectors[:, :count].numpy()
    variances[:rank] = singular_values[:count].numpy() ** 2 / len(centered)
    return axes, variances

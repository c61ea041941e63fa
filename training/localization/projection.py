"""The training features on their principal axes, in a memory-mapped temporary file."""

import tempfile
from collections.abc import Sequence

import numpy as np

from tvdeploy.data.samples import VideoSample
from tvdeploy.runtime.arrays import FloatArray

from ..statistics import compute_mean_and_scale, compute_principal_axes, iterate_chunks

COMPONENT_COUNT = 256


def project_features(videos: Sequence[VideoSample], sample_rows: FloatArray) -> list[FloatArray]:
    """Return each video's standardized rows on the principal axes of `sample_rows`."""
    mean, scale = compute_mean_and_scale(sample_rows)
    component_count = min(COMPONENT_COUNT, len(mean))
    axes, _ = compute_principal_axes((sample_rows - mean) / scale, component_count)
    offsets = np.cumsum([video.row_count for video in videos])
    with tempfile.TemporaryFile() as file:
        for video in videos:
            for rows in iterate_chunks(video):
                file.write(((rows - mean) / scale @ axes).tobytes())
        file.flush()
        projected = np.memmap(file, np.float32, "r", shape=(offsets[-1], component_count))
    return np.split(np.asarray(projected), offsets[:-1])

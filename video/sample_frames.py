"""Synthetic frames for checking a backbone's graph. They contain nothing of the user's videos."""

import numpy as np

from tvdeploy.runtime.arrays import Array
from tvdeploy.runtime.video.config import CenterCrop, WholeFrame


def create_sample_frames(
    preprocessing: WholeFrame | CenterCrop, aspect_ratio: float = 16 / 9
) -> Array:
    """Return two uint8 frames of smooth waves, whose activations resemble a real image's."""
    width, height = preprocessing.compute_input_size(aspect_ratio, 1)
    y, x = np.mgrid[:height, :width][..., None] / preprocessing.image_size
    x_rate, y_rate, phase = np.random.default_rng(0).uniform(-9, 9, (3, 2, 1, 1, 3))
    return (128 + 100 * np.sin(x_rate * x + phase) * np.cos(y_rate * y)).astype(np.uint8)

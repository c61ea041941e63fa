"""From a video file to the backbone's input images."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..dependencies import import_optional
from .config import CenterCrop, WholeFrame
from .decoding import SampledFrame, sample_frames
from .rendering import FrameRenderer

type FramePreprocessor = Callable[[SampledFrame], Array]


@dataclass(frozen=True)
class InputImage:
    pixels: Array  # uint8 RGB, (height, width, 3)
    row_count: int  # Consecutive rows that take this image's features.


def read_input_images(
    path: Path,
    row_seconds: float,
    preprocessing: WholeFrame | CenterCrop,
    thread_count: int | None = None,
    gpu_index: int | None = None,
) -> Generator[InputImage]:
    """Decode a video, and yield the images that cover its rows in order."""
    frames = sample_frames(path, row_seconds, thread_count=thread_count, gpu_index=gpu_index)
    preprocess_frame, image = create_frame_preprocessor(preprocessing), None
    with closing(frames):
        for frame in frames:
            pixels, row_count = preprocess_frame(frame), frame.row_count
            if image and pixels is image.pixels:
                row_count += image.row_count
            elif image:
                yield image
            image = InputImage(pixels, row_count)
    if image:
        yield image


def create_frame_preprocessor(config: WholeFrame | CenterCrop) -> FramePreprocessor:
    """Return a function of one video's frames. For a still frame it returns its previous array."""
    return PREPROCESSOR_FACTORIES[type(config)](config)


def _create_whole_frame_preprocessor(config: WholeFrame) -> FramePreprocessor:
    """Scale each frame, and compare it with the last one that was not still.

    Slow changes therefore accumulate. One changed pixel is enough, so a small object counts like a
    large one.
    """
    renderer, reference = (
        FrameRenderer(config.compute_input_size, config.roi),
        np.zeros(0, np.uint8),
    )

    def preprocess_frame(frame: SampledFrame) -> Array:
        nonlocal reference
        if not _is_still(pixels := renderer.render(frame), reference, config):
            reference = pixels
        return reference

    return preprocess_frame


def _is_still(pixels: Array, reference: Array, config: WholeFrame) -> bool:
    if pixels.shape != reference.shape:
        return False
    excess = np.abs(pixels.astype(np.int16) - reference) - config.still_noise_level
    if not 0 < (max_excess := excess.max()) <= 255 * config.still_jitter_fraction:
        return max_excess <= 0
    padded, (height, width, _) = np.pad(reference, ((1, 1), (1, 1), (0, 0)), "edge"), pixels.shape
    neighbors = np.stack([padded[y : y + height, x : x + width] for y, x in np.ndindex(3, 3)])
    return (excess <= config.still_jitter_fraction * np.ptp(neighbors, axis=0)).all()


def _create_center_crop_preprocessor(config: CenterCrop) -> FramePreprocessor:
    """Reproduce format 1 exactly: Pillow's scaler, rotation only, and a center crop."""
    av, pillow = import_optional("av", "video"), import_optional("PIL.Image", "video")
    reformatter, side = av.video.reformatter.VideoReformatter(), config.image_size

    def preprocess_frame(sampled: SampledFrame) -> Array:
        image = pillow.fromarray(reformatter.reformat(sampled.frame, format="rgb24").to_ndarray())
        size = [side, side]
        if config.shortest_edge:
            size = [config.shortest_edge * length // min(image.size) for length in image.size]
        scaled = np.asarray(image.resize(size, pillow.Resampling[config.interpolation]))
        rotated = np.rot90(scaled, round(sampled.frame.rotation / 90))
        top, left = ((length - side) // 2 for length in rotated.shape[:2])
        return rotated[top : top + side, left : left + side]

    return preprocess_frame


PREPROCESSOR_FACTORIES: dict[type, Callable[[Any], FramePreprocessor]] = {
    WholeFrame: _create_whole_frame_preprocessor,
    CenterCrop: _create_center_crop_preprocessor,
}

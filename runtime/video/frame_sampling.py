"""Turns timestamped frames into feature rows, as they arrive."""

import math
from typing import Any

import numpy as np

from ..arrays import Array, FloatArray
from ..dependencies import import_optional
from ..errors import InputError
from .decoding import SampledFrame, count_started_rows
from .extraction import FeatureExtractor
from .preprocessing import create_frame_preprocessor

MAX_GAP_ROWS = 10_000


class FrameSampler:
    """Embeds the frame that is displayed at each row's midpoint, as for a video file."""

    def __init__(self, extractor: FeatureExtractor, row_seconds: float) -> None:
        self._extractor, self._row_seconds = extractor, row_seconds
        self._preprocess_frame = create_frame_preprocessor(extractor.backbone.preprocessing)
        self.origin: float | None = None  # The first timestamp.
        self._frame: SampledFrame | None = None
        self._timestamp = self._frame_seconds = 0.0
        self._row_count = 0
        self._pixels: Array | None = None
        self._row: FloatArray = np.zeros(extractor.backbone.width, np.float32)

    def add_frame(self, image: Any, timestamp: float) -> FloatArray:
        """Return the rows that precede this frame, which take the previous one's features."""
        frame = _convert_to_frame(image)
        if not math.isfinite(timestamp) or (self._frame and timestamp < self._timestamp):
            raise InputError(
                f"timestamp must be finite and at least {self._timestamp:g}, not {timestamp:g}"
            )
        if self._frame and timestamp - self._timestamp > MAX_GAP_ROWS * self._row_seconds:
            raise InputError(
                f"timestamp {timestamp:g} is over {MAX_GAP_ROWS:,} rows after the previous one; "
                "pass "
                "seconds, and start a new stream after a gap"
            )
        self.origin = timestamp if self.origin is None else self.origin
        rows = self._emit_rows(count_started_rows(timestamp - self.origin, self._row_seconds))
        self._frame_seconds = timestamp - self._timestamp if self._frame else 0.0
        self._frame, self._timestamp = frame, timestamp
        return rows

    def flush_rows(self) -> FloatArray:
        """Return the rows of the last frame, which lasts as long as the one before it."""
        end = self._timestamp + min(self._frame_seconds, self._row_seconds) - (self.origin or 0)
        return self._emit_rows(
            max(count_started_rows(end, self._row_seconds), 1) if self._frame else 0
        )

    def _emit_rows(self, total_count: int) -> FloatArray:
        if (count := max(total_count - self._row_count, 0)) and self._frame:
            pixels = self._preprocess_frame(self._frame)
            if pixels is not self._pixels:
                (self._row,) = self._extractor.runner.run({"frames": pixels.copy()[None]})[
                    "features"
                ]
                self._pixels = pixels
            self._row_count = total_count
        return np.tile(self._row, (count, 1))


def _convert_to_frame(image: Any) -> SampledFrame:
    if isinstance(image, SampledFrame):
        return image
    array = np.array(image, order="C")  # A copy, because a camera library may reuse its buffer.
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3 or not array.size:
        raise InputError(
            f"a frame must be uint8 RGB of shape (height, width, 3), "
            f"not {array.dtype} {array.shape}"
        )
    return SampledFrame(import_optional("av", "video").VideoFrame.from_ndarray(array, "rgb24"), 1)

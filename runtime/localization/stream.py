"""Localization on a live stream."""

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import FloatArray
from ..errors import InputError
from ..features import check_width, read_rows, validate_features
from ..resampling import RowResampler
from ..segments import Segment
from .candidates import create_segments

if TYPE_CHECKING:
    from ..video.frame_sampling import FrameSampler
    from .model import LocalizationModel

MAX_ACTIVE_GAP_ROWS = 1.5  # Between an active segment's provisional end and the last row.


class Stream:
    """Consumes rows or frames, and returns each segment once it is final. Not thread-safe.

    Attributes:
        delay: The maximum time from a segment's end until it is returned, in seconds.
        row_count: The number of rows that the network has received.
    """

    def __init__(
        self, model: LocalizationModel, input_row_seconds: float, min_score: float | None
    ) -> None:
        self._model, self._min_score, self._scanner = model, min_score, model.create_scanner()
        self._row_seconds = model.get_network_row_seconds(input_row_seconds)
        stride = self._row_seconds / input_row_seconds
        resampling_rows = 0 if stride == 1 else 1 + 2 / stride
        self.delay = (self._scanner.max_delay_rows + resampling_rows) * self._row_seconds
        self.row_count = 0
        self._resampler = RowResampler(model.width, stride)
        self._sampler: FrameSampler | None = None
        self._buffered_rows: FloatArray = np.zeros((0, model.width), np.float32)
        self._has_pushed_rows = self._is_closed = False

    @property
    def active(self) -> list[Segment]:
        """The provisional segments that have started and not ended. Each ends at the last row."""
        min_end = self._origin + (self.row_count - MAX_ACTIVE_GAP_ROWS) * self._row_seconds
        return [segment for segment in self.peek_segments() if segment.end >= min_end]

    def peek_segments(self) -> list[Segment]:
        """Return what `close` would return for the rows so far, and leave the stream unchanged."""
        if self._is_closed:
            return []
        return self._create_segments(
            copy.copy(self._scanner).process_window(self._buffered_rows, is_last=True)
        )

    def push(self, rows: Any) -> list[Segment]:
        """Append rows to the stream.

        Args:
            rows: Shape (width,) or (row_count, width).

        Returns:
            The segments that became final.

        Raises:
            InputError: The stream is closed, or `rows` is invalid. The stream is unchanged.
        """
        self._check_open(has_other_input=self._sampler is not None)
        if np.shape(rows)[:1] == (0,):
            return []
        rows = validate_features(np.atleast_2d(rows))
        check_width(rows, self._model.width)
        rows = read_rows(rows, 0, len(rows))
        # Only at first, so that an unusual row cannot stop a running stream.
        if self._model.statistics and not self._has_pushed_rows:
            self._model.statistics.check_features(rows)
        self._has_pushed_rows = True
        return self._scan_rows(self._resampler.resample_chunk(rows, is_last=False))

    def push_frame(self, rgb_array: Any, timestamp: float) -> list[Segment]:
        """Append a video frame. Frames may come at any rate, and only one per row is embedded.

        Args:
            rgb_array: uint8 of shape (height, width, 3).
            timestamp: Its time in seconds, on the clock that the segments then use.

        Returns:
            The segments that became final.

        Raises:
            InputError: The stream is closed, the model has no backbone, or an argument is invalid.
        """
        self._check_open(has_other_input=self._has_pushed_rows)
        if self._sampler is None:
            from ..video.frame_sampling import FrameSampler

            if self._model.extractor is None:
                raise InputError("this model was trained on feature files, and cannot read frames")
            self._sampler = FrameSampler(self._model.extractor, self._row_seconds)
        rows = self._sampler.add_frame(rgb_array, timestamp)
        return self._scan_rows(rows) if len(rows) else []

    def close(self) -> list[Segment]:
        """End the stream.

        Returns:
            The segments that were still pending.
        """
        if self._is_closed:
            return []
        self._is_closed = True
        if self._sampler:
            return self._scan_rows(self._sampler.flush_rows())
        return self._scan_rows(
            self._resampler.resample_chunk(self._buffered_rows[:0], is_last=True)
        )

    @property
    def _origin(self) -> float:
        return (self._sampler and self._sampler.origin) or 0.0

    def _check_open(self, has_other_input: bool) -> None:
        if self._is_closed:
            raise InputError("this stream is closed; start another with model.stream()")
        if has_other_input:
            raise InputError("a stream takes either push or push_frame, not both")

    def _scan_rows(self, new_rows: FloatArray) -> list[Segment]:
        self.row_count += len(new_rows)
        rows, window_start = (
            np.concatenate([self._buffered_rows, new_rows]),
            self._scanner.next_window_start,
        )
        candidates = self._scanner.process_window(rows, is_last=self._is_closed)
        self._buffered_rows = rows[self._scanner.next_window_start - window_start :]
        return self._create_segments(candidates)

    def _create_segments(self, candidates: FloatArray) -> list[Segment]:
        segments = create_segments(self._model.task, self._row_seconds, self._min_score, candidates)
        return [
            replace(s, start=s.start + self._origin, end=s.end + self._origin) for s in segments
        ]

"""Runs a localization model on a live source, across dropped frames and lost connections."""

import logging
import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing

from ..errors import InputError
from ..model import Model
from ..video.live_source import LiveFrame, LiveSource
from .events import Event, EventTracker

MAX_FRAME_GAP_SECONDS = 10.0  # A longer one, or a step back, starts a new stream.
RECONNECT_INTERVAL_SECONDS = 1.0
logger = logging.getLogger(__name__)


class Watcher:
    """Event times are seconds from the first frame, and run on across gaps."""

    def __init__(self, model: Model, min_score: float | None = None) -> None:
        self._model, self._min_score = model, min_score
        self._stream, self._tracker = model.stream(min_score=min_score), EventTracker()
        if model.extractor is None:
            raise InputError("this model was trained on feature files, and cannot read video")
        self._offset: float | None = None  # From the source's clock. None between streams.
        self._time, self._arrival_time = 0.0, math.nan  # Of the last frame.
        self._dropped_start: float | None = None

    def watch_source(self, source: LiveSource) -> Generator[Event]:
        """Yield events until the source ends or the process is interrupted.

        Raises:
            InputError: The source cannot be opened at first, or fails and cannot be reopened.
        """
        try:
            yield from self._follow_source(source)
        except KeyboardInterrupt:
            yield from self._close_stream()
            raise

    def _follow_source(self, source: LiveSource) -> Iterator[Event]:
        while True:
            failure = None
            try:
                with closing(source.read_frames()) as frames:
                    for frame in frames:
                        yield from self._process_frame(frame)
            except InputError as error:
                failure = error
            was_connected = self._offset is not None
            yield from self._close_stream()
            if not source.can_reconnect or math.isnan(self._arrival_time):
                if failure:
                    raise failure
                return
            if was_connected:
                logger.warning("%s; reconnecting", failure or f"{source} ended")
            time.sleep(RECONNECT_INTERVAL_SECONDS)

    def _process_frame(self, frame: LiveFrame) -> Iterator[Event]:
        if (
            self._offset is not None
            and not -1 < frame.seconds + self._offset - self._time < MAX_FRAME_GAP_SECONDS
        ):
            yield from self._close_stream()
        if self._offset is None:
            start = 0.0
            if not math.isnan(self._arrival_time):
                start = self._time + time.monotonic() - self._arrival_time
                yield Event("gap", self._time, start)
            self._offset = start - frame.seconds
        previous_time, self._arrival_time = self._time, time.monotonic()
        self._time = max(frame.seconds + self._offset, self._time)
        if frame.is_late:
            if self._dropped_start is None:
                self._dropped_start = previous_time
            return
        yield from self._report_dropped_frames()
        row_count = self._stream.row_count
        final = self._stream.push_frame(frame.frame, self._time)
        if self._stream.row_count > row_count:
            yield from self._tracker.update_segments(
                final, self._stream.peek_segments(), self._time
            )

    def _report_dropped_frames(self) -> Iterator[Event]:
        start, self._dropped_start = self._dropped_start, None
        if start is not None:
            yield Event("dropped", start, self._time)

    def _close_stream(self) -> Iterator[Event]:
        yield from self._report_dropped_frames()
        stream, tracker = self._stream, self._tracker
        self._stream, self._tracker, self._offset = (
            self._model.stream(min_score=self._min_score),
            EventTracker(),
            None,
        )
        yield from tracker.update_segments(stream.close(), (), math.inf)

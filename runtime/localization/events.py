"""Turns a stream's provisional segments into events that come soon after each start and end."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from ..segments import Segment

END_DELAY_SECONDS = 7.0  # The context after a segment's end, from which it counts as final.
MIN_START_SCORE = 0.3
MAX_DRIFT_SECONDS = 2.0  # Of a provisional segment, as more of its action arrives.
MAX_REPEAT_OVERLAP = 0.3  # Of the shorter segment. With more, both are one action.
HISTORY_LENGTH = 256


@dataclass(frozen=True, slots=True)
class Event:
    """What happened to an action, or to the input: a `gap`, or `dropped` frames."""

    event: Literal["started", "ended", "cancelled", "gap", "dropped"]
    start: float
    end: float | None = None
    label: str | None = None
    score: float | None = None


class EventTracker:
    """Reports each action's end once. Every reported start is later ended or cancelled."""

    def __init__(self) -> None:
        self._started: list[Segment] = []
        self._ended: list[Segment] = []

    def update_segments(
        self, final: Iterable[Segment], provisional: Iterable[Segment], now: float
    ) -> Iterator[Event]:
        """Yield the events that follow from the stream's segments at time `now`."""
        pairs = [
            *((segment, True) for segment in final),
            *((segment, False) for segment in provisional),
        ]
        for segment, is_final in pairs:
            if any(_is_same_action(segment, other) for other in self._ended):
                continue
            previous = self._find_started(segment, [current for current, _ in pairs])
            others, was_started = [s for s in self._started if s is not previous], bool(previous)
            if is_final or now - segment.end >= END_DELAY_SECONDS:
                self._started, self._ended = others, [*self._ended[-HISTORY_LENGTH:], segment]
                yield Event("ended", segment.start, segment.end, segment.label, segment.score)
            elif was_started or segment.score >= MIN_START_SCORE:
                self._started = [*others, segment]
                if not was_started:
                    yield Event("started", segment.start, None, segment.label, segment.score)
        for segment in [s for s in self._started if now - s.end > END_DELAY_SECONDS + 1]:
            self._started.remove(segment)
            yield Event("cancelled", segment.start, None, segment.label)

    def _find_started(self, segment: Segment, current: list[Segment]) -> Segment | None:
        """Return the reported start that overlaps `segment`, or else one that has drifted."""
        overlapping = (other for other in self._started if _is_same_action(segment, other))
        moved = (
            other
            for other in self._started
            if other.label == segment.label
            and abs(other.start - segment.start) < MAX_DRIFT_SECONDS
            and not any(_is_same_action(other, candidate) for candidate in current)
        )
        return next(chain(overlapping, moved), None)


def _is_same_action(first: Segment, second: Segment) -> bool:
    intersection = min(first.end, second.end) - max(first.start, second.start)
    shorter = min(first.end - first.start, second.end - second.start)
    return first.label == second.label and intersection > MAX_REPEAT_OVERLAP * shorter

"""The timeline of a BORIS observation, which runs on across the first player's media files."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from math import inf

from tvdeploy.runtime.errors import InputError

from ..annotations import Annotation

ROUNDING_SECONDS = 2e-3  # BORIS stores milliseconds.


@dataclass(frozen=True)
class Observation:
    name: str
    videos: tuple[str, ...]
    durations: tuple[float, ...]  # Of each video but the last.
    time_offset: float


def split_by_video(
    pairs: Iterable[tuple[Observation, Annotation]],
) -> Iterator[tuple[str, Annotation]]:
    """Convert to each video's own time. A state that continues into the next video is split."""
    for observation, annotation in pairs:
        start, end = (time - observation.time_offset for time in (annotation.start, annotation.end))
        if start < -ROUNDING_SECONDS or end < start:
            raise InputError(
                f"{annotation.source_location}: the event ends before its start, or precedes the "
                f"observation's time offset of {observation.time_offset:g} s"
            )
        start, end = max(start, 0), max(end, 0)
        edges = [0, *accumulate(observation.durations), inf]
        for name, first, last in zip(observation.videos, edges, edges[1:], strict=False):
            if first <= start < last or start < first < end - ROUNDING_SECONDS:
                yield (
                    name,
                    replace(
                        annotation, start=max(start, first) - first, end=min(end, last) - first
                    ),
                )

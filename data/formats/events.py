"""Builds segments from START and STOP events, and from runs of labeled frames."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from tvdeploy.runtime.errors import InputError

from ..annotations import Annotation, get_label_key

EventKind = Literal["start", "stop", "point"]


@dataclass(frozen=True, slots=True)
class Event[Source: Hashable]:
    source: Source  # The video, or whatever shares one timeline.
    key: Hashable  # Apart from the label, what a START shares with its STOP.
    kind: EventKind
    point: Annotation


def pair_events[Source: Hashable](
    events: Iterable[Event[Source]],
) -> Iterator[tuple[Source, Annotation]]:
    """Yield each point, and a segment for each START with the STOP that follows it."""
    starts: dict[Hashable, Annotation] = {}
    for event in sorted(events, key=lambda event: event.point.start):
        point = event.point
        key = event.source, event.key, get_label_key(point.label)
        if event.kind == "point":
            yield event.source, point
        elif event.kind == "start":
            if starts.setdefault(key, point) is not point:
                raise _create_unpaired_error(starts[key], "START", "STOP")
        elif key in starts:
            yield event.source, replace(starts.pop(key), end=point.end)
        else:
            raise _create_unpaired_error(point, "STOP", "START")
    for point in starts.values():
        raise _create_unpaired_error(point, "START", "STOP")


def find_frame_runs(frames: Iterable[int], step: int = 1) -> list[tuple[int, int]]:
    """Return each run of frames that are `step` apart, as its first frame and the one after it."""
    runs: list[tuple[int, int]] = []
    for frame in sorted(set(frames)):
        start = runs.pop()[0] if runs and runs[-1][1] == frame else frame
        runs.append((start, frame + step))
    return runs


def _create_unpaired_error(point: Annotation, kind: str, missing_kind: str) -> InputError:
    return InputError(
        f"{point.source_location}: the {kind} of {point.label[:40]!r} has no {missing_kind}; add "
        "one, or remove it"
    )

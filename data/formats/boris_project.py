"""A BORIS project, .boris. The events of a state alternate between its start and its stop."""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from tvdeploy.runtime.errors import InputError

from ..annotations import Annotation, AnnotationSet
from ..times import parse_signed_time, parse_time
from .boris_media import Observation, split_by_video
from .events import Event, EventKind, pair_events
from .label_file import LabelFile, parse_label, parse_video_name

NAME = "a BORIS project"
FIELDS = ("behavior", "behavioral category", "subject", "modifier")
logger = logging.getLogger(__name__)


class _Behavior(Struct):
    code: str
    type: str
    category: str = ""


class _EventEntry(Struct, array_like=True):
    time: Any
    subject: str
    code: str
    modifier: Any = ""


class _MediaInfo(Struct):
    length: dict[str, Any] = {}


class _ObservationEntry(Struct):
    type: str
    events: list[_EventEntry]
    file: dict[str, list[str]] | list[Any] = {}
    media_info: _MediaInfo = field(default_factory=_MediaInfo)
    time_offset: Any = field(name="time offset", default=0)
    media_creation_date_as_offset: bool = False


class _Project(Struct):
    behaviors_conf: dict[str, _Behavior]
    observations: dict[str, _ObservationEntry]


def matches_file(file: LabelFile) -> bool:
    return file.has_json_keys("behaviors_conf", "observations")


def read_file(file: LabelFile) -> AnnotationSet:
    project, label_field = (
        file.convert_json(_Project, NAME),
        file.select_field(NAME, FIELDS, FIELDS[0]),
    )
    behaviors = {behavior.code: behavior for behavior in project.behaviors_conf.values()}
    events: list[Event[Observation]] = []
    for name, entry in project.observations.items():
        location = f"{file.path}, observation {name[:40]!r}"
        paths = entry.file.get("1") if isinstance(entry.file, dict) else None
        if entry.type != "MEDIA" or not paths:
            logger.warning("%s: skipped, because it has no video", location)
            continue
        if entry.media_creation_date_as_offset:
            raise InputError(f"{location}: BORIS times from the media's creation date are not read")
        observation = Observation(
            name,
            tuple(parse_video_name(path, location) for path in paths),
            tuple(parse_time(entry.media_info.length.get(path), location) for path in paths[:-1]),
            parse_signed_time(entry.time_offset, location),
        )
        events += _iterate_events(observation, entry.events, behaviors, label_field, location)
    return file.collect_annotations(split_by_video(pair_events(events)))


def _iterate_events(
    observation: Observation,
    entries: list[_EventEntry],
    behaviors: dict[str, _Behavior],
    label_field: str,
    source_location: str,
) -> Iterator[Event[Observation]]:
    counts: Counter[tuple[str, ...]] = Counter()
    timed = [(parse_signed_time(entry.time, source_location), entry) for entry in entries]
    for time, entry in sorted(timed, key=lambda pair: pair[0]):
        location = f"{source_location}, event at {time:g} s"
        if entry.code not in behaviors:
            raise InputError(f"{location}: {entry.code[:40]!r} is not in the BORIS ethogram")
        behavior = behaviors[entry.code]
        key = entry.code, behavior.category, entry.subject, str(entry.modifier)
        counts[key] += 1
        kind: EventKind = "start" if counts[key] % 2 else "stop"
        label = parse_label(key[FIELDS.index(label_field)], location, label_field)
        is_state = behavior.type.lower().startswith("state")
        yield Event(
            observation, key, kind if is_state else "point", Annotation(time, time, label, location)
        )

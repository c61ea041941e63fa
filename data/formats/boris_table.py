"""BORIS's tabular and aggregated exports, of versions 7 and 8."""

import logging
import re

from tvdeploy.runtime.errors import InputError

from ..annotations import Annotation, AnnotationSet
from ..times import parse_signed_time, parse_time
from .boris_media import Observation, split_by_video
from .events import Event, pair_events
from .label_file import LabelFile, parse_label, parse_video_name

NAME = "a BORIS export"
HEADERS = (("behavior", "behavior type", "subject"), ("behavior", "status", "media file path"))
LABEL_HEADING_PATTERN = re.compile(r"behavior|behavioral category|subject|modifier.*")
PLAYER_PREFIX_PATTERN = re.compile(r"^player #?1:? ?", re.IGNORECASE)
logger = logging.getLogger(__name__)


def matches_file(file: LabelFile) -> bool:
    return any(file.find_header(*headings) for headings in HEADERS)


def read_file(file: LabelFile) -> AnnotationSet:
    preamble, records = file.read_records(*next(h for h in HEADERS if file.find_header(*h)))
    headings = [
        name for cells, _ in records[:1] for name in cells if LABEL_HEADING_PATTERN.fullmatch(name)
    ]
    field = file.select_field(NAME, headings, "behavior")
    events, spans = [], []
    videos_by_observation: dict[str, tuple[str, ...]] = {}
    for cells, location in records:
        if not (observation := _parse_observation(cells, preamble, location)):
            continue
        known_videos = videos_by_observation.setdefault(observation.name, observation.videos)
        if known_videos != observation.videos:
            raise _create_offset_error(location)
        label = parse_label(cells[field], location, field)
        if "start (s)" in cells:
            start, end = (
                parse_signed_time(cells.get(key, ""), location) for key in ("start (s)", "stop (s)")
            )
            spans.append((observation, Annotation(start, end, label, location)))
            continue
        kind = cells.get("status", cells.get("behavior type", "")).lower()
        if kind not in ("start", "stop", "point"):
            raise InputError(
                f"{location}: the event's type is {kind[:40]!r}, not START, STOP or POINT"
            )
        time, key = (
            parse_signed_time(cells.get("time", ""), location),
            tuple(cells[name] for name in headings),
        )
        events.append(Event(observation, key, kind, Annotation(time, time, label, location)))  # type: ignore[arg-type]
    if skipped_count := len(records) - len(events) - len(spans):
        logger.warning("%s: skipped %d events that have no video", file.path, skipped_count)
    return file.collect_annotations(split_by_video([*spans, *pair_events(events)]))


def _parse_observation(
    cells: dict[str, str], preamble: list[list[str]], location: str
) -> Observation | None:
    """Return None for a live observation, or one of images."""
    settings = {row[0].casefold(): row[1] for row in preamble if len(row) > 1} | cells
    source = next(filter(None, map(cells.get, ("source", "media file path", "media file"))), "NA")
    if source in ("NA", "LIVE") or not cells.get("observation type", "media").lower().startswith(
        "media"
    ):
        return None
    # Further players are other cameras, at the same time.
    paths = PLAYER_PREFIX_PATTERN.sub("", source.split("|")[0]).split(";")
    durations = cells.get("media duration (s)", "").split("|")[0].split(";")
    preamble_file_count = sum(row[0].casefold() == "player #1" for row in preamble)
    if len(paths) > len(durations) or preamble_file_count > 1:
        raise _create_offset_error(location)
    return Observation(
        settings.get("observation id", ""),
        tuple(parse_video_name(path, location) for path in paths),
        tuple(parse_time(duration, location) for duration in durations[: len(paths) - 1]),
        parse_signed_time(settings.get("time offset (s)") or 0, location),
    )


def _create_offset_error(location: str) -> InputError:
    return InputError(
        f"{location}: this BORIS observation's times run on across several media files, and the "
        "export lacks their durations; pass the .boris project, or an export of BORIS 8 or later"
    )

"""Delimited text tables, with one row per click, segment, sentence, or START or STOP event."""

import re

from tvdeploy.runtime.errors import InputError

from ..annotations import AnnotatedVideo, Annotation, AnnotationSet
from ..spreadsheet_cells import unescape_spreadsheet_cell
from ..times import normalize_digits, parse_time
from ..video_names import normalize_video_name
from .events import Event, EventKind, pair_events
from .label_file import LabelFile
from .table_schema import TIME_ROLES, TableSchema, detect_schema
from .table_times import LocatedRow, TimeParser, is_duration_column

EVENT_KINDS: dict[str, EventKind] = {
    **dict.fromkeys(("start", "begin", "onset", "on", "state start"), "start"),
    **dict.fromkeys(("stop", "end", "offset", "off", "state stop"), "stop"),
    **dict.fromkeys(("point", "point event"), "point"),
}


def matches_file(file: LabelFile) -> bool:
    return True


def read_file(file: LabelFile) -> AnnotationSet:
    schema, numbered_rows = detect_schema(file)
    rows = [
        _pad_row(cells, schema, f"{file.path}, line {number}") for number, cells in numbered_rows
    ]
    times, kind_index = TimeParser(file, schema, rows), _find_event_kind_column(schema, rows)
    if schema.annotation_type == "sentences" and "end" not in schema.columns and kind_index is None:
        raise InputError(f"{file.path}: sentences need start and end columns, not one time")
    ignores_clicks = _has_duration_column(file, schema, rows, times)

    videos = {} if "video" in schema.columns else {file.stem: AnnotatedVideo(str(file.path))}
    events = []
    for row, location in rows:
        cells = {role: row[columns[0].position] for role, columns in schema.columns.items()}
        name = _get_video_name(file, schema, row, location)
        video = _update_video(videos, name, cells, location)
        label = unescape_spreadsheet_cell(cells[schema.text_role])
        # A click takes precedence, so that true boundaries beside it never reach training.
        roles = [role for role in TIME_ROLES[ignores_clicks:] if times.has_time(row, role)]
        if not label and not roles:
            continue  # The row declares that its video has no action.
        if not label:
            raise InputError(f"{location}: the {schema.text_role} is missing")
        if roles[:1] == ["click"] and (schema.text_role == "label" or kind_index is not None):
            roles = ["click"]
        elif roles != ["start"] or "end" not in schema.columns or schema.text_role == "sentence":
            roles = ["start", "end"] if {"start", "end"} <= schema.columns.keys() else ["click"]
        seconds = [times.parse_seconds(row, role, name, location) for role in roles]
        annotation = Annotation(seconds[0], seconds[-1], label, location)
        if kind_index is None or len(roles) > 1:
            video.annotations.append(annotation)
        elif kind := EVENT_KINDS.get(row[kind_index].casefold() or "point"):
            events.append(Event(name, cells.get("subject"), kind, annotation))
        else:
            raise InputError(f"{location}: {row[kind_index][:40]!r} is not START, STOP or POINT")
    for name, annotation in pair_events(events):
        videos[name].annotations.append(annotation)
    return AnnotationSet(file.path, schema.annotation_type, videos)


def _pad_row(row: list[str], schema: TableSchema, location: str) -> LocatedRow:
    if any(row[schema.column_count :]):
        raise InputError(
            f"{location}: {len(row)} cells where the table has {schema.column_count}; put quotes "
            "around a cell that contains the delimiter, such as a time with a decimal comma"
        )
    if len(row) == 1 and not re.fullmatch(r"[^\s,;]+", row[0]):
        raise InputError(f"{location}: {row[0][:40]!r} is not a row of the table; remove it")
    return row + [""] * (schema.column_count - len(row)), location


def _find_event_kind_column(schema: TableSchema, rows: list[LocatedRow]) -> int | None:
    """Return the column, under any heading, that has both START and STOP."""
    used = {column.position for columns in schema.columns.values() for column in columns}
    for index in range(schema.column_count):
        if index not in used and {"start", "stop"} <= {
            EVENT_KINDS.get(row[index].casefold()) for row, _ in rows
        }:
            return index
    return None


def _has_duration_column(
    file: LabelFile, schema: TableSchema, rows: list[LocatedRow], times: TimeParser
) -> bool:
    if not schema.columns.keys() >= set(TIME_ROLES) or schema.columns["click"][0].name != "time":
        return False
    triples = [
        tuple(
            times.parse_seconds(row, role, _get_video_name(file, schema, row, location), location)
            for role in TIME_ROLES
        )
        for row, location in rows
        if all(times.has_time(row, role) for role in TIME_ROLES)
    ]
    return bool(triples) and is_duration_column(triples, file)  # type: ignore[arg-type]


def _get_video_name(file: LabelFile, schema: TableSchema, row: list[str], location: str) -> str:
    if "video" not in schema.columns:
        return file.stem
    if not (cell := row[schema.columns["video"][0].position]):
        raise InputError(f"{location}: the video's name is missing")
    return normalize_video_name(unescape_spreadsheet_cell(cell))


def _update_video(
    videos: dict[str, AnnotatedVideo], name: str, cells: dict[str, str], location: str
) -> AnnotatedVideo:
    """Return the row's video, after adding it to `videos` and applying its subset and duration."""
    subset = cells.get("subset") or None
    video = videos.setdefault(name, AnnotatedVideo(location, subset=subset))
    if video.subset != subset:
        raise InputError(f"{location}: video {name!r} is in two subsets; keep it in one")
    if cells.get("duration"):
        video.duration = parse_time(normalize_digits(cells["duration"]), location)
    return video

"""VIA 3's CSV exports. The header is a comment, and some cells are JSON."""

import re
from dataclasses import replace
from typing import Any

import msgspec

from tvdeploy.runtime.errors import InputError

from ..annotations import AnnotationSet
from .label_file import LabelFile, parse_annotation, parse_video_name

NAME = "a VIA export"
HEADER_PATTERN = re.compile(r"^\"?# CSV_HEADER = ", re.MULTILINE)
ATTRIBUTES_PATTERN = re.compile(r"^# ATTRIBUTE = (.*)", re.MULTILINE)


class _Attribute(msgspec.Struct):
    aname: str
    options: dict[str, str] = {}


def matches_file(file: LabelFile) -> bool:
    return file.head.lstrip('"').startswith("#") and bool(HEADER_PATTERN.search(file.text))


def read_file(file: LabelFile) -> AnnotationSet:
    preamble, table = HEADER_PATTERN.split(file.text, maxsplit=1)
    table_file = replace(file, text="\n" * preamble.count("\n") + table)
    if not table_file.find_header("file_list", "metadata"):
        raise InputError(f"{file.path}: {NAME} needs the columns file_list and metadata")
    match = ATTRIBUTES_PATTERN.search(preamble)
    attributes = _decode_cell(match[1], dict[str, _Attribute], str(file.path)) if match else {}
    entries = []
    for cells, location in table_file.read_records("file_list", "metadata")[1]:
        times = [cells.get("temporal_segment_start"), cells.get("temporal_segment_end")]
        if "temporal_coordinates" in cells:
            times = _decode_cell(cells["temporal_coordinates"], list[Any], location)
        values = {}
        for key, value in _decode_cell(cells["metadata"], dict[str, str | int], location).items():
            attribute = attributes.get(key, _Attribute(key))
            values[attribute.aname] = attribute.options.get(str(value), value)
        paths = _decode_cell(cells["file_list"], list[str], location)
        if times:
            entries.append(
                (parse_video_name("".join(paths[:1]), location), times, values, location)
            )
    names = dict.fromkeys(name for _, _, values, _ in entries for name in values)
    field = file.select_field(NAME, names, None) if names else ""
    return file.collect_annotations(
        (name, parse_annotation(times[0], times[-1], values[field], location))
        for name, times, values, location in entries
        if field in values
    )


def _decode_cell[Schema](text: str, schema: type[Schema], location: str) -> Schema:
    try:
        return msgspec.json.decode(text, type=schema)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{location}: not valid in {NAME}: {error}") from None

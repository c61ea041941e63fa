"""A label file's content and read options, and the parsers of values that formats share."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import msgspec

from tvdeploy.runtime.errors import InputError, Parameter
from tvdeploy.runtime.filesystem import StrPath

from ..annotations import (
    AnnotatedVideo,
    Annotation,
    AnnotationSet,
    AnnotationType,
    get_label_key,
    normalize_text,
)
from ..per_video import PerVideoValue, parse_per_video_value
from ..text_files import iterate_json_records, require_type
from ..times import parse_time
from ..video_names import normalize_video_name
from .delimited import TableRow, split_head, split_rows

JSON_START_PATTERN = re.compile(r"\{|\[\s*[\[{\]]")
MAX_LISTED_CHOICES = 20


@dataclass(frozen=True)
class LabelFile:
    path: Path
    text: str
    fps: float | StrPath | None = None
    label_field: str | None = None
    relative_stem: str | None = None  # For a file in a directory of label files.

    @property
    def stem(self) -> str:
        """The video's name, in the formats that have a file per video."""
        return normalize_video_name(self.relative_stem or self.path.stem)

    @cached_property
    def head(self) -> str:
        """The start of the text, for format detection."""
        return self.text.lstrip()[:1000]

    @cached_property
    def lines(self) -> list[tuple[str, str]]:
        """Each non-blank line, with its source location."""
        numbered = enumerate(self.text.split("\n"), 1)
        return [(line, f"{self.path}, line {number}") for number, line in numbered if line.strip()]

    @property
    def is_json(self) -> bool:
        return bool(JSON_START_PATTERN.match(self.head)) or self.path.suffix.lower() in (
            ".json",
            ".jsonl",
        )

    @cached_property
    def json_records(self) -> list[tuple[Any, str]]:
        """Each JSON or JSON Lines value, with its source location."""
        return list(iterate_json_records(self.text, self.path))

    @property
    def json_object(self) -> dict[str, Any]:
        """The first record, which must be an object."""
        value, source_location = self.json_records[0]
        return require_type(value, dict, source_location, "the content")

    def has_json_keys(self, *keys: str) -> bool:
        body = self.json_records[0][0] if self.is_json else None
        return isinstance(body, dict) and body.keys() >= set(keys)

    def convert_json[Schema](self, schema: type[Schema], format_name: str) -> Schema:
        try:
            return msgspec.convert(self.json_records[0][0], schema, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{self.path}: not valid as {format_name}: {error}") from None

    @cached_property
    def xml_root(self) -> ElementTree.Element | None:
        if not self.head.startswith(("<?xml", "<annotations", "<ANNOTATION", "<!")):
            return None
        if "<!DOCTYPE" in self.text:  # Only a DTD can define entities.
            raise InputError(f"{self.path}: XML with a DOCTYPE is not read; export it again")
        try:
            return ElementTree.fromstring(self.text.lstrip())
        except ElementTree.ParseError as error:
            raise InputError(f"{self.path}: not valid XML ({error})") from None

    @cached_property
    def head_rows(self) -> dict[str, list[TableRow]]:
        """The first rows, as each possible delimiter splits them."""
        return split_head(self.text, self.path)

    def find_header(self, *headings: str) -> tuple[str, int] | None:
        """Return the delimiter and index of the first row that has all `headings`, in any case."""
        for delimiter, rows in self.head_rows.items():
            for index, (_, cells) in enumerate(rows):
                if set(map(str.casefold, cells)).issuperset(headings):
                    return delimiter, index
        return None

    def read_records(
        self, *headings: str
    ) -> tuple[list[list[str]], list[tuple[dict[str, str], str]]]:
        """Return the rows above that header, and those below by case-folded heading."""
        header_position = self.find_header(*headings)
        assert header_position
        delimiter, index = header_position
        rows = split_rows(self.text, delimiter, self.path)
        header, records = [cell.casefold() for cell in rows[index][1]], []
        for line_number, cells in rows[index + 1 :]:
            location = f"{self.path}, line {line_number}"
            if any(cells[len(header) :]):
                raise InputError(f"{location}: {len(cells)} cells, but {len(header)} headings")
            if cells != rows[index][1]:
                records.append(
                    (dict(zip(header, cells + [""] * len(header), strict=False)), location)
                )
        return [cells for _, cells in rows[:index]], records

    def require_fps(self, format_name: str) -> PerVideoValue:
        if self.fps is None:
            raise InputError(
                f"{self.path}: {format_name} has frame numbers and no frame rate; pass a number or "
                "a file as ",
                Parameter("fps"),
            )
        return parse_per_video_value(self.fps, "fps")

    def select_field(self, format_name: str, choices: Collection[str], default: str | None) -> str:
        """Return the choice that `label_field` names, or else `default`, or the only choice."""
        if self.label_field is None and (default is not None or len(choices) == 1):
            return next(iter(choices)) if default is None else default
        for choice in choices:
            if self.label_field and get_label_key(choice) == get_label_key(self.label_field):
                return choice
        raise self.create_field_error(format_name, choices)

    def create_field_error(self, format_name: str, choices: Collection[str]) -> InputError:
        problem = f"no field {self.label_field!r}" if self.label_field else "several label fields"
        listing = ", ".join(repr(choice[:40]) for choice in list(choices)[:MAX_LISTED_CHOICES])
        return InputError(
            f"{self.path}: {format_name} has {problem}; pass ",
            Parameter("label_field"),
            f" as one of {listing}",
        )

    def collect_annotations(
        self,
        pairs: Iterable[tuple[str, Annotation]],
        listed_videos: Iterable[str] = (),
        annotation_type: AnnotationType = "segments",
    ) -> AnnotationSet:
        """Group annotations by video. One of `listed_videos` that has none has no action."""
        videos = {name: AnnotatedVideo(str(self.path)) for name in listed_videos}
        for name, annotation in pairs:
            video = videos.setdefault(name, AnnotatedVideo(annotation.source_location))
            video.annotations.append(annotation)
        return AnnotationSet(self.path, annotation_type, videos)


def parse_span(value: Any, source_location: str) -> tuple[float, float]:
    if not isinstance(value, list) or len(value) != 2:
        raise InputError(f"{source_location}: a span must be [start, end], not {repr(value)[:40]}")
    return parse_time(value[0], source_location), parse_time(value[1], source_location)


def parse_label(value: Any, source_location: str, field_name: str = "label") -> str:
    value = str(value) if type(value) is int else value
    text = normalize_text(require_type(value, str, source_location, field_name))
    if not text:
        raise InputError(f"{source_location}: the {field_name} is empty")
    return text.encode(errors="replace").decode()  # JSON can contain a lone surrogate.


def parse_video_name(value: Any, source_location: str) -> str:
    return normalize_video_name(parse_label(value, source_location, "video's name"))


def parse_annotation(start: Any, end: Any, label: Any, source_location: str) -> Annotation:
    span = parse_span([start, end], source_location)
    return Annotation(*span, parse_label(label, source_location), source_location)

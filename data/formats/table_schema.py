"""Detects a table's delimiter, header and column roles."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from tvdeploy.runtime.errors import InputError, Parameter

from ..annotations import AnnotationType, get_label_key
from ..times import is_time, normalize_digits, parse_time
from .delimited import TableRow, split_rows
from .label_file import LabelFile

# Each role's headings, without case, punctuation or unit, in order of precedence.
HEADINGS = {
    "video": (
        *("video", "videoid", "videoname", "filename", "file", "recording", "vid", "clip"),
        *("videopath", "videofile", "filepath", "path", "mediafile", "mediafilename"),
    ),
    "click": ("time", "click", "clicktime", "point", "timestamp", ""),
    "start": ("start", "starttime", "starttimestamp", "begin", "begintime", "onset"),
    "end": ("end", "endtime", "endtimestamp", "stop", "stoptime", "stoptimestamp", "offset"),
    "label": ("label", "class", "action", "activity", "behavior", "behaviour", "category"),
    "sentence": ("sentence", "query"),
    "duration": ("videoduration",),
    "subset": ("subset", "split"),
    "subject": ("subject",),
}
TIME_ROLES = ("click", "start", "end")
SENTENCE_HEADINGS = ("sentence", "query", "narration", "caption", "description")
UNIT_HEADINGS = {
    "s": ("s", "sec", "secs", "second", "seconds"),
    "ms": ("ms", "msec", "millisecond", "milliseconds"),
    "min": ("min", "mins", "minute", "minutes"),
    "h": ("h", "hr", "hrs", "hour", "hours"),
    "frame": ("frame", "frames"),
}
UNITS = {heading: unit for unit, headings in UNIT_HEADINGS.items() for heading in headings}
CLOCK_HEADING_PATTERN = re.compile(r"(?<![a-z])(h+:)?(m+|min)(:(s+|sec)([.,]\w+)?)?(?![a-z])")
HEADERLESS_ROLES = {3: ("video", "click", "label"), 4: ("video", "start", "end", "label")}


class Column(NamedTuple):
    position: int
    name: str | None  # The heading without its unit.
    unit: str | None  # A key of `UNIT_HEADINGS`, or a clock: `h:m`, `m:s` or `h:m:s`.


@dataclass(frozen=True)
class TableSchema:
    columns: dict[str, list[Column]]  # By role. A time can have a column per unit.
    column_count: int

    @property
    def text_role(self) -> str:
        return "label" if "label" in self.columns else "sentence"

    @property
    def annotation_type(self) -> AnnotationType:
        if self.text_role == "sentence":
            return "sentences"
        return "clicks" if "click" in self.columns else "segments"


def detect_schema(file: LabelFile) -> tuple[TableSchema, list[TableRow]]:
    """Try each delimiter on the first rows, and return the schema with the data rows."""
    path = file.path
    for delimiter, rows in file.head_rows.items():
        for header_index, (_, header) in enumerate(rows):
            schema = _parse_header(header, file)
            if schema is None:
                continue
            rows = split_rows(file.text, delimiter, path)
            for line_number, cells in rows[:header_index]:
                if _is_data_row(cells):
                    raise InputError(f"{path}, line {line_number}: a row is above the header")
            return schema, [row for row in rows[header_index + 1 :] if row[1] != header]
    for delimiter in "\t;|,":  # The comma is last, because it may be a decimal separator.
        all_cells = [cells for _, cells in file.head_rows[delimiter]]
        if any(map(_is_partial_header, all_cells)):
            break
        if first_row := next(filter(_is_data_row, all_cells), None):
            roles = HEADERLESS_ROLES[len(_strip_empty_cells(first_row))]
            rows = split_rows(file.text, delimiter, path)
            _check_headerless_rows(rows, len(roles), file)
            columns = {role: [Column(index, None, None)] for index, role in enumerate(roles)}
            return TableSchema(columns, len(roles)), rows
    raise InputError(
        f"{path}: not in a known format, and no complete header found; the columns must be named "
        "video, time and label (clicks), video, start, end and label (segments), or video, start, "
        "end and sentence"
    )


def _check_headerless_rows(rows: list[TableRow], column_count: int, file: LabelFile) -> None:
    """Reject rows whose first or last cells are as likely to be times as names."""
    data = [[*map(normalize_digits, cells)] for _, cells in rows if _is_data_row(cells)]
    data = [cells[:column_count] for cells in data if len(cells) >= column_count]

    def are_fractional_times(index: int) -> bool:
        cells = [row[index] for row in data]
        times = [*filter(is_time, cells)]
        return 2 * len(times) > len(cells) and not all(map(str.isdigit, times))

    are_ends = column_count == 3 and all(
        is_time(last) and parse_time(last, str(file.path)) > parse_time(time, str(file.path))
        for _, time, last in data
    )
    if are_ends or are_fractional_times(0) or are_fractional_times(-1):
        raise InputError(
            f"{file.path}: it has no header, and its first or last column looks like times, such "
            "as a start or an end; add a header with video, start, end and label, or video, time "
            "and label"
        )


def _parse_header(cells: list[str], file: LabelFile) -> TableSchema | None:
    headings = [Column(index, *_parse_heading(cell)) for index, cell in enumerate(cells)]
    columns = {
        role: selected
        for role, known_names in HEADINGS.items()
        if (selected := _select_columns(headings, known_names, role in TIME_ROLES))
    }
    has_span = {"start", "end"} <= columns.keys()
    if has_span and "click" in columns and columns["click"][0].name in ("", "timestamp"):
        del columns["click"]  # Beside a segment, it is a duration or a date.
    if not (has_span or "click" in columns) or not ("video" in columns or file.relative_stem):
        return None
    if file.label_field:
        column = headings[
            cells.index(file.select_field("this table", [*filter(None, cells)], None))
        ]
        role = "sentence" if get_label_key(cells[column.position]) in SENTENCE_HEADINGS else "label"
        columns = {key: columns[key] for key in columns.keys() - {"label", "sentence"}} | {
            role: [column]
        }
    elif has_span and {"label", "sentence"} <= columns.keys():
        (label,), (sentence,) = columns.pop("label"), columns["sentence"]
        if label.name != "category":
            raise InputError(
                f"{file.path}: {cells[label.position]!r} would train localization, and "
                f"{cells[sentence.position]!r} grounding; choose one with ",
                Parameter("label_field"),
            )
    elif not columns.keys() & {"label", "sentence"}:
        used = {column.position for selected in columns.values() for column in selected}
        if unused := [cell for index, cell in enumerate(cells) if cell and index not in used]:
            raise InputError(
                f"{file.path}: no column is named label or sentence; pass ",
                Parameter("label_field"),
                f" as one of {', '.join(repr(cell[:40]) for cell in unused[:20])}",
            )
        return None
    for index, *heading in (column for selected in columns.values() for column in selected):
        if sum([name, unit] == heading for _, name, unit in headings) > 1:
            raise InputError(f"{file.path}: two columns are named {cells[index]!r}; remove one")
    return TableSchema(columns, len(_strip_empty_cells(cells)))


def _select_columns(
    headings: list[Column], known_names: tuple[str, ...], is_time_role: bool
) -> list[Column]:
    """Return a role's best column, or all parts of a time that is split into h, min and s."""
    matches = [column for name in known_names for column in headings if column.name == name]
    if not (matches and is_time_role):
        return matches[:1]
    best = min(matches, key=lambda column: column.unit == "frame")  # Frames would need a rate.
    parts = [c for c in matches if c.name == best.name and c.unit in ("h", "min", "s", "ms", None)]
    if len(parts) > 1 and any(column.unit in ("h", "min") for column in parts):
        return [column._replace(unit=column.unit or "s") for column in parts]
    return [best]


def _parse_heading(cell: str) -> tuple[str | None, str | None]:
    """Return a heading's name and unit: `Start (frames)` gives `start` and `frame`."""
    text, unit = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).casefold(), None
    if (clock := CLOCK_HEADING_PATTERN.search(text)) and (clock[1] or clock[3]):
        text, unit = (
            text.replace(clock[0], " "),
            "h:" * bool(clock[1]) + "m" + ":s" * bool(clock[3]),
        )
    tokens = re.findall(r"[^\W_]+", text)
    if not tokens and not unit:
        return None, None
    if not unit and (unit := UNITS.get(tokens[-1])):
        tokens.pop()
    name = "".join(tokens[:-1] if unit and tokens[-1:] == ["in"] else tokens)
    return name, unit or ("frame" if name == "point" else None)


def _is_partial_header(cells: list[str]) -> bool:
    names = {_parse_heading(cell)[0] for cell in cells} - {""}
    role_count = sum(not names.isdisjoint(known_names) for known_names in HEADINGS.values())
    return role_count > 1 and not _is_data_row(cells)


def _strip_empty_cells(cells: list[str]) -> list[str]:
    return cells[: max(index for index, cell in enumerate(cells) if cell) + 1]


def _is_data_row(cells: list[str]) -> bool:
    cells = _strip_empty_cells(cells)
    return len(cells) in HEADERLESS_ROLES and all(
        is_time(normalize_digits(cell)) for cell in cells[1:-1]
    )

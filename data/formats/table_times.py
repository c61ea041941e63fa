"""Converts a table's time cells to seconds, and rejects those whose unit is in doubt."""

import logging
import math
import re
from itertools import pairwise

from tvdeploy.runtime.errors import InputError

from ..per_video import PerVideoValue
from ..times import check_decimal_separators, normalize_digits, parse_time
from .label_file import LabelFile
from .table_schema import TIME_ROLES, Column, TableSchema

SECONDS_PER_UNIT = {"h": 3600.0, "min": 60.0, "ms": 1e-3}
FRACTION_PATTERN = re.compile(r"0?[.,]\d{5,}|\d[.,]?\d*e-\d+", re.IGNORECASE)
DECIMAL_PATTERN = re.compile(r"\d*[.,](?!\d{3}$)\d*[1-9]\d*")
MAX_OUTSIDE_FRACTION = 0.2  # Of clicks, beside the true segments in the same rows.
type LocatedRow = tuple[list[str], str]  # The cells and the source location.
logger = logging.getLogger(__name__)


class TimeParser:
    def __init__(self, file: LabelFile, schema: TableSchema, rows: list[LocatedRow]) -> None:
        self._file, self._schema = file, schema
        self._get_fps: PerVideoValue | None = None
        self._checked_roles: dict[str, bool] = {}  # Whether numbers without a unit are frames.
        self._rows = rows

    def has_time(self, row: list[str], role: str) -> bool:
        return any(row[column.position] for column in self._schema.columns.get(role, ()))

    def parse_seconds(self, row: list[str], role: str, video_name: str, location: str) -> float:
        columns = self._schema.columns[role]
        if role not in self._checked_roles:
            self._check_columns(("click",) if role == "click" else TIME_ROLES[1:])
        cells = [normalize_digits(row[column.position]) for column in columns]
        if len(columns) > 1:
            return _add_parts(cells, columns, location)
        (cell,), unit = cells, columns[0].unit
        value, colon_count = parse_time(cell, location), cell.count(":")
        if (
            unit
            and ":" in unit
            and colon_count != unit.count(":")
            and (unit != "h:m:s" or not colon_count)
            and value
        ):
            raise InputError(f"{location}: {cell[:40]!r} is not in its heading's form, {unit}")
        if colon_count:
            return 60 * value if unit == "h:m" else value
        if unit == "frame" or (unit is None and self._checked_roles[role]):
            self._get_fps = self._get_fps or self._file.require_fps("this table")
            return value / self._get_fps(video_name)
        return value * SECONDS_PER_UNIT.get(unit or "s", 1)

    def _check_columns(self, roles: tuple[str, ...]) -> None:
        columns = [column for role in roles for column in self._schema.columns.get(role, ())]
        cells = [
            (normalize_digits(row[column.position]), location)
            for row, location in self._rows
            for column in columns
            if row[column.position]
        ]
        units, texts = {column.unit for column in columns}, [text for text, _ in cells]
        has_decimals = any(map(DECIMAL_PATTERN.fullmatch, texts))
        are_frames = self._file.fps is not None and not has_decimals
        if self._file.fps is not None and None in units and has_decimals:
            logger.info(
                "%s: read as seconds, because frame numbers have no decimals", self._file.path
            )
        check_decimal_separators(
            cells, bool(units & {"frame", "ms"}) or (are_frames and None in units)
        )
        self._checked_roles |= dict.fromkeys(roles, are_frames)
        if (
            any(map(FRACTION_PATTERN.fullmatch, texts))
            and all(parse_time(*cell) < 1 for cell in cells)
            and not units & {"min", "h"}
        ):
            raise InputError(
                f"{cells[0][1]}: every time is below 1, like a spreadsheet's fractions of a day; "
                "format the cells as [mm]:ss.000 before saving, or write seconds"
            )


def is_duration_column(triples: list[tuple[float, float, float]], file: LabelFile) -> bool:
    """Return whether `time` in rows of (time, start, end) is a duration, and not a click."""
    if all(math.isclose(time, end - start, abs_tol=0.051) for time, start, end in triples):
        return True
    if sum(not start <= time <= end for time, start, end in triples) > MAX_OUTSIDE_FRACTION * len(
        triples
    ):
        raise InputError(
            f"{file.path}: its `time` is neither a click between start and end, nor their "
            "difference; remove that column, or start and end"
        )
    return False


def _add_parts(cells: list[str], columns: list[Column], location: str) -> float:
    parts = sorted(
        (SECONDS_PER_UNIT.get(column.unit or "s", 1), parse_time(cell or 0, location))
        for cell, column in zip(cells, columns, strict=True)
    )
    for (scale, value), (larger_scale, larger_value) in pairwise(parts):
        if scale * value >= larger_scale or larger_value % 1:
            raise InputError(
                f"{location}: {' and '.join(cells)[:60]} are not parts of one time, such as "
                "minutes "
                "and seconds; keep one time column"
            )
    return sum(scale * value for scale, value in parts)

"""Splits delimited text into rows of cells."""

import csv
import io
from pathlib import Path

from tvdeploy.runtime.errors import InputError

from ..annotations import normalize_text

MAX_HEADER_ROW = 100  # BORIS's preamble has a row per independent variable.
TableRow = tuple[int, list[str]]  # The line number and the cells.


def split_head(text: str, path: Path) -> dict[str, list[TableRow]]:
    """Return the first non-blank rows under each possible delimiter."""
    head = "\n".join([line for line in text[:200_000].split("\n") if line.strip()][:MAX_HEADER_ROW])
    return {delimiter: split_rows(head, delimiter, path, strict=False) for delimiter in ",;\t|"}


def split_rows(text: str, delimiter: str, path: Path, strict: bool = True) -> list[TableRow]:
    """Return the non-blank rows, with normalized cells. Unless `strict`, stop at an error."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows, line_number = [], 1
    try:
        for row in reader:
            if strict and any(_has_unterminated_quote(cell, delimiter, len(row)) for cell in row):
                raise csv.Error("a quoted cell continues into the next rows; close its quote")
            if any(cells := [normalize_text(cell) for cell in row]):
                rows.append((line_number, cells))
            line_number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}, line {line_number}: {error}") from None
    return rows


def _has_unterminated_quote(cell: str, delimiter: str, column_count: int) -> bool:
    """A cell may span lines, but not lines that have as many delimiters as a row."""
    min_delimiter_count = max(column_count - 1, 2)
    return any(line.count(delimiter) >= min_delimiter_count for line in cell.split("\n")[1:])

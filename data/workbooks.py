"""Converts the sheets of an .xlsx workbook to CSV text."""

import csv
import datetime
import io
import warnings
import zipfile
from pathlib import Path
from typing import Any

from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.limits import MAX_LABEL_FILE_BYTES

MAX_CELL_COUNT = 20_000_000


def read_sheets(path: Path) -> dict[str, str]:
    """Return each visible sheet that is not empty, by title. Line numbers are row numbers."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_LABEL_FILE_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_LABEL_FILE_BYTES >> 20} MB")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
            texts = {sheet.title: _convert_sheet(sheet, path) for sheet in sheets}
    except InputError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl have no common class.
        raise InputError(f"{path}: not a valid .xlsx workbook ({str(error)[:200]})") from None
    return {title: text for title, text in texts.items() if text.strip(',"\n')}


def _convert_sheet(sheet: Any, path: Path) -> str:
    sheet.reset_dimensions()  # Some writers record wrong ones.
    buffer, cell_count = io.StringIO(), 0
    writer = csv.writer(buffer, lineterminator="\n")
    for row in sheet.iter_rows():
        if (cell_count := cell_count + len(row) + 1) > MAX_CELL_COUNT:
            raise InputError(f"{path} exceeds the limit of {MAX_CELL_COUNT:,} cells")
        writer.writerow(map(_format_cell, row))
    return buffer.getvalue()


def _format_cell(cell: Any) -> str:
    match cell.value:
        case None:
            return ""
        case datetime.time() | datetime.timedelta() if "s" not in cell.number_format.lower():
            # A typed 1:23 is stored as hours and minutes. This text is no time, so it is rejected.
            return f"{cell.value} (formatted as hours:minutes)"
        case datetime.timedelta() as duration:
            minutes, seconds = divmod(duration.total_seconds(), 60)
            return f"{minutes:.0f}:{seconds:09.6f}"
        case float() as number:  # With one more digit, the point cannot mark thousands.
            text = f"{number:.12g}"
            return f"{text}0" if text[-4:-3] == "." else text
    return str(cell.value)

"""Terminal output: aligned tables, and escaping of untrusted text."""

import re
import unicodedata
from collections.abc import Collection, Sequence

# Control characters, line separators, bidirectional overrides and lone surrogates.
UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    return UNSAFE_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _get_display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide_count = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    combining_count = sum(bool(unicodedata.combining(character)) for character in text)
    return len(text) + wide_count - combining_count


def format_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], right_aligned: Collection[int] = ()
) -> str:
    """Format escaped cells as aligned columns. `right_aligned` contains column indices."""
    cells = [[escape_control_characters(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(_get_display_width, column)) for column in zip(*cells, strict=True)]

    def pad_cell(column_index: int, cell: str) -> str:
        padding = " " * (widths[column_index] - _get_display_width(cell))
        return padding + cell if column_index in right_aligned else cell + padding

    lines = ("  ".join(pad_cell(index, cell) for index, cell in enumerate(row)) for row in cells)
    return "".join(f"{line.rstrip()}\n" for line in lines)

"""Keeps a CSV cell from being evaluated as a formula by a spreadsheet."""

import re

from tvdeploy.runtime.terminal import escape_control_characters

FORMULA_PATTERN = re.compile(r"'*\s*[=+\-@]")


def escape_spreadsheet_cell(text: str) -> str:
    """Prefix text that a spreadsheet would evaluate, or that looks escaped, with an apostrophe."""
    text = escape_control_characters(text)
    return f"'{text}" if FORMULA_PATTERN.match(text) else text


def unescape_spreadsheet_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA_PATTERN.match(text) else text

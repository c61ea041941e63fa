"""Parses times in the notations that label files use."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from tvdeploy.runtime.errors import InputError

MAX_SECONDS = 1e10
TIME_DECIMALS = 6  # Rounding makes every notation of one time equal.
NUMBER_PATTERN = re.compile(r"\+?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?(?: ?(?:s|sec))?", re.IGNORECASE)
CLOCK_PATTERN = re.compile(r"(?:(\d{1,6}):(?=[0-5]?\d:))?(\d{1,6}):([0-5]?\d(?:[.,]\d+)?)")
# In 1,234 and 1.234 the separator can mark decimals or thousands.
AMBIGUOUS_PATTERN = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
THOUSANDS_PATTERN = re.compile(r"[1-9]\d{0,2}([ .,'])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


def normalize_digits(text: str) -> str:
    """Convert full-width characters, and remove unambiguous thousands separators."""
    text = text if text.isascii() else unicodedata.normalize("NFKC", text)
    match = THOUSANDS_PATTERN.fullmatch(text)
    return text.replace(match[1], "") if match and not AMBIGUOUS_PATTERN.fullmatch(text) else text


def is_time(text: str) -> bool:
    return bool(NUMBER_PATTERN.fullmatch(text) or CLOCK_PATTERN.fullmatch(text))


def parse_time(value: Any, source_location: str) -> float:
    """Return the seconds in a number, or in text such as `83,5`, `1:23.5` or `00:01:23`."""
    seconds = math.nan
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = float(value) if abs(value) <= MAX_SECONDS else math.nan
    elif isinstance(value, str):
        if match := NUMBER_PATTERN.fullmatch(value.strip()):
            seconds = float(match[1].replace(",", ".") + (match[2] or ""))
        elif match := CLOCK_PATTERN.fullmatch(value.strip()):
            hours, minutes, remainder = match.groups("0")
            seconds = 3600 * int(hours) + 60 * int(minutes) + float(remainder.replace(",", "."))
    if not 0 <= seconds <= MAX_SECONDS:
        raise InputError(
            f"{source_location}: {str(value)[:40]!r} is not a time; write seconds from the start "
            "of the video, such as 83.5 or 1:23.5"
        )
    return seconds


def parse_signed_time(value: Any, source_location: str) -> float:
    """Like `parse_time`, for an offset, or for a time that includes one."""
    is_negative = str(value).startswith("-")
    return (
        -parse_time(str(value)[1:], source_location)
        if is_negative
        else parse_time(value, source_location)
    )


def check_decimal_separators(cells: Iterable[tuple[str, str]], are_whole: bool) -> None:
    """Reject a number whose separator the other cells do not show to be a decimal one.

    Args:
        cells: The text and the source location of each time.
        are_whole: Whether the times are frames or milliseconds, which seldom have decimals.
    """
    numbers = [(text, location) for text, location in cells if ":" not in text]
    unambiguous = [text for text, _ in numbers if not AMBIGUOUS_PATTERN.fullmatch(text)]
    decimal_separators = {sign for sign in ".," if any(sign in text for text in unambiguous)}
    has_only_short_numbers = bool(unambiguous) and all(len(text) <= 3 for text in unambiguous)
    for text, location in numbers:
        if not AMBIGUOUS_PATTERN.fullmatch(text) or text[-4] in decimal_separators:
            continue
        if are_whole or decimal_separators or ("," in text and has_only_short_numbers):
            raise InputError(
                f"{location}: in {text!r} the separator could mark thousands or decimals; save the "
                "times without thousands separators, and with one decimal separator"
            )

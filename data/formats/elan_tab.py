"""ELAN's tab-delimited export: a tier, a participant, times in one or more notations, a value."""

import math
import re

from tvdeploy.runtime.errors import InputError

from ..annotations import Annotation, AnnotationSet, normalize_text
from ..times import is_time, normalize_digits, parse_time
from .elan_tiers import select_tiers
from .label_file import LabelFile

LINE_PATTERN = re.compile(
    r"[^\t\n]+\t([^\t\n]*\t)?\d+:\d\d:\d\d\.\d{3}\t[^\n]*\d:\d\d:\d\d\.\d{3}\t|[^\t\n]+\t\t(\d+\.\d+\t){2}"
)
CLOCK_PATTERN = re.compile(r"\d+:\d\d:\d\d\.\d+")


def matches_file(file: LabelFile) -> bool:
    # With four cells, it is a table of video, start, end and label.
    return bool(LINE_PATTERN.match(file.head)) and file.head.split("\n")[0].count("\t") > 3


def read_file(file: LabelFile) -> AnnotationSet:
    by_tier: dict[str, list[Annotation]] = {}
    for line, location in file.lines:
        tier, *cells = map(normalize_text, line.split("\t"))
        span, value = _parse_times(cells[:-1], location), cells[-1] if cells else ""
        by_tier.setdefault(tier, []).append(Annotation(*span, value or tier, location))
    tiers = select_tiers(file, {name: [a.label for a in spans] for name, spans in by_tier.items()})
    return file.collect_annotations((file.stem, span) for tier in tiers for span in by_tier[tier])


def _parse_times(cells: list[str], location: str) -> tuple[float, float]:
    """Return the begin and end. They precede any duration, and each has the same notations."""
    cells = cells if cells and is_time(normalize_digits(cells[0])) else cells[1:]
    clocks = [cell for cell in cells if CLOCK_PATTERN.fullmatch(cell)]
    times = [
        parse_time(cell, location) for cell in clocks or [cell for cell in cells if "." in cell]
    ]
    is_consistent = len(times) == 2 or (
        len(times) == 3 and math.isclose(times[1] - times[0], times[2], abs_tol=2e-3)
    )
    if not is_consistent or not all(map(is_time, cells)):
        raise InputError(
            f"{location}: these columns of ELAN's tab export are not read; pass the .eaf file, or "
            "export the begin and end time with no further columns"
        )
    return times[0], times[1]

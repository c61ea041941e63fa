"""Audacity's label track: a start, an end and a label, split by tabs, in a file per video."""

import re

from tvdeploy.runtime.errors import InputError

from ..annotations import AnnotationSet
from .label_file import LabelFile, parse_annotation

LINE_PATTERN = re.compile(r"\d+[.,]\d+ *\t *\d+[.,]\d+ *\t[^\t\n]*(\n|$)")


def matches_file(file: LabelFile) -> bool:
    return bool(LINE_PATTERN.match(file.head))


def read_file(file: LabelFile) -> AnnotationSet:
    pairs = []
    for line, location in file.lines:
        if line.lstrip().startswith("\\"):  # The frequency range of the label above.
            continue
        if len(cells := line.split("\t")) != 3:
            raise InputError(f"{location}: an Audacity label needs a start, an end and a text")
        pairs.append((file.stem, parse_annotation(cells[0], cells[1], cells[2], location)))
    return file.collect_annotations(pairs)

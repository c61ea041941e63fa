"""A label per line for each frame, in a file per video, as in Breakfast, GTEA and 50 Salads."""

import re
from itertools import groupby, pairwise

from tvdeploy.runtime.errors import InputError

from ..annotations import AnnotationSet, normalize_text
from .label_file import LabelFile, parse_annotation

BACKGROUND_LABELS = ("background", "sil")
DELIMITER_PATTERN = re.compile(r"[,;\t|]")


def matches_file(file: LabelFile) -> bool:
    lines = [line.strip() for line in file.head.split("\n")]
    has_repeat = any(first and first == second for first, second in pairwise(lines))
    return has_repeat and not any(map(DELIMITER_PATTERN.search, lines))


def read_file(file: LabelFile) -> AnnotationSet:
    fps, frame, pairs = file.require_fps("a file with a label per frame")(file.stem), 0, []
    for label, lines in groupby(file.text.rstrip().split("\n"), normalize_text):
        start, frame = frame, frame + sum(1 for _ in lines)
        location = f"{file.path}, line {start + 1}"
        if not label:
            raise InputError(
                f"{location}: a blank line would shift each later frame's label; remove it, "
                "or write `background`"
            )
        if label.casefold() not in BACKGROUND_LABELS:
            pairs.append((file.stem, parse_annotation(start / fps, frame / fps, label, location)))
    labels = file.collect_annotations(pairs, [file.stem])
    labels.videos[file.stem].duration = frame / fps
    return labels

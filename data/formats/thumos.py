"""THUMOS14: a file per class and subset, such as Diving_val.txt, of `video start end` lines."""

import re

from tvdeploy.runtime.errors import InputError

from ..annotations import AnnotationSet
from .label_file import LabelFile, parse_annotation, parse_video_name

FILE_NAME_PATTERN = re.compile(r"(.+)_(val|test)\.txt", re.IGNORECASE)
LINE_PATTERN = re.compile(r"[^\s,;]+[^\S\n]+\d+[.,]?\d*[^\S\n]+\d+[.,]\d+[^\S\n]*(\n|$)")


def matches_file(file: LabelFile) -> bool:
    return bool(FILE_NAME_PATTERN.fullmatch(file.path.name) and LINE_PATTERN.match(file.head))


def read_file(file: LabelFile) -> AnnotationSet:
    label, _, subset = file.path.stem.rpartition("_")
    pairs = []
    for line, location in file.lines if label != "Ambiguous" else ():
        if len(cells := line.split()) != 3:
            raise InputError(f"{location}: a THUMOS14 line is `video start end`")
        pairs.append(
            (
                parse_video_name(cells[0], location),
                parse_annotation(cells[1], cells[2], label, location),
            )
        )
    labels = file.collect_annotations(pairs)
    for video in labels.videos.values():
        video.subset = subset
    return labels

"""Charades-STA text: `video start end##sentence` on each line."""

import re

from tvdeploy.runtime.errors import InputError

from ..annotations import AnnotatedVideo, Annotation, AnnotationSet
from .label_file import LabelFile, parse_label, parse_span, parse_video_name

LINE_PATTERN = re.compile(r"[^\n,;]+[^\S\n\t][\d.,]+\s+[\d.,]+\s*##")


def matches_file(file: LabelFile) -> bool:
    return bool(LINE_PATTERN.match(file.head))


def read_file(file: LabelFile) -> AnnotationSet:
    videos: dict[str, AnnotatedVideo] = {}
    for line_number, line in enumerate(file.text.split("\n"), 1):
        if not line.strip():
            continue
        location = f"{file.path}, line {line_number}"
        prefix, delimiter, sentence = line.partition("##")
        fields = prefix.rsplit(maxsplit=2)
        if not delimiter or len(fields) != 3:
            raise InputError(f"{location}: expected `video start end##sentence`")
        span, label = parse_span(fields[1:], location), parse_label(sentence, location, "sentence")
        name = parse_video_name(fields[0], location)
        video = videos.setdefault(name, AnnotatedVideo(location))
        video.annotations.append(Annotation(*span, label, location))
    return AnnotationSet(file.path, "sentences", videos)

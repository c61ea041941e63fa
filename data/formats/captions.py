"""SRT and WebVTT: each cue is a sentence, in a file per video."""

import html
import re

from tvdeploy.runtime.errors import InputError

from ..annotations import AnnotationSet, normalize_text
from .label_file import LabelFile, parse_annotation

START_PATTERN = re.compile(r"WEBVTT|(\d+\s+)?[\d:.,]+\s*-->")
TIMING_PATTERN = re.compile(r"\s*([\d:.,]+)\s*-->\s*([\d:.,]+)(\s.*)?")
TAG_PATTERN = re.compile(r"</?[A-Za-z\d][^<>]*>|\{\\[^{}]*\}")


def matches_file(file: LabelFile) -> bool:
    return bool(START_PATTERN.match(file.head)) or file.path.suffix.lower() in (".srt", ".vtt")


def read_file(file: LabelFile) -> AnnotationSet:
    lines, pairs = [*file.text.split("\n"), ""], []
    for index, line in enumerate(lines):
        if "-->" not in line:
            continue
        location = f"{file.path}, line {index + 1}"
        if not (timing := TIMING_PATTERN.fullmatch(line)):
            raise InputError(f"{location}: a cue's timing must be `start --> end`")
        stop = index + 1
        while lines[stop].strip() and "-->" not in lines[stop]:
            stop += 1
        if "-->" in lines[stop]:
            raise InputError(f"{file.path}, line {stop + 1}: a blank line must precede each cue")
        if text := normalize_text(
            html.unescape(TAG_PATTERN.sub("", " ".join(lines[index + 1 : stop])))
        ):
            pairs.append((file.stem, parse_annotation(timing[1], timing[2], text, location)))
    return file.collect_annotations(pairs, (), "sentences")

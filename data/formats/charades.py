"""Charades: a row per video, whose `actions` are `class start end`, split by semicolons."""

import logging
from dataclasses import replace

from tvdeploy.runtime.errors import InputError

from ..annotations import AnnotatedVideo, AnnotationSet
from ..times import parse_time
from .label_file import LabelFile, parse_annotation, parse_video_name

HEADINGS = ("id", "actions", "length")
logger = logging.getLogger(__name__)


def matches_file(file: LabelFile) -> bool:
    return bool(file.find_header(*HEADINGS))


def read_file(file: LabelFile) -> AnnotationSet:
    videos: dict[str, AnnotatedVideo] = {}
    skipped_count = 0
    for cells, location in file.read_records(*HEADINGS)[1]:
        duration = parse_time(cells["length"], location)
        video = videos.setdefault(
            parse_video_name(cells["id"], location), AnnotatedVideo(location, duration=duration)
        )
        for action in filter(str.strip, cells["actions"].split(";")):
            if len(fields := action.split()) != 3:
                raise InputError(
                    f"{location}: a Charades action is `class start end`, not {action[:40]!r}"
                )
            annotation = parse_annotation(fields[1], fields[2], fields[0], location)
            if annotation.start < (end := min(annotation.end, duration)):
                video.annotations.append(replace(annotation, end=end))
            else:
                skipped_count += 1
    if skipped_count:
        logger.warning(
            "%s: skipped %d actions that are reversed or after their video's end",
            file.path,
            skipped_count,
        )
    return AnnotationSet(file.path, "segments", videos)

"""Label Studio's JSON export of video timelines. Frames count from 1, and include the end."""

import logging
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from tvdeploy.runtime.errors import InputError

from ..annotations import Annotation, AnnotationSet
from ..per_video import PerVideoValue
from ..times import parse_time
from .label_file import LabelFile, parse_annotation, parse_video_name

NAME = "a Label Studio export"
UPLOAD_PREFIX_PATTERN = re.compile(r".*upload/\d+/[0-9a-f]{8}-")
logger = logging.getLogger(__name__)


class _Range(Struct):
    start: Any
    end: Any


class _Value(Struct):
    ranges: list[_Range] = []
    timelinelabels: list[str] = []
    labels: list[str] = []  # With `start` and `end` in seconds, from a timeline on the audio.
    start: Any = None
    end: Any = None


class _Result(Struct):
    type: str
    from_name: str = ""
    value: _Value | None = None


class _Submission(Struct):
    result: list[_Result]
    id: int = 0
    was_cancelled: bool = False
    ground_truth: bool = False


class _Task(Struct):
    data: dict[str, Any]
    annotations: list[_Submission]
    id: int = 0


def matches_file(file: LabelFile) -> bool:
    return file.is_json and isinstance(file.json_records[0][0], list)


def read_file(file: LabelFile) -> AnnotationSet:
    results_by_video: dict[str, tuple[list[_Result], str]] = {}
    for task in file.convert_json(list[_Task], f"{NAME} in its JSON format"):
        location = f"{file.path}, task {task.id}"
        # A cancelled annotation is a skipped task, and says nothing about its video.
        if not (submissions := [entry for entry in task.annotations if not entry.was_cancelled]):
            continue
        submission = max(submissions, key=lambda entry: (entry.ground_truth, entry.id))
        if len(submissions) > 1 and not submission.ground_truth:
            logger.warning("%s: read the newest of %d annotations", location, len(submissions))
        if (name := _get_video_name(task, location)) in results_by_video:
            raise InputError(f"{location}: another Label Studio task has video {name!r} too")
        results_by_video[name] = (
            [r for r in submission.result if r.type in ("timelinelabels", "labels")],
            location,
        )
    fields = dict.fromkeys(r.from_name for results, _ in results_by_video.values() for r in results)
    if not fields:
        raise InputError(
            f"{file.path}: {NAME} needs TimelineLabels or Labels results, and has none"
        )
    field = file.select_field(NAME, fields, None)
    selected = [
        (name, result, location)
        for name, (results, location) in results_by_video.items()
        for result in results
        if result.from_name == field
    ]
    has_frames = any(result.type == "timelinelabels" for _, result, _ in selected)
    get_fps = (
        file.require_fps(f"{NAME}, at its labeling configuration's frameRate (24 by default),")
        if has_frames
        else lambda name: 1.0
    )
    pairs = (pair for arguments in selected for pair in _iterate_annotations(*arguments, get_fps))
    return file.collect_annotations(pairs, results_by_video)


def _get_video_name(task: _Task, location: str) -> str:
    candidates = [task.data[key] for key in ("video", "video_url") if key in task.data]
    if len(candidates := candidates or list(task.data.values())) > 1 and "video" not in task.data:
        raise InputError(f"{location}: Label Studio's `data` has no `video`")
    url = str(candidates[0]) if candidates else ""
    path = unquote(url.partition("?d=")[2] or url.partition("?")[0])
    return parse_video_name(UPLOAD_PREFIX_PATTERN.sub("", path, count=1), location)


def _iterate_annotations(
    name: str, result: _Result, location: str, get_fps: PerVideoValue
) -> Iterator[tuple[str, Annotation]]:
    value = result.value or _Value()
    if result.type == "labels":
        yield from (
            (name, parse_annotation(value.start, value.end, label, location))
            for label in value.labels
        )
    elif not (value.ranges and value.timelinelabels):
        logger.warning("%s: skipped a result that lacks its range or label", location)
    for frames in value.ranges:
        start, end = (
            max(parse_time(frames.start, location) - 1, 0),
            parse_time(frames.end, location),
        )
        for label in value.timelinelabels:
            yield (
                name,
                parse_annotation(start / get_fps(name), end / get_fps(name), label, location),
            )

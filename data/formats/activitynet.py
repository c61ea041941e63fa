"""ActivityNet JSON: `{"database": {video: {"annotations": [{"segment": ..., "label": ...}]}}}`."""

from collections.abc import Callable
from typing import Any

from tvdeploy.runtime.errors import InputError, Parameter

from ..annotations import AnnotatedVideo, Annotation, AnnotationSet, normalize_text
from ..text_files import require_type
from ..times import parse_time
from ..video_names import normalize_video_name
from .label_file import LabelFile, parse_label, parse_span


def matches_file(file: LabelFile) -> bool:
    return file.is_json


def read_file(file: LabelFile) -> AnnotationSet:
    return AnnotationSet(file.path, "segments", read_database(file, _parse_entry))


def get_database(file: LabelFile) -> dict[str, Any]:
    """Return the entries by video name. The `database` wrapper is optional."""
    body = file.json_object
    if "results" in body and "database" not in body:
        raise InputError(
            f"{file.path} contains predictions, not labels; pass it as ", Parameter("predictions")
        )
    return require_type(body.get("database", body), dict, str(file.path), "database")


def read_database(
    file: LabelFile, parse_entry: Callable[[dict[str, Any], str], AnnotatedVideo]
) -> dict[str, AnnotatedVideo]:
    """Parse each entry with `parse_entry`, and add its `subset` and `duration`."""
    videos: dict[str, AnnotatedVideo] = {}
    for key, entry in get_database(file).items():
        name, location = (
            normalize_video_name(key),
            f"{file.path}, video {key[:80]!r}",
        )
        if name in videos:
            raise InputError(f"{location}: video {name!r} is listed twice; merge the two")
        video = videos[name] = parse_entry(
            require_type(entry, dict, location, "its entry"), location
        )
        if entry.get("subset") is not None:
            video.subset = normalize_text(require_type(entry["subset"], str, location, "subset"))
        if (duration := entry.get("duration", entry.get("duration_second"))) is not None:
            video.duration = parse_time(duration, location)
    return videos


def _parse_entry(entry: dict[str, Any], source_location: str) -> AnnotatedVideo:
    video = AnnotatedVideo(source_location)
    annotations = require_type(entry.get("annotations"), list, source_location, "annotations")
    for annotation_number, annotation in enumerate(annotations, 1):
        location = f"{source_location}, annotation {annotation_number}"
        require_type(annotation, dict, location, "it")
        start, end = parse_span(annotation.get("segment"), location)
        label = parse_label(annotation.get("label"), location)
        video.annotations.append(Annotation(start, end, label, location))
    return video

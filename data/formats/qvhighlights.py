"""QVHighlights JSON Lines: a query per line, with one or more `relevant_windows`."""

from tvdeploy.runtime.errors import InputError

from ..annotations import AnnotatedVideo, Annotation, AnnotationSet
from ..text_files import require_type
from ..times import parse_time
from ..video_names import normalize_video_name
from .label_file import LabelFile, parse_label, parse_span


def matches_file(file: LabelFile) -> bool:
    return file.is_json and ("relevant_windows" in file.json_object or len(file.json_records) > 1)


def read_file(file: LabelFile) -> AnnotationSet:
    videos: dict[str, AnnotatedVideo] = {}
    for record, location in file.json_records:
        require_type(record, dict, location, "a line")
        windows = require_type(record.get("relevant_windows"), list, location, "relevant_windows")
        if not windows:
            raise InputError(f"{location}: relevant_windows is empty")
        span, *alternative_spans = (parse_span(window, location) for window in windows)
        name = normalize_video_name(parse_label(record.get("vid"), location, "vid"))
        video = videos.setdefault(name, AnnotatedVideo(location))
        query = parse_label(record.get("query"), location, "query")
        video.annotations.append(Annotation(*span, query, location, tuple(alternative_spans)))
        if record.get("duration") is not None:
            video.duration = parse_time(record["duration"], location)
    return AnnotationSet(file.path, "sentences", videos)

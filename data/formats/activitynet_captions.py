"""ActivityNet Captions JSON, and TACoS, whose entries have an `fps` and times in frames."""

from typing import Any

from tvdeploy.runtime.errors import InputError

from ..annotations import AnnotatedVideo, Annotation, AnnotationSet
from ..per_video import parse_positive_number
from ..text_files import require_type
from ..times import parse_time
from .activitynet import get_database, read_database
from .label_file import LabelFile, parse_label, parse_span


def matches_file(file: LabelFile) -> bool:
    entries = get_database(file).values() if file.is_json else ()
    return any(isinstance(entry, dict) and "sentences" in entry for entry in entries)


def read_file(file: LabelFile) -> AnnotationSet:
    return AnnotationSet(file.path, "sentences", read_database(file, _parse_entry))


def _parse_entry(entry: dict[str, Any], source_location: str) -> AnnotatedVideo:
    spans = require_type(entry.get("timestamps"), list, source_location, "timestamps")
    sentences = require_type(entry.get("sentences"), list, source_location, "sentences")
    if len(spans) != len(sentences):
        raise InputError(
            f"{source_location}: {len(spans)} timestamps for {len(sentences)} sentences"
        )
    video, units_per_second = AnnotatedVideo(source_location), 1.0
    if "fps" in entry and "duration" not in entry:
        units_per_second = parse_positive_number(entry["fps"], f"{source_location}: fps")
        if "num_frames" in entry:
            video.duration = parse_time(entry["num_frames"], source_location) / units_per_second
    for sentence_number, (span, sentence) in enumerate(zip(spans, sentences, strict=True), 1):
        location = f"{source_location}, sentence {sentence_number}"
        start, end = (time / units_per_second for time in parse_span(span, location))
        label = parse_label(sentence, location, "sentence")
        video.annotations.append(Annotation(start, end, label, location))
    return video

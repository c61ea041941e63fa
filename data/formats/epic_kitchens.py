"""EPIC-KITCHENS: a table whose label is a choice. Its frame columns have another rate."""

from ..annotations import AnnotationSet
from .label_file import LabelFile, parse_annotation, parse_video_name

HEADINGS = ("video_id", "start_timestamp", "stop_timestamp", "narration", "verb", "noun")
FIELDS = ("verb", "noun", "verb_class", "noun_class", "narration")


def matches_file(file: LabelFile) -> bool:
    return bool(file.find_header(*HEADINGS))


def read_file(file: LabelFile) -> AnnotationSet:
    field = file.select_field("EPIC-KITCHENS", FIELDS, None)
    pairs = (
        (
            parse_video_name(cells["video_id"], location),
            parse_annotation(
                cells["start_timestamp"], cells["stop_timestamp"], cells.get(field), location
            ),
        )
        for cells, location in file.read_records(*HEADINGS)[1]
    )
    return file.collect_annotations(pairs, (), "sentences" if field == "narration" else "segments")

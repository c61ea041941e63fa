"""Ego4D's natural language queries, in the times of each clip."""

from typing import Any

from msgspec import Struct

from ..annotations import AnnotationSet
from .label_file import LabelFile, parse_annotation, parse_video_name


class _Query(Struct):
    clip_start_sec: Any = None
    clip_end_sec: Any = None
    query: str | None = None


class _Submission(Struct):
    language_queries: list[_Query | None]


class _Clip(Struct):
    clip_uid: str
    annotations: list[_Submission]


class _Video(Struct):
    clips: list[_Clip]


class _Document(Struct):
    videos: list[_Video]


def matches_file(file: LabelFile) -> bool:
    return file.has_json_keys("videos") and isinstance(file.json_object["videos"], list)


def read_file(file: LabelFile) -> AnnotationSet:
    pairs = []
    for video in file.convert_json(_Document, "Ego4D NLQ").videos:
        for clip in video.clips:
            location = f"{file.path}, clip {clip.clip_uid[:40]!r}"
            name = parse_video_name(clip.clip_uid, location)
            pairs += [
                (
                    name,
                    parse_annotation(
                        entry.clip_start_sec, entry.clip_end_sec, entry.query, location
                    ),
                )
                for submission in clip.annotations
                for entry in submission.language_queries
                if entry and entry.query and entry.query.strip()
            ]
    return file.collect_annotations(pairs, (), "sentences")

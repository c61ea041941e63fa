"""SoccerNet's action spotting labels: points, in milliseconds from the start of each half."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from ..annotations import AnnotationSet
from ..times import parse_time
from ..video_names import normalize_video_name
from .label_file import LabelFile, parse_annotation


class _Event(Struct):
    game_time: Annotated[str, Meta(pattern=r"^\d ")] = field(name="gameTime")
    position: Any
    label: str


class _Game(Struct):
    directory: str = field(name="UrlLocal")
    annotations: list[_Event]


def matches_file(file: LabelFile) -> bool:
    return file.has_json_keys("UrlLocal", "annotations")


def read_file(file: LabelFile) -> AnnotationSet:
    game, pairs = file.convert_json(_Game, "SoccerNet labels"), []
    for number, event in enumerate(game.annotations, 1):
        location = f"{file.path}, annotation {number}"
        time = parse_time(event.position, location) / 1000
        # A half's files are named like 1_720p.mkv.
        name = normalize_video_name(f"{game.directory}/{event.game_time[0]}_*".lstrip("/"))
        pairs.append((name, parse_annotation(time, time, event.label, location)))
    return file.collect_annotations(pairs)

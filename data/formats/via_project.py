"""A project of the VGG Image Annotator (VIA), version 3."""

from typing import Any

from msgspec import Struct

from tvdeploy.runtime.errors import InputError

from ..annotations import AnnotationSet
from .label_file import LabelFile, parse_annotation, parse_video_name

NAME = "a VIA project"
CHECKBOX_TYPE = 2


class _Attribute(Struct):
    aname: str
    type: int = 1
    options: dict[str, str] = {}


class _File(Struct):
    fname: str


class _View(Struct):
    fid_list: list[str | int]


class _Entry(Struct):
    vid: str | int
    z: list[Any]
    av: dict[str, str | int]


class _Project(Struct):
    attribute: dict[str, _Attribute]
    file: dict[str, _File]
    view: dict[str, _View]
    metadata: dict[str, _Entry]


def matches_file(file: LabelFile) -> bool:
    return file.has_json_keys("attribute", "file", "metadata", "view")


def read_file(file: LabelFile) -> AnnotationSet:
    project = file.convert_json(_Project, NAME)
    entries = {key: entry for key, entry in project.metadata.items() if entry.z}
    # A frame's entry is often a region, so those count only in a project without segments.
    used = [entry for entry in entries.values() if len(entry.z) > 1] or entries.values()
    all_ids = {attribute.aname: key for key, attribute in project.attribute.items()}
    names = [name for name, key in all_ids.items() if any(key in entry.av for entry in used)]
    if not names:
        raise InputError(f"{file.path}: this VIA project has no labeled segments or frames")
    attribute_id = all_ids[file.select_field(NAME, all_ids if file.label_field else names, None)]
    attribute, pairs = project.attribute[attribute_id], []
    for key, entry in entries.items():
        if attribute_id not in entry.av:
            continue
        location, view = f"{file.path}, entry {key[:40]!r}", project.view.get(str(entry.vid))
        if not (view and view.fid_list and (video := project.file.get(str(view.fid_list[0])))):
            raise InputError(f"{location}: its view {str(entry.vid)[:40]!r} has no file")
        value = str(entry.av[attribute_id])
        for option in value.split(",") if attribute.type == CHECKBOX_TYPE else [value]:
            label = attribute.options.get(option, option)
            pairs.append(
                (
                    parse_video_name(video.fname, location),
                    parse_annotation(entry.z[0], entry.z[-1], label, location),
                )
            )
    return file.collect_annotations(pairs)

"""CVAT's XML: the tracks of "CVAT for video", and the tags of "CVAT for images"."""

from collections import defaultdict
from xml.etree.ElementTree import Element

from tvdeploy.runtime.errors import InputError

from ..annotations import AnnotationSet
from ..times import parse_time
from .events import find_frame_runs
from .label_file import LabelFile, parse_annotation, parse_video_name

NAME = "a CVAT export"


def matches_file(file: LabelFile) -> bool:
    return file.xml_root is not None and file.xml_root.tag == "annotations"


def read_file(file: LabelFile) -> AnnotationSet:
    root, location = file.xml_root, str(file.path)
    assert root is not None
    if root.find("meta/project") is not None:
        raise InputError(
            f"{location}: a CVAT project's export is not read; export each task into one directory"
        )
    source = root.findtext("meta/source") or root.findtext("meta/task/source")
    name = parse_video_name(source, location) if source else file.stem
    step_text = root.findtext("meta/*/frame_filter", "").removeprefix("step=") or 1
    step, fps = max(int(parse_time(step_text, location)), 1), file.require_fps(NAME)(name)

    spans = [
        (*run, track.get("label"))
        for track in root.iterfind("track")
        for run in _find_visible_runs(track, step, location)
    ]
    tagged_frames = defaultdict(list)
    for image in root.iterfind("image"):
        for tag in image.iterfind("tag"):
            tagged_frames[tag.get("label")].append(int(parse_time(image.get("id"), location)))
    runs = [
        (*run, label)
        for label, frames in tagged_frames.items()
        for run in find_frame_runs(frames, step)
    ]
    if all(end - start == step for start, end, _ in runs):  # Isolated tags are clicks.
        runs = [(start, start, label) for start, _, label in runs]
    if not spans and not runs and root.find("image/*") is not None:
        raise InputError(
            f'{location}: this "CVAT for images" export has shapes and no tags; '
            'export "CVAT for video"'
        )
    annotations = (
        parse_annotation(start / fps, end / fps, label, location)
        for start, end, label in spans + runs
    )
    return file.collect_annotations(((name, annotation) for annotation in annotations), [name])


def _find_visible_runs(track: Element, step: int, location: str) -> list[tuple[int, int]]:
    """A shape is visible until the next one, or for one step if it is the last."""
    shapes = sorted(
        (int(parse_time(shape.get("frame"), location)), shape.get("outside") == "1")
        for shape in track
        if "frame" in shape.attrib
    )
    runs, start = [], None
    for frame, is_outside in [*shapes, *[(frame + step, True) for frame, _ in shapes[-1:]]]:
        if start is None and not is_outside:
            start = frame
        elif start is not None and is_outside:
            runs.append((start, frame))
            start = None
    return runs

"""DeepEthogram: a row per frame, and a column of 0 and 1 per behavior, in a file per video."""

from tvdeploy.runtime.errors import InputError

from ..annotations import AnnotationSet
from .delimited import split_rows
from .events import find_frame_runs
from .label_file import LabelFile, parse_annotation

FLAGS = {"0": False, "1": True, "0.0": False, "1.0": True, "-1": None, "-1.0": None}


def matches_file(file: LabelFile) -> bool:
    return bool(_find_delimiter(file))


def read_file(file: LabelFile) -> AnnotationSet:
    (_, header), *rows = split_rows(file.text, _find_delimiter(file), file.path)
    name = file.stem.removesuffix("_labels")
    fps = file.require_fps("a DeepEthogram file")(name)
    first = [cell.casefold() for cell in header].index("background") + 1
    frames_by_label: dict[str, list[int]] = {label: [] for label in header[first:] if label}
    unlabeled_frames: set[int] = set()
    for frame, (line_number, cells) in enumerate(rows):
        location = f"{file.path}, line {line_number}"
        if first > 1 and cells[0] != str(frame):
            raise InputError(f"{location}: expected frame {frame}, not {cells[0][:40]!r}")
        for label, cell in zip(header[first:], [*cells[first:], *[""] * len(header)], strict=False):
            if label and cell not in FLAGS:
                raise InputError(
                    f"{location}: DeepEthogram's {label[:40]!r} is {cell[:40]!r}, not 0, 1 or -1"
                )
            if label and FLAGS[cell] is None:
                unlabeled_frames.add(frame)
            if label and FLAGS[cell]:
                frames_by_label[label].append(frame)
    pairs = (
        (name, parse_annotation(start / fps, end / fps, label, f"{file.path}, frame {start}"))
        for label, frames in frames_by_label.items()
        for start, end in find_frame_runs(frames)
    )
    labels = file.collect_annotations(pairs, [name])
    labels.videos[name].duration = len(rows) / fps
    if unlabeled_frames:
        runs = find_frame_runs(set(range(len(rows))) - unlabeled_frames)
        labels.videos[name].reviewed = [(start / fps, end / fps) for start, end in runs]
    return labels


def _find_delimiter(file: LabelFile) -> str:
    """Return the delimiter of a header that starts with `background`, after any index column."""
    for delimiter, rows in file.head_rows.items():
        for _, header in rows[:1]:
            headings = [cell.casefold() for cell in header if cell not in ("", "Unnamed: 0")]
            if headings[:1] == ["background"] and len(headings) > 1:
                return delimiter
    return ""

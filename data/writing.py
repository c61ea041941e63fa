"""Formats labels. `read_labels` reads the CSV back."""

import csv
import io
import json
from collections.abc import Callable

from tvdeploy.runtime.terminal import format_table

from .annotations import AnnotatedVideo, Annotation, AnnotationSet
from .reviewed_ranges import REVIEWED_LABEL
from .spreadsheet_cells import escape_spreadsheet_cell
from .times import TIME_DECIMALS


def format_label_csv(labels: AnnotationSet) -> str:
    """Return CSV text. A click has equal times, and a video with no action has empty cells."""
    videos, buffer = labels.videos.values(), io.StringIO()
    has_durations, has_subsets = any(v.duration for v in videos), any(v.subset for v in videos)
    headings = ["video", "start", "end", "sentence" if labels.has_sentences else "label"]
    buffer.write(
        ",".join(headings + ["video_duration"] * has_durations + ["subset"] * has_subsets) + "\n"
    )
    # Text is always quoted, so that a spreadsheet cannot split it at a semicolon.
    writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_STRINGS)
    for name, video in labels.videos.items():
        name, subset = escape_spreadsheet_cell(name), escape_spreadsheet_cell(video.subset or "")
        extras = [*[video.duration] * has_durations, *[subset] * has_subsets]
        for annotation in (annotations := _list_rows(video)):
            times = (round(time, TIME_DECIMALS) for time in (annotation.start, annotation.end))
            writer.writerow([name, *times, escape_spreadsheet_cell(annotation.label), *extras])
        if not annotations:
            writer.writerow([name, None, None, None, *extras])
    return buffer.getvalue()


def _list_rows(video: AnnotatedVideo) -> list[Annotation]:
    """Append the reviewed ranges. An empty one stands for a video of which none was reviewed."""
    ranges = [] if video.reviewed is None else video.reviewed or [(0, 0)]
    return video.annotations + [Annotation(start, end, REVIEWED_LABEL) for start, end in ranges]


def _format_label_json(labels: AnnotationSet) -> str:
    entries = [
        {"video": name, "start": annotation.start, "end": annotation.end, "label": annotation.label}
        for name, video in labels.videos.items()
        for annotation in video.annotations
    ]
    return json.dumps({"annotations": entries}) + "\n"


def _format_label_table(labels: AnnotationSet) -> str:
    rows = []
    for name, video in labels.videos.items():
        spans = [[f"{span.start:.3f}", f"{span.end:.3f}", span.label] for span in _list_rows(video)]
        rows += [[name, *cells] for cells in spans or [["", "", "(no action)"]]]
    return format_table(["video", "start", "end", "label"], rows, right_aligned=(1, 2))


LABEL_FORMATTERS: dict[str, Callable[[AnnotationSet], str]] = {
    "table": _format_label_table,
    "csv": format_label_csv,
    "json": _format_label_json,
}

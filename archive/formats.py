"""Formats predictions as a table, JSON, JSON Lines, CSV or WebVTT, escaping untrusted text."""

import csv
import html
import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from tvdeploy.data.spreadsheet_cells import escape_spreadsheet_cell
from tvdeploy.runtime import Segment
from tvdeploy.runtime.filesystem import StrPath
from tvdeploy.runtime.segments import compute_union_length
from tvdeploy.runtime.terminal import escape_control_characters, format_table

OutputFormat = Literal["table", "json", "jsonl", "csv", "vtt", "summary"]
SegmentsByVideo = Mapping[str, Sequence[Segment]]
COLUMN_NAMES = ("video", "start", "end", "label", "score")


def format_predictions(predictions: SegmentsByVideo, output_format: OutputFormat) -> str:
    return FORMATTERS[output_format](predictions)


def infer_output_format(output: StrPath | None) -> OutputFormat:
    """Return the format that a path's extension names, or else `table`."""
    extension = Path(output or "").suffix.lower()[1:]
    return next((name for name in FORMATTERS if name == extension), "table")


def format_json_line(video_name: str, segments: Sequence[Segment], **extra_fields: str) -> str:
    record = {"video": video_name, "segments": _convert_to_json(segments), **extra_fields}
    return json.dumps(record) + "\n"


def _convert_to_json(segments: Sequence[Segment]) -> list[dict[str, Any]]:
    return [
        {
            "segment": [round(segment.start, 6), round(segment.end, 6)],
            "label": segment.label,
            "score": round(segment.score, 7),
        }
        for segment in segments
    ]


def _iterate_segments(predictions: SegmentsByVideo) -> Iterator[tuple[str, Segment]]:
    return ((name, segment) for name, segments in predictions.items() for segment in segments)


def _format_table(predictions: SegmentsByVideo) -> str:
    rows = [
        [name, f"{segment.start:.2f}", f"{segment.end:.2f}", segment.label, f"{segment.score:.3f}"]
        for name, segment in _iterate_segments(predictions)
    ]
    return format_table(COLUMN_NAMES, rows, right_aligned=(1, 2, 4))


def _format_summary(predictions: SegmentsByVideo) -> str:
    rows = []
    for name, segments in predictions.items():
        for label in sorted({segment.label for segment in segments}):
            spans = [(segment.start, segment.end) for segment in segments if segment.label == label]
            mean = sum(end - start for start, end in spans) / len(spans)
            rows.append(
                [name, label, str(len(spans)), f"{compute_union_length(spans):.2f}", f"{mean:.2f}"]
            )
        if not segments:
            rows.append([name, "", "0", "0.00", ""])
    return format_table(["video", "label", "count", "total", "mean"], rows, right_aligned=(2, 3, 4))


def _format_json(predictions: SegmentsByVideo) -> str:
    results = {name: _convert_to_json(segments) for name, segments in predictions.items()}
    return json.dumps({"version": "tvdeploy", "results": results, "external_data": {}}) + "\n"


def _format_json_lines(predictions: SegmentsByVideo) -> str:
    return "".join(format_json_line(name, segments) for name, segments in predictions.items())


def _format_csv(predictions: SegmentsByVideo) -> str:
    buffer = io.StringIO()
    buffer.write(",".join(COLUMN_NAMES) + "\n")
    # Text is always quoted, so that a spreadsheet cannot split it at a semicolon.
    writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for name, segment in _iterate_segments(predictions):
        name, label = map(escape_spreadsheet_cell, (name, segment.label))
        start, end, score = round(segment.start, 3), round(segment.end, 3), round(segment.score, 4)
        writer.writerow([name, float(start), float(end), label, float(score)])
    return buffer.getvalue()


def _format_timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _format_webvtt(predictions: SegmentsByVideo) -> str:
    segments = [segment for _, segment in _iterate_segments(predictions)]
    cues = [
        f"{_format_timestamp(segment.start)} --> "
        f"{_format_timestamp(max(segment.end, segment.start + 0.001))}\n"
        f"{html.escape(escape_control_characters(segment.label), quote=False)}\n"
        for segment in sorted(segments, key=lambda segment: (segment.start, segment.end))
    ]
    return "\n".join(["WEBVTT\n", "NOTE tvdeploy\n", *cues])


FORMATTERS: dict[OutputFormat, Callable[[SegmentsByVideo], str]] = {
    "table": _format_table,
    "json": _format_json,
    "jsonl": _format_json_lines,
    "csv": _format_csv,
    "vtt": _format_webvtt,
    "summary": _format_summary,
}

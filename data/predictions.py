"""Reads predictions: ActivityNet's, QVHighlights', and tvdeploy's CSV and JSON Lines."""

import math
from pathlib import Path
from typing import Any

from tvdeploy.runtime import Segment
from tvdeploy.runtime.errors import InputError

from .formats.label_file import LabelFile
from .spreadsheet_cells import unescape_spreadsheet_cell
from .text_files import iterate_json_records, read_text, require_type
from .video_names import normalize_video_name

TABLE_HEADINGS = ("video", "start", "end", "label", "score")
Predictions = dict[str, list[Segment]]  # By video name.


def read_predictions(path: Path) -> Predictions:
    predictions: Predictions = {}
    if not (text := read_text(path)).lstrip().startswith(("{", "[")):
        return _read_table(LabelFile(path, text))
    for record, location in iterate_json_records(text, path):
        for key, entries in _list_videos(
            require_type(record, dict, location, "the content"), location
        ):
            key = require_type(key, str, location, "the video's name")
            name = normalize_video_name(key)
            video_location = f"{location}, video {name[:80]!r}"
            entries = require_type(entries, list, video_location, "its predictions")
            segments = [_parse_segment(entry, video_location) for entry in entries]
            predictions.setdefault(name, []).extend(segments)
    return predictions


def _read_table(file: LabelFile) -> Predictions:
    if not file.find_header(*TABLE_HEADINGS):
        raise InputError(f"{file.path}: not JSON, nor a table of {', '.join(TABLE_HEADINGS)}")
    predictions: Predictions = {}
    for cells, location in file.read_records(*TABLE_HEADINGS)[1]:
        start, end, score = (cells[key].replace(",", ".") for key in ("start", "end", "score"))
        name, label = (unescape_spreadsheet_cell(cells[key]) for key in ("video", "label"))
        segment = _parse_segment(
            {"segment": [start, end], "label": label, "score": score}, location
        )
        predictions.setdefault(normalize_video_name(name), []).append(segment)
    return predictions


def _list_videos(record: dict[str, Any], location: str) -> list[tuple[Any, Any]]:
    """Return a record's unvalidated video names, each with its ActivityNet-style predictions."""
    if "pred_relevant_windows" in record:
        entries = []
        for window in require_type(record["pred_relevant_windows"], list, location, "its windows"):
            if len(require_type(window, list, location, "a window")) != 3:
                raise InputError(f"{location}: each window must be [start, end, score]")
            entries.append(
                {"segment": window[:2], "label": record.get("query"), "score": window[2]}
            )
        return [(record.get("vid"), entries)]
    if "segments" in record:
        return [(record.get("video"), record["segments"])]
    return list(require_type(record.get("results"), dict, location, "results").items())


def _parse_segment(entry: Any, location: str) -> Segment:
    try:
        (start, end), label = entry["segment"], entry["label"]
        segment = Segment(float(start), float(end), str(label), float(entry["score"]))
        is_finite = math.isfinite(abs(segment.start) + abs(segment.end) + abs(segment.score))
        if is_finite and type(label) in (str, int):
            return segment
    except KeyError, TypeError, ValueError, OverflowError:
        pass
    raise InputError(
        f'{location}: expected {{"segment": [start, end], "label": text, "score": number}}, '
        f"not {repr(entry)[:80]}"
    )

"""Each output format must treat video names and labels as text."""

import csv
import io
import json

from tvdeploy.archive.formats import format_predictions
from tvdeploy.runtime import Segment

UNTRUSTED_LABELS = [
    "=cmd|'/c calc'!A1",
    "+1",
    " -2",
    "@SUM(1)",
    "\t=1",
    "a;=1",
    "<b>&amp; --> x\n\n",
    "\x1b[2Jx\u202e",
    "倒水",
]
PREDICTIONS = {
    "=video": [
        Segment(index, 3661.5 + index, label, 0.5) for index, label in enumerate(UNTRUSTED_LABELS)
    ]
}


def test_csv_escapes_spreadsheet_formulas():
    _header, *rows = csv.reader(io.StringIO(format_predictions(PREDICTIONS, "csv")))
    assert len(rows) == len(UNTRUSTED_LABELS)
    assert not [cell for row in rows for cell in row if cell.lstrip()[0] in "=+-@"]
    assert rows[-1] == ["'=video", "8.0", "3669.5", "倒水", "0.5"]


def test_webvtt_escapes_markup_and_newlines():
    header, note, *cues = format_predictions(PREDICTIONS, "vtt").split("\n\n")
    assert (header, note) == ("WEBVTT", "NOTE tvdeploy")
    assert [cue.count("-->") for cue in cues] == [1] * len(UNTRUSTED_LABELS)
    assert cues[6] == "00:00:06.000 --> 01:01:07.500\n&lt;b&gt;&amp;amp; --&gt; x\\n\\n"


def test_table_escapes_control_characters():
    lines = format_predictions(PREDICTIONS, "table").splitlines()
    assert len(lines) == len(UNTRUSTED_LABELS) + 1
    assert all(line.isprintable() for line in lines)


def test_json_preserves_labels():
    segments = json.loads(format_predictions(PREDICTIONS, "json"))["results"]["=video"]
    assert [segment["label"] for segment in segments] == UNTRUSTED_LABELS

"""Label tables that tvdeploy writes, and tables that mix clicks and segments."""

import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tvdeploy.data.annotations import AnnotatedVideo, Annotation, AnnotationSet
from tvdeploy.data.reading import read_labels
from tvdeploy.data.writing import format_label_csv

TEXTS = st.text("'=+-@\",;|a", min_size=1, max_size=6)


@given(name=TEXTS, label=TEXTS, duration=st.sampled_from([None, 9.5]))
def test_written_table_reads_back_and_has_no_formula(tmp_path_factory, name, label, duration):
    annotations = [Annotation(1.5, 1.5, label), Annotation(2, 3.25, label)]
    videos = {name: AnnotatedVideo("", annotations, duration), "empty": AnnotatedVideo()}
    labels = AnnotationSet(Path(), "clicks and segments", videos)
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_text(format_label_csv(labels))
    assert read_labels(path) == labels
    cells = [cell for row in csv.reader(path.read_text().splitlines()) for cell in row]
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)


@pytest.mark.parametrize(
    "text",
    [
        "video,start,end,label\na,1,,open\na,2,3,open",
        "video,start,end,label\na,1,1,open\na,2,3,open",
        "video,time,start,end,label\na,1,,,open\na,,2,3,open",
        "a,2,3,open\na,1,1,open",
    ],
)
def test_table_mixes_clicks_and_segments(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    labels = read_labels(tmp_path / "labels.csv")
    assert sorted((span.start, span.end) for span in labels.annotations) == [(1, 1), (2, 3)]
    assert labels.describe_counts() == "1 clicks and 1 segments"

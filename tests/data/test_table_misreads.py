"""Tables that are easy to misread: each gives the right value, or an error that names the cause."""

from datetime import time, timedelta

import openpyxl
import pytest

from tvdeploy.data.reading import read_labels
from tvdeploy.data.video_names import NameMatcher
from tvdeploy.runtime.errors import InputError


@pytest.fixture
def read_spans(tmp_path):
    def read_text(text, **options):
        (tmp_path / "labels.csv").write_text(text)
        return [
            (a.start, a.end) for a in read_labels(tmp_path / "labels.csv", **options).annotations
        ]

    return read_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("video,time,label,Status\na,1,x,START\na,4,x,STOP\na,9,y,POINT", [(1, 4), (9, 9)]),
        ("video,time,label,edge\na,4,x,offset\na,1,x,onset", [(1, 4)]),
        ("Video,Min,Sec,Label\na,1,40.5,x\na,,3,x", [(100.5, 100.5), (3, 3)]),
        ("video,start min,start sec,end min,end sec,label\na,1,2,2,3,x", [(62, 123)]),
        ("video,time (min),label\na,1.5,x", [(90, 90)]),
        ("video,start,end,time (s),label\na,10,12.5,2.5,x\na,0,3,3,x", [(10, 12.5), (0, 3)]),
        ("video,start,end,time (s),label\na,10,12.5,11,x", [(11, 11)]),
        ("video,time (ms),label\na,12500,x", [(12.5, 12.5)]),
        ("video,time (mm:ss),label\na,1:23,x", [(83, 83)]),
        ("video,time (hh:mm),label\na,1:23,x", [(4980, 4980)]),
        (
            "video,start_frame,stop_frame,start_timestamp,stop_timestamp,label\na,60,120,0:01,0:02,x",
            [(1, 2)],
        ),
        ("video,frame,timestamp,label\na,60,2,x", [(2, 2)]),
        ("video,time,label\na,1:40.48,x\na,100.48,x", [(100.48, 100.48)] * 2),
        ("a,4.5,2\na,9,3", [(4.5, 4.5), (9, 9)]),
    ],
)
def test_table_has_expected_spans(read_spans, text, expected):
    assert read_spans(text) == expected


@pytest.mark.parametrize(("cell", "expected"), [("12.5", 12.5), ("50", 2), ("50.0", 2)])
def test_fps_divides_only_whole_numbers(read_spans, cell, expected):
    assert read_spans(f"video,time,label\na,{cell},x", fps=25) == [(expected, expected)]


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("a,1.5,3.5\na,7,9", "no header.*start or an end"),
        ("a,1,3\na,7,9", "no header.*start or an end"),
        ("1.25,3.5,bark\n\\,300,900\n7.5,9.5,howl", "no header.*start or an end"),
        ('video,time (ms),label\na,"12,500",x', "thousands"),
        ("video,time,label\na,0.000960648,x\na,5.787E-05,x", "fractions of a day"),
        ("video,time (mm:ss),label\na,1:23:00,x", "heading's form"),
        ("video,time (mm:ss),label\na,1.23,x", "heading's form"),
        ("video,time (min),time (s),label\na,1.5,90,x", "not parts of one time"),
        ("video,start,end,time,label\na,10,12,50,x", "neither a click"),
        ("video,time,label,status\na,1,x,START\na,2,x,START\na,3,x,STOP", "has no STOP"),
        ("video,time,step\na,1,x", "label_field as one of 'step'"),
    ],
)
def test_doubtful_table_is_rejected(read_spans, text, pattern):
    with pytest.raises(InputError, match=pattern):
        read_spans(text)


def write_workbook(path, value, number_format):
    sheet = (workbook := openpyxl.Workbook()).active
    sheet.append(["video", "time", "label"])
    sheet.append([7, value, "open"])
    sheet["B2"].number_format = number_format
    workbook.create_sheet("empty")
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    ("value", "number_format"),
    [
        (83.125, "General"),
        ("1:23.125", "@"),
        (time(0, 1, 23, 125_000), "mm:ss.000"),
        (timedelta(seconds=83.125), "[h]:mm:ss"),
    ],
)
def test_workbook_time_is_read_in_seconds(tmp_path, value, number_format):
    videos = read_labels(write_workbook(tmp_path / "a.xlsx", value, number_format)).videos
    assert videos["7"].annotations[0].start == 83.125


def test_workbook_time_in_hours_and_minutes_is_rejected(tmp_path):
    with pytest.raises(InputError, match="line 2.*hours:minutes"):
        read_labels(write_workbook(tmp_path / "a.xlsx", time(1, 23), "h:mm"))


def test_directory_names_videos_by_relative_path(tmp_path):
    for day in ("day1", "day2"):
        (tmp_path / day).mkdir()
        (tmp_path / day / "C0001.csv").write_text("time,label\n1,open")
    assert list(read_labels(tmp_path).videos) == ["day1/C0001", "day2/C0001"]


def test_absolute_paths_keep_only_what_distinguishes_them(tmp_path):
    lines = [
        "video,time,label",
        *(rf"D:\lab\{name}.mp4,1,x" for name in (r"a\one", r"b\one", "two")),
    ]
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    assert list(read_labels(tmp_path / "labels.csv").videos) == ["a/one", "b/one", "two"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("videos/two", "two"),
        ("three", "a/three"),
        ("lab/b/one", "b/one"),
        ("c/three", None),
        ("league/game/1_*", "game/1_720p"),
    ],
)
def test_name_matches_file_by_trailing_path(name, expected):
    assert (
        NameMatcher(["a/one", "b/one", "two", "a/three", "game/1_720p"]).find_match(name)
        == expected
    )


@pytest.mark.parametrize(
    ("names", "pattern"), [(["one"], "could be"), (["x/two", "y/two"], "both match")]
)
def test_ambiguous_names_are_rejected(names, pattern):
    with pytest.raises(InputError, match=pattern):
        NameMatcher(["a/one", "b/one", "two"]).match_names(names)

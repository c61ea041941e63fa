import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data.label_samples import CLEAN_ANNOTATIONS, CLEAN_TABLE, TABLE_VARIANTS
from tvdeploy.data.annotations import normalize_text
from tvdeploy.data.reading import read_labels
from tvdeploy.runtime import TvdeployError

SENTENCE = "he sits, at last"
GROUNDING_FILES = {
    "Charades-STA": f"a 1 8##{SENTENCE}\r\n",
    "QVHighlights": json.dumps(
        {"vid": "a", "query": SENTENCE, "duration": 8, "relevant_windows": [[1, 8]]}
    ),
    "TACoS": json.dumps(
        {"a.avi": {"fps": 10, "num_frames": 80, "timestamps": [[10, 80]], "sentences": [SENTENCE]}}
    ),
    "ActivityNet Captions": json.dumps(
        {"a": {"duration": 8, "timestamps": [[1, 8]], "sentences": [f" {SENTENCE}"]}}
    ),
    "table": f'video,start,end,sentence\na,1,8,"{SENTENCE}"',
}
TWO_SUBSET_FILE = json.dumps(
    {
        "database": {
            name: {"subset": name, "annotations": [{"segment": ["1", 2], "label": "x"}]}
            for name in ("test", "train")
        }
    }
)
CELL_TEXT = st.text(
    st.characters(categories=["Lo", "Nd"], include_characters=',;"'), min_size=1, max_size=8
)


@pytest.fixture
def parse_labels(tmp_path):
    """Returns each video's (start, end, label) tuples for the content of a label file."""

    def parse_content(content, **options):
        path = tmp_path / "labels.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return {
            name: [(item.start, item.end, item.label) for item in video.annotations]
            for name, video in read_labels(path, **options).videos.items()
        }

    return parse_content


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_table_variant_equals_clean_table(parse_labels, variant):
    assert parse_labels(TABLE_VARIANTS[variant]) == CLEAN_ANNOTATIONS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN_TABLE + "b,1,5,open\n", "line 6: 4 cells"),
        (CLEAN_TABLE + "b,soon,open\n", "line 6: 'soon' is not a time"),
        (CLEAN_TABLE + "b,-1,open\n", "line 6"),
        (CLEAN_TABLE + "b,nan,open\n", "line 6"),
        (CLEAN_TABLE + "b,1:75,open\n", "line 6"),
        (CLEAN_TABLE + "b,,open\n", "line 6"),
        (CLEAN_TABLE + "b,4,\n", "line 6: the label is missing"),
        (CLEAN_TABLE + ",4,open\n", "line 6: the video's name"),
        (CLEAN_TABLE + 'b,"1,234",open\n', "line 6.*thousands"),
        (CLEAN_TABLE + 'b,4,"open\nb,5,shut\n', "line 6.*quote"),
        (CLEAN_TABLE + 'b,4,"open\nb,5,shut"\n', "line 6.*quote"),
        (CLEAN_TABLE + "b;4;open\n", "line 6"),
        ("video;time;label\na;2,5;x\na;1.234;x\n", "line 3.*thousands"),
        ("b,4,open\n" + CLEAN_TABLE, "line 1: a row is above the header"),
        ("video,time,time,label\na,1,2,x\n", "two columns"),
        ("video,start,end,label\na,5,4,x\n", "line 2.*before its start"),
        ("video,frame,label\na,50,x\n", "frame numbers.* as fps"),
        ("who,when,what\na,b,c\n", "no complete header"),
        ("video,start,end\na,1,2\n", "no complete header"),
        ("video,start,end,class,sentence\na,1,2,x,y\n", "choose one with label_field"),
        ("video,time,label\n", "no clicks"),
        ("\n", "empty"),
        ("video,time,label\na,1,öffnen\n".encode("cp1252"), "line 2: not UTF-8"),
        ('{"a": {"annotations": []}, "a": {"annotations": []}}', "twice"),
        ('{"database": {"a": {"annotations": [{"segment": [1], "label": "x"}]}}}', "annotation 1"),
        ('{"a": {"timestamps": [[1, 2]], "sentences": []}}', "1 timestamps for 0"),
        ('{\n"a": ', "line 2: not valid JSON"),
        ('{"results": {}}', "pass it as predictions"),
    ],
)
def test_invalid_file_error_names_cause(parse_labels, content, message):
    with pytest.raises(TvdeployError, match=f"labels.csv.*{message}"):
        parse_labels(content)


@pytest.mark.parametrize("text", ["1,234.5", "1.234,5", "1 234,5", "1\u202f234,50", "1'234.5"])
def test_time_with_thousands_and_decimal_separators_is_parsed(parse_labels, text):
    assert parse_labels(f"video;time;label\na;{text};x\n") == {"a": [(1234.5, 1234.5, "x")]}


def test_category_column_is_ignored_in_sentence_table(parse_labels):
    table = "video,start,end,sentence,category\na,1,2,he eats,x\n"
    assert parse_labels(table) == {"a": [(1, 2, "he eats")]}


def test_label_spellings_are_merged_with_warning(parse_labels, caplog):
    videos = parse_labels("video,time,label\na,1,high jump\na,2,HighJump\na,3,HighJump\n")
    assert {label for *_, label in videos["a"]} == {"HighJump"}
    assert "'high jump' as 'HighJump'" in caplog.text


def test_point_column_takes_precedence_over_boundaries(parse_labels):
    table = "class,start_frame,stop_frame,video_id,point\nx,10,90,a,50\n"
    assert parse_labels(table, fps=25) == {"a": [(2, 2, "x")]}


def test_fps_file_sets_frame_rate_per_video(parse_labels, tmp_path):
    table = "class,start_frame,stop_frame,video_id,point\nx,10,90,a,50\nx,10,90,b,50\n"
    fps_path = tmp_path / "fps.json"
    fps_path.write_text('{"a.mp4": 25, "b": 10}')
    assert parse_labels(table, fps=fps_path) == {"a": [(2, 2, "x")], "b": [(5, 5, "x")]}


def test_fps_applies_to_table_without_header(parse_labels):
    assert parse_labels("a,50,x\n", fps="25") == {"a": [(2, 2, "x")]}


def test_fps_does_not_apply_to_seconds_column(parse_labels):
    assert parse_labels("video,seconds,label\na,50,x\n", fps=25) == {"a": [(50, 50, "x")]}


def test_subset_selects_videos(parse_labels):
    assert parse_labels(TWO_SUBSET_FILE, subset="train") == {"train": [(1, 2, "x")]}


@pytest.mark.parametrize("subset", [None, "training"])
def test_missing_or_unknown_subset_error_lists_subsets(parse_labels, subset):
    with pytest.raises(TvdeployError, match="'test', 'train'"):
        parse_labels(TWO_SUBSET_FILE, subset=subset)


@pytest.mark.parametrize("format_name", GROUNDING_FILES)
def test_grounding_format_is_parsed(parse_labels, format_name):
    assert parse_labels(GROUNDING_FILES[format_name]) == {"a": [(1, 8, SENTENCE)]}


def test_span_is_clipped_to_video_duration(parse_labels):
    entry = {"duration": 8, "timestamps": [[1, 9]], "sentences": [SENTENCE]}
    assert parse_labels(json.dumps({"a": entry})) == {"a": [(1, 8, SENTENCE)]}


def test_reversed_span_is_skipped_with_warning(parse_labels, caplog):
    entry = {"duration": 8, "timestamps": [[1, 8], [5, 3]], "sentences": [SENTENCE, "x"]}
    assert parse_labels(json.dumps({"a": entry})) == {"a": [(1, 8, SENTENCE)]}
    assert "skipped 1 spans" in caplog.text


@given(
    clicks=st.lists(
        st.tuples(CELL_TEXT, st.integers(0, 10**6).map(lambda value: value / 100), CELL_TEXT),
        min_size=1,
    ),
    delimiter=st.sampled_from(",;\t"),
)
def test_csv_writer_output_round_trips(tmp_path_factory, clicks, delimiter):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows([("video", "time", "label"), *clicks])
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    path.write_bytes(buffer.getvalue().encode())
    actual = [
        (name, annotation.start, annotation.label)
        for name, video in read_labels(path).videos.items()
        for annotation in video.annotations
    ]
    expected = [(normalize_text(name), time, normalize_text(label)) for name, time, label in clicks]
    assert sorted(actual) == sorted(expected)


def test_trailing_nul_is_not_part_of_label(tmp_path):
    (tmp_path / "labels.csv").write_text("video,time,label\na,1,open\0\0\na,2,open\n")
    assert read_labels(tmp_path / "labels.csv").class_names == ["open"]

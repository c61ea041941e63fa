"""Videos that are labeled in part: reading, training and scoring."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import train_on_dataset
from tvdeploy.data.reading import read_labels
from tvdeploy.data.reviewed_ranges import merge_ranges, subtract_ranges
from tvdeploy.data.writing import format_label_csv
from tvdeploy.evaluation import evaluate
from tvdeploy.export import export
from tvdeploy.runtime.errors import InputError

RANGES = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), max_size=5)


def expand_ranges(ranges):
    return [value for start, end in ranges for value in range(start, end)]


@given(RANGES, RANGES)
def test_range_operations_match_set_operations(ranges, removed):
    merged, removed = merge_ranges(ranges), [sorted(pair) for pair in removed]
    assert expand_ranges(merged) == sorted(set(expand_ranges(ranges)))
    expected = set(expand_ranges(ranges)) - set(expand_ranges(removed))
    assert expand_ranges(subtract_ranges(merged, removed)) == sorted(expected)


def test_ranges_are_no_actions_and_read_back(tmp_path):
    rows = [
        "a,1,1,open",
        "a,0,2,(reviewed)",
        "a,1.5,3,(Reviewed)",
        "b,1,1,open",
        "c,0,0,(reviewed)",
    ]
    (path := tmp_path / "labels.csv").write_text("\n".join(["video,start,end,label", *rows]))
    labels = read_labels(path)
    assert (labels.annotation_type, labels.class_names) == ("clicks", ["open"])
    assert [video.reviewed for video in labels.videos.values()] == [[(0, 3)], None, []]
    path.write_text(format_label_csv(labels))
    assert read_labels(path) == labels


@pytest.mark.parametrize(("end", "expected"), [(5, 100), (20, 50)])
def test_prediction_is_false_positive_only_where_reviewed(tmp_path, end, expected):
    (tmp_path / "truth.csv").write_text(
        f"video,start,end,label\na,1,2,open\na,9,12,walk\na,0,{end},(reviewed)"
    )
    (tmp_path / "predictions.csv").write_text(
        "video,start,end,label,score\na,1,2,open,0.5\na,10,11,open,0.9"
    )
    scores = evaluate(tmp_path / "truth.csv", predictions=tmp_path / "predictions.csv")
    assert scores.per_class["open"]["mAP"] == expected


def test_training_without_reviewed_range_is_rejected(localization_dataset, tmp_path):
    name = min((localization_dataset / "features").iterdir()).stem
    (tmp_path / "l.csv").write_text(
        f"video,start,end,label\n{name},1,1,open\n{name},0,0,(reviewed)"
    )
    with pytest.raises(InputError, match="reviewed"):
        train_on_dataset(localization_dataset, tmp_path / "model", tmp_path / "l.csv")


def test_actions_outside_reviewed_ranges_are_not_learned_as_background(
    localization_dataset, tmp_path
):
    labels = read_labels(localization_dataset / "clicks.csv")
    for video in labels.videos.values():
        video.annotations.sort(key=lambda click: click.start)
        count = max(len(video.annotations) // 3, 1)
        video.reviewed = [
            (0, np.mean([click.start for click in video.annotations[count - 1 : count + 1]]))
        ]
        del video.annotations[count:]
    (tmp_path / "l.csv").write_text(format_label_csv(labels))
    options = {"epochs": 12, "pseudo_labels": tmp_path / "pseudo.csv"}
    train_on_dataset(localization_dataset, tmp_path / "model", tmp_path / "l.csv", **options)
    export(tmp_path / "model")
    scores = evaluate(
        localization_dataset / "truth.json",
        features=localization_dataset / "features",
        model=tmp_path / "model",
    )
    assert scores.primary_score > 80
    assert all(video.reviewed for video in read_labels(tmp_path / "pseudo.csv").videos.values())

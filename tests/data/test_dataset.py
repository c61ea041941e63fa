import numpy as np
import pytest

from tests.support import train_on_dataset
from tvdeploy.data.dataset import open_dataset
from tvdeploy.data.reading import read_labels
from tvdeploy.runtime import TvdeployError
from tvdeploy.training import train


@pytest.mark.parametrize(
    ("label_file", "row_seconds", "message"),
    [
        ("segments.json", 0.64, "duration is 200 s.*row_seconds=0.5 would fit"),
        ("segments.json", 0.4, "row_seconds=0.5 would fit"),
        ("clicks.csv", 0.25, r"line \d+.*past the end.*row_seconds=0.4\d+ or more.*pass fps"),
        ("clicks.csv", 16, r"are in the first 3%.*row_seconds=0.4\d"),
        ("clicks.csv", 1, r"are in the first \d+% of their videos"),
        ("clicks.csv", None, "pass row_seconds"),
        ("clicks.csv", -1, "row_seconds must be a positive number"),
    ],
)
def test_train_rejects_wrong_row_seconds_before_writing(
    localization_dataset, tmp_path, label_file, row_seconds, message
):
    features, labels = localization_dataset / "features", localization_dataset / label_file
    with pytest.raises(TvdeployError, match=message):
        train(features, labels, row_seconds, model=tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_train_rejects_frame_numbers_without_fps(localization_dataset, tmp_path):
    (tmp_path / "frames.csv").write_text("video,time,label\nvideo00,2500,open\n")
    with pytest.raises(TvdeployError, match="frame numbers, pass fps"):
        train_on_dataset(localization_dataset, tmp_path / "model", tmp_path / "frames.csv")


@pytest.mark.parametrize(("misspelled_name", "suggestion"), [("7", "007"), ("vdeo_b", "video_b")])
def test_missing_file_error_names_line_and_close_match(tmp_path, misspelled_name, suggestion):
    for name in ("007", "video_b"):
        np.save(tmp_path / name, np.ones((9, 4)))
    (tmp_path / "labels.csv").write_text(f"video,time,label\n007,1,x\n{misspelled_name},2,x\n")
    with pytest.raises(TvdeployError, match=f"line 3.*Did you mean '{suggestion}'"):
        train(tmp_path, tmp_path / "labels.csv", 1, model=tmp_path / "model")


@pytest.mark.parametrize(
    ("invalid_rows", "message"),
    [(np.ones((4, 9)), "transposed"), (np.full((9, 4), np.nan), "NaN")],
)
def test_invalid_features_error_names_file(tmp_path, invalid_rows, message):
    for name, rows in (("a", np.ones((9, 4))), ("b", np.ones((8, 4))), ("c", invalid_rows)):
        np.save(tmp_path / name, rows)
    (tmp_path / "labels.csv").write_text("a,1,x\nb,2,x\nc,3,x\n")
    with pytest.raises(TvdeployError, match=f"c.npy.*{message}"):
        train(tmp_path, tmp_path / "labels.csv", 1, model=tmp_path / "model")


def test_train_rejects_video_in_training_and_validation(localization_dataset, tmp_path):
    with pytest.raises(TvdeployError, match="both training and validation"):
        train_on_dataset(localization_dataset, tmp_path, val=localization_dataset / "segments.json")


def test_file_name_with_irregular_whitespace_matches_labels(tmp_path):
    name = "Screen  Recording 10.00\u202fAM"
    np.save(tmp_path / f"{name}.npy", np.ones((10, 2)))
    (tmp_path / "labels.csv").write_text(f"{name},4,x", encoding="utf-8")
    dataset = open_dataset(read_labels(tmp_path / "labels.csv"), [tmp_path], lambda _: 1)
    assert dataset.videos[0].paths[0].stem == name


def open_dataset_with_late_labels(directory, late_count):
    """Open 200 labels in a video of 300 s, of which `late_count` start after its end."""
    np.save(directory / "a", np.ones((300, 2)))
    starts = [*range(100, 300 - late_count), *range(400, 400 + late_count)]
    (directory / "labels.csv").write_text("".join(f"a,{start},{start + 1},x\n" for start in starts))
    return open_dataset(read_labels(directory / "labels.csv"), [directory], lambda _: 1)


def test_few_labels_past_end_are_skipped_and_counted(tmp_path, caplog):
    dataset = open_dataset_with_late_labels(tmp_path, 2)
    for annotations in (dataset.videos[0].annotations, dataset.labels.annotations):
        assert [annotation.start for annotation in annotations] == list(range(100, 298))
    assert "skipped 2 labels" in caplog.text
    assert "line 199" in caplog.text


def test_many_labels_past_end_are_rejected(tmp_path):
    with pytest.raises(TvdeployError, match=r"past the end.*3 of 200 labels"):
        open_dataset_with_late_labels(tmp_path, 3)

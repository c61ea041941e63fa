"""Feature directories that are transposed, rescaled, windowed, incomplete or in other formats."""

import json

import numpy as np
import pytest

from tests.support import train_on_dataset
from tvdeploy.data.dataset import open_dataset
from tvdeploy.data.reading import read_labels
from tvdeploy.data.synthetic_features import SyntheticFeatureGenerator
from tvdeploy.export import export
from tvdeploy.runtime.errors import InputError


def open_videos(directory, durations, count_rows, row_seconds=1.0, transform=np.asarray):
    rng, database = np.random.default_rng(0), {}
    for index, duration in enumerate(durations):
        rows = SyntheticFeatureGenerator(1, 64).generate_features(
            [(5, 15, 0)], count_rows(duration), rng
        )
        np.save(directory / f"v{index}", transform(rows))
        annotations = [{"segment": [duration - 2, duration], "label": "x"}]
        database[f"v{index}"] = {"duration_second": duration, "annotations": annotations}
    (directory / "labels.json").write_text(json.dumps(database))
    return open_dataset(
        read_labels(directory / "labels.json"), [directory], lambda name: row_seconds
    )


@pytest.mark.parametrize("row_seconds", [1, 100 / 64])
def test_transposed_features_of_one_length_are_rejected(tmp_path, row_seconds):
    with pytest.raises(InputError, match="looks transposed"):
        open_videos(tmp_path, [100] * 4, int, row_seconds, np.transpose)


def test_features_rescaled_to_one_length_need_per_video_file(tmp_path):
    with pytest.raises(InputError, match="JSON file of each video's duration"):
        open_videos(tmp_path, [30, 70, 200], lambda duration: 100)


def test_windowed_features_of_short_videos_are_accepted(tmp_path):
    assert (
        len(
            open_videos(
                tmp_path, [12, 15, 20, 30], lambda duration: duration - 7
            ).labels.annotations
        )
        == 4
    )


def test_wrong_row_seconds_of_short_videos_is_rejected(tmp_path):
    with pytest.raises(InputError, match="row_seconds=2 would fit"):
        open_videos(tmp_path, [12, 16, 20, 30], lambda duration: duration // 2)


@pytest.mark.parametrize("suffix", [".pt", ".h5", ".pkl", ".csv"])
def test_features_in_another_format_are_named(tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_bytes(b"")
    (tmp_path / "labels.txt").write_text("a,1,open")
    with pytest.raises(InputError, match=rf"a\{suffix}: .*numpy.save"):
        open_dataset(read_labels(tmp_path / "labels.txt"), [tmp_path], lambda name: 1)


def test_skip_missing_trains_on_present_videos_and_counts_others(tmp_path, caplog):
    (tmp_path / "features/day1").mkdir(parents=True)
    np.save(tmp_path / "features/day1/a", np.random.default_rng(0).normal(size=(20, 4)))
    (tmp_path / "clicks.csv").write_text("video,start,end,label\na,4,8,open\nb,1,2,close")
    with pytest.raises(InputError, match="skip_missing"):
        train_on_dataset(tmp_path, tmp_path / "model", epochs=1)
    manifest = train_on_dataset(tmp_path, tmp_path / "model", epochs=1, skip_missing=True)
    assert manifest.task.labels == ("open",)
    assert "skipped 1 of 2 videos" in caplog.text
    assert export(tmp_path / "model").name == "onnx-fp32"

"""Reading, and training on, the public data sets' label files."""

import numpy as np
import pytest

from tests.data.public_files import parametrize_public_files
from tvdeploy.data.reading import read_labels
from tvdeploy.runtime import TvdeployError
from tvdeploy.training import train

ROW_SECONDS = 2


@pytest.fixture(autouse=True)
def enter_annotation_directory(real_data, monkeypatch):
    monkeypatch.chdir(real_data / "annotations")


def write_random_features(labels, directory):
    for name, video in labels.videos.items():
        duration = video.duration or max(annotation.end for annotation in video.annotations) + 1
        rows = np.random.default_rng(0).random((int(duration / ROW_SECONDS) + 1, 4), np.float32)
        np.save(directory / f"{name}.npy", rows)


@parametrize_public_files
def test_annotation_and_video_counts(file):
    labels = read_labels(file.name, **file.options)
    assert len(labels.annotations) == file.annotation_count
    assert len(labels.videos) == file.video_count


@pytest.mark.slow
@parametrize_public_files
def test_train_uses_every_annotation(tmp_path, caplog, file):
    labels = read_labels(file.name, **file.options)
    write_random_features(labels, tmp_path)
    overrides = {"hidden": 8}
    if labels.has_sentences:
        overrides |= {"word_vectors": "random", "cells": 8}
    options = {"model": tmp_path / "model", "epochs": 1, "set": overrides, **file.options}
    with caplog.at_level("INFO"):
        train(tmp_path, file.name, ROW_SECONDS, **options)
    expected = f"on {file.annotation_count} {labels.annotation_type} in {file.video_count} videos"
    assert expected in caplog.text


@pytest.mark.parametrize(
    ("click_file", "fps", "truth_file", "subset"),
    [
        ("thumos-points.csv", "thumos-fps.json", "thumos-truth.json", "train"),
        ("gtea-points.csv", 15, "gtea-truth.json", "training"),
    ],
)
def test_clicks_in_frames_are_inside_true_segments(click_file, fps, truth_file, subset):
    true_videos = read_labels(truth_file, subset).videos
    is_inside = [
        any(
            segment.label == click.label and segment.start <= click.start <= segment.end
            for segment in true_videos[name].annotations
        )
        for name, video in read_labels(click_file, fps=fps).videos.items()
        for click in video.annotations
    ]
    assert np.mean(is_inside) > 0.99


def test_misspelled_video_error_names_line_and_close_match(tmp_path):
    write_random_features(read_labels("thumos-clicks-1.txt"), tmp_path)
    with pytest.raises(TvdeployError, match="line 5485.*Did you mean 'video_validation_0000945'"):
        train(tmp_path, "thumos-clicks-2.txt", ROW_SECONDS, model=tmp_path / "model")

"""The default localization recipe: its network, and its pseudo-labels from clicks."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.support import assert_segments_close
from tests.training.helpers import locate_in_rows, score_synthetic_dataset
from tvdeploy.data.synthetic_datasets import LABELS, write_localization_dataset
from tvdeploy.data.synthetic_features import SyntheticFeatureGenerator, sample_timeline
from tvdeploy.evaluation import evaluate
from tvdeploy.runtime import load
from tvdeploy.runtime.model_store import read_manifest
from tvdeploy.training.network_loading import load_network


def test_model_learns_from_clicks(get_model):
    model = get_model("localization")
    assert evaluate(model.truth, features=model.features, model=model.directory).metrics["mAP"] > 90


def test_model_returns_no_segments_for_background(short_action_model):
    rows = SyntheticFeatureGenerator(4, 64).generate_features([], 400, np.random.default_rng(1))
    assert short_action_model.locate(rows) == []


def test_pseudo_labels_recover_segments_from_few_clicks(tmp_path):
    def sample_actions(row_count, rng):
        return sample_timeline(row_count, 1, rng, (15, 40), overlap_probability=0)

    write_localization_dataset(
        tmp_path,
        train_count=2,
        test_count=8,
        row_count=200,
        sample_actions=sample_actions,
        labels=["open"],
    )
    assert (tmp_path / "clicks.csv").read_text().count("open") <= 8
    assert score_synthetic_dataset(tmp_path, epochs=8)["mAP@0.7"] > 80


def test_model_learns_simultaneous_labels(tmp_path):
    def sample_actions(row_count, rng):
        actions = sample_timeline(row_count, 3, rng, (6, 40), overlap_probability=0)
        return actions + [
            (start, end, 3)
            for start, end, class_index in actions
            if class_index == 0 or rng.random() < 0.2
        ]

    write_localization_dataset(tmp_path, sample_actions=sample_actions)
    assert score_synthetic_dataset(tmp_path, epochs=12)["mAP@0.7"] > 90


@pytest.fixture(scope="module")
def short_action_model(tmp_path_factory):
    """A model trained on clicks in actions of 8 to 24 rows."""
    directory = tmp_path_factory.mktemp("short-actions")
    write_localization_dataset(
        directory, sample_actions=lambda count, rng: sample_timeline(count, 4, rng, (8, 24), 0)
    )
    score_synthetic_dataset(directory, epochs=12)
    return load(directory / "model")


@pytest.mark.parametrize("length", [40, 60, 240, 3000])
@pytest.mark.parametrize("class_index", [0, 1, 2, 3])
def test_action_longer_than_any_in_training_is_one_segment(short_action_model, length, class_index):
    actions, rng = [(50, 50 + length, class_index)], np.random.default_rng(length)
    rows = SyntheticFeatureGenerator(4, 64).generate_features(actions, length + 100, rng)
    (segment,) = locate_in_rows(short_action_model, rows)
    assert segment.label == LABELS[class_index]
    assert (segment.start, segment.end) == pytest.approx(actions[0][:2], abs=4)


@pytest.mark.parametrize("chunk_rows", [1, 7, 100])
def test_stream_equals_locate_on_long_actions(short_action_model, chunk_rows):
    actions = [(0, 130, 0), (100, 400, 1), (404, 420, 1), (450, 500, 2), (520, 700, 3)]
    rows = SyntheticFeatureGenerator(4, 64).generate_features(
        actions, 700, np.random.default_rng(0)
    )
    stream = short_action_model.stream()
    chunks = np.split(rows, range(chunk_rows, len(rows), chunk_rows))
    segments = [segment for chunk in chunks for segment in stream.push(chunk)] + stream.close()
    assert_segments_close(segments, short_action_model.locate(rows))


def test_each_action_gives_one_segment(short_action_model):
    rng = np.random.default_rng(2)
    actions = sample_timeline(4000, 4, rng, (8, 24), 0)
    rows = SyntheticFeatureGenerator(4, 64).generate_features(actions, 4000, rng)
    segments = locate_in_rows(short_action_model, rows)
    overlap_counts = [
        sum(segment.start < end and segment.end > start for segment in segments)
        for start, end, _ in actions
    ]
    assert overlap_counts == [1] * len(actions)
    assert len(segments) <= 1.03 * len(actions)


@pytest.fixture(scope="module")
def detector_outputs(get_model):
    """The outputs of the exported graph, which folds in the standardization, and of `forward`."""
    model = get_model("localization")
    rows, network = (
        np.load(model.input_path),
        load_network(model.directory, read_manifest(model.directory)),
    )
    classes, starts, ends = (
        network(torch.tensor(rows)[None], torch.ones(1, len(rows)))[0].sigmoid().numpy()
    )
    return SimpleNamespace(
        actual=load(model.directory).runners["detector"].run({"features": rows}),
        expected={"classes": classes, "starts": starts, "ends": ends},
    )


@pytest.mark.parametrize("name", ["starts", "ends"])
def test_exported_hazards_match_forward_pass(detector_outputs, name):
    np.testing.assert_allclose(
        detector_outputs.actual[name], detector_outputs.expected[name], atol=1e-4
    )


def test_exported_classes_match_forward_pass_on_foreground_rows(detector_outputs):
    actual, expected = detector_outputs.actual["classes"], detector_outputs.expected["classes"]
    is_foreground = expected.max(0) > 0.8  # The graph attenuates the other rows.
    assert is_foreground.any()
    np.testing.assert_allclose(actual[:, is_foreground], expected[:, is_foreground], atol=1e-4)

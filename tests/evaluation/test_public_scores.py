"""Scores on the public data sets' label and prediction files."""

import json

import pytest

from tests.data.public_files import parametrize_public_files
from tvdeploy.data.reading import read_labels
from tvdeploy.evaluation import evaluate


@pytest.fixture(autouse=True)
def enter_annotation_directory(real_data, monkeypatch):
    monkeypatch.chdir(real_data / "annotations")


@parametrize_public_files
def test_ground_truth_as_predictions_scores_near_100(tmp_path, file):
    results = {
        name: [
            {"segment": [annotation.start, annotation.end], "label": annotation.label, "score": 1}
            for annotation in video.annotations
        ]
        for name, video in read_labels(file.name, **file.options).videos.items()
    }
    path = tmp_path / "predictions.json"
    path.write_text(json.dumps({"results": results}))
    # The score is below 100 if a sentence has two spans, or if two clicks have the same time.
    assert evaluate(file.name, predictions=path, **file.options).primary_score > 96


def test_thumos_map_equals_published_values():
    scores = evaluate("thumos-truth.json", subset="test", predictions="thumos-detections.json")
    expected = [69.09, 63.13, 54.25, 44.59, 33.94, 23.28, 12.47, 42.96]
    assert list(scores.metrics.values()) == pytest.approx(expected, abs=0.01)


def test_qvhighlights_recall_equals_published_values():
    scores = evaluate("qvhighlights-val.jsonl", predictions="qvhighlights-predictions.jsonl")
    actual = [scores.metrics["R1@0.5"], scores.metrics["R1@0.7"]]
    assert actual == pytest.approx([53.94, 34.84], abs=0.005)

"""The backbone as an export: reduced precision under the accuracy check, and engines."""

import shutil

import numpy as np
import onnx
import pytest

from tvdeploy.evaluation import evaluate
from tvdeploy.export import export, workloads
from tvdeploy.runtime import load
from tvdeploy.video import extract_features


def embed_video(video_model, precision):
    extractor = load(video_model.directory, "onnx", precision).extractor
    return extractor.extract_features(video_model.input_path, 0.5)


def test_fp32_backbone_uses_only_standard_float_operators(shared_video_model):
    graph = onnx.load(next(shared_video_model.directory.rglob("backbone.onnx"))).graph
    assert {node.domain for node in graph.node} == {""}
    assert not [node for node in graph.node if "uantize" in node.op_type]


@pytest.mark.parametrize(("precision", "max_error"), [("fp16", 0.01), ("int8", 0.1)])
def test_reduced_backbone_is_used_and_approximates_fp32(video_model, precision, max_error):
    report = export(video_model.directory, precision=precision, max_drop=100).report.backbone
    assert report.reduced_mac_fraction > 0.5
    assert report.size_mb.reduced < 0.7 * report.size_mb.fp32
    actual, expected = (embed_video(video_model, name) for name in (precision, "fp32"))
    assert 0 < np.linalg.norm(actual - expected) / np.linalg.norm(expected) < max_error


def test_backbone_report_matches_evaluation_on_videos(video_model, tmp_path):
    root = video_model.data_directory
    features = shutil.copytree(root / "videos-features", tmp_path / "videos-features")
    extract_features(video_model.input_path, features)
    options = {"features": features, "val_subset": "val", "max_drop": 100}
    report = export(video_model.directory, precision="int8", **options).report.backbone
    fp32_map, int8_map = (
        evaluate(
            root / "labels.csv",
            features=root / "videos",
            subset="val",
            model=video_model.directory,
            precision=precision,
        ).metrics["mAP"]
        for precision in ("fp32", "int8")
    )
    assert (report.metric_name, report.accuracy.fp32) == ("mAP", pytest.approx(fp32_map, abs=0.01))
    assert report.accuracy.reduced <= int8_map + 0.01


def test_backbone_stays_fp32_when_it_exceeds_budget(video_model, monkeypatch):
    def score_backbone_below_budget(expected, actual, min_score):
        return 90.0 if "take0.npy" in expected else 100.0

    monkeypatch.setattr(workloads, "compute_agreement", score_backbone_below_budget)
    report = export(video_model.directory, precision="int8").report
    assert report.backbone is None
    assert "loses at least 10.00 points" in report.backbone_fp32_reason
    np.testing.assert_array_equal(*(embed_video(video_model, p) for p in ("int8", "fp32")))


def test_backbone_stays_fp32_without_videos(video_model, tmp_path):
    features = shutil.copytree(
        video_model.data_directory / "videos-features", tmp_path / "features"
    )
    (features / "tvdeploy-videos.json").unlink()
    report = export(video_model.directory, precision="int8", features=features, max_drop=100).report
    assert report.network and "tvdeploy features" in report.backbone_fp32_reason


def test_export_accepts_video_directory_as_features(video_model):
    assert (
        export(video_model.directory, features=video_model.data_directory / "videos").name
        == "onnx-fp32"
    )


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_export_builds_backbone_engine(video_model, precision):
    result = export(video_model.directory, engine="trt", precision=precision, max_drop=100)
    assert {"backbone.engine", "detector.engine"} <= result.artifact.files.keys()
    assert (result.report.backbone is None) == (precision == "fp32")

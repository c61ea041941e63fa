"""Directories that release 0.1.0 wrote. See fixtures/format-1/README.md."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from tests.support import PROJECT_ROOT, assert_segments_close, rewrite_manifest, snapshot_directory
from tvdeploy.export import export
from tvdeploy.runtime import Segment, TvdeployError, load
from tvdeploy.runtime.model_store import read_manifest
from tvdeploy.training import train
from tvdeploy.video import extract_features

FIXTURE_DIRECTORY = PROJECT_ROOT / "tests/fixtures/format-1"
ARCHIVE_PATH = FIXTURE_DIRECTORY / "recipes.tar.xz"
with tarfile.open(ARCHIVE_PATH) as archive:
    CASES = json.load(archive.extractfile("expected.json"))
for task in ("localization", "grounding"):
    stored = json.loads((FIXTURE_DIRECTORY / f"{task}.json").read_text())
    CASES.append({"model": task, "precision": "fp32", "input": "features/video.npy", **stored})
EXPORT_OPTIONS = {
    task: {"features": "features", "val": "sentences.json"}
    for task in ("localization", "grounding")
}
each_case = pytest.mark.parametrize(
    "case", CASES, ids=lambda case: f"{case['model']}-{case['precision']}-{case['input'][-3:]}"
)


@pytest.fixture(scope="module")
def extracted_fixtures(tmp_path_factory):
    directory = shutil.copytree(FIXTURE_DIRECTORY, tmp_path_factory.mktemp("format") / "1")
    shutil.unpack_archive(ARCHIVE_PATH, directory, filter="data")
    return directory


@pytest.fixture(autouse=True)
def enter_fixture_copy(extracted_fixtures, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(extracted_fixtures, tmp_path / "fixtures"))


def assert_expected_segments(case):
    model = load(case["model"], "onnx", case["precision"])
    actual = model.predict_segments(case["input"], case["queries"])
    expected = [Segment(*fields) for fields in case["segments"]]
    # Integer kernels turn a last-bit difference between processors into a quantization step.
    is_quantized = case["precision"] != "fp32" or case["input"].endswith(".mp4")
    assert_segments_close(actual, expected, tolerance=2e-2 if is_quantized else 1e-3)


@each_case
def test_format_1_model_returns_released_segments(case):
    assert_expected_segments(case)


@each_case
def test_format_1_model_returns_released_segments_after_export(case):
    options = EXPORT_OPTIONS.get(case["model"], {})
    export(case["model"], precision=case["precision"], max_drop=100, **options)
    assert json.loads(Path(case["model"], "manifest.json").read_text())["format_version"] == 2
    assert_expected_segments(case)


def test_format_1_grounding_model_returns_short_moments_of_long_video():
    case = next(case for case in CASES if case["model"] == "grounding")
    model, rows = load("grounding"), np.load(case["input"])
    moments = model.predict_segments(np.tile(rows, (40, 1)), case["queries"])
    assert 0 < max(moment.end - moment.start for moment in moments) <= len(rows) * model.row_seconds


@pytest.mark.parametrize("model", ["localization-int8", "localization-backbone"])
def test_format_1_graphs_build_engines(model):
    artifact = export(model, engine="trt", precision="int8", max_drop=100).artifact
    assert [name for name in artifact.files if name.endswith(".engine")] == ["detector.engine"]


def test_load_does_not_modify_format_1_directory():
    expected = snapshot_directory(Path("localization-backbone"))
    load("localization-backbone").locate("videos/take0.mp4")
    assert snapshot_directory(Path("localization-backbone")) == expected


def test_migration_keeps_export_report():
    stored = json.loads(Path("localization-int8/manifest.json").read_text())["exports"][-1][
        "report"
    ]
    report = read_manifest(Path("localization-int8")).exports[-1].report.network
    assert (report.metric_name, report.reduced_mac_fraction) == ("mAP", stored["lowered_share"])
    assert [report.accuracy.fp32, report.accuracy.reduced] == stored["accuracy"]


@pytest.mark.parametrize("change", [{"task": 3}, {"exports": [{}]}, {"backbone": {"name": "x"}}])
def test_malformed_format_1_manifest_is_reported_as_corrupted(change):
    rewrite_manifest(Path("localization"), lambda body: body.update(change))
    with pytest.raises(TvdeployError, match="truncated or altered"):
        load("localization")


def test_format_1_feature_directory_extracts_with_center_crop():
    shutil.copy("videos/take0.mp4", "copy.mp4")
    actual = np.load(extract_features("copy.mp4", "videos-features").files["copy"])
    np.testing.assert_allclose(actual, np.load("videos-features/take0.npy"), atol=0.02)


def test_format_1_feature_directory_trains_model_that_reads_videos():
    train("videos-features", "segments.csv", model="new", set={"hidden": 16, "blocks": 3})
    export("new")
    model = load("new")
    expected = model.locate("videos-features/take0.npy")
    assert_segments_close(model.locate("videos/take0.mp4"), expected, tolerance=2e-2)

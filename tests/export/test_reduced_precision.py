"""The fp16 and int8 exports: the accuracy check, its data and its report."""

import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import RECIPE_OPTIONS, snapshot_directory, train_on_dataset
from tvdeploy.evaluation import evaluate
from tvdeploy.export import export, workloads
from tvdeploy.runtime import load
from tvdeploy.runtime.model_store import read_manifest


@pytest.fixture(
    scope="module",
    params=list(product(["localization", "grounding"], ["fp16", "int8"])),
    ids="-".join,
)
def reduced_export(get_model, tmp_path_factory, request):
    recipe_name, precision = request.param
    source = get_model(recipe_name)
    directory = shutil.copytree(source.directory, tmp_path_factory.mktemp("reduced") / "model")
    export(directory, precision=precision, val=source.truth)
    report = read_manifest(directory).exports[-1].report.network
    return SimpleNamespace(
        model=replace(source, directory=directory), precision=precision, report=report
    )


def test_stored_accuracy_matches_evaluation(reduced_export):
    model, accuracy = reduced_export.model, reduced_export.report.accuracy
    options = {"truth": model.truth, "features": model.features, "model": model.directory}
    fp32_score, reduced_score = (
        evaluate(**options, precision=precision).primary_score
        for precision in ("fp32", reduced_export.precision)
    )
    assert accuracy.fp32 == pytest.approx(fp32_score, abs=0.01)
    assert fp32_score - 0.51 <= accuracy.reduced <= reduced_score + 0.01


def test_reduced_graphs_are_smaller(reduced_export):
    assert reduced_export.report.size_mb.reduced < reduced_export.report.size_mb.fp32


def test_load_selects_requested_precision(reduced_export):
    model = load(reduced_export.model.directory, precision=reduced_export.precision)
    assert model.description == f"onnx-{reduced_export.precision} on cpu"


@pytest.mark.parametrize("recipe_name", RECIPE_OPTIONS)
def test_int8_export_without_labels_measures_agreement(copy_model, recipe_name):
    report = export(copy_model(recipe_name).directory, precision="int8", max_drop=30).report.network
    assert (report.metric_name, report.accuracy.fp32) == ("agreement", 100)
    assert report.reduced_mac_fraction > 0.6


def test_failed_accuracy_check_leaves_model_unchanged(copy_model, run_cli, monkeypatch):
    directory = copy_model("localization").directory
    snapshot = snapshot_directory(directory)
    monkeypatch.setattr(
        workloads, "compute_agreement", lambda expected, actual, _: 100.0 * (actual == expected)
    )
    output = run_cli("export", "--model", directory, "--precision", "int8", status=2)
    assert "exceeds --max-drop 0.5; the model is unchanged" in output.err
    assert snapshot_directory(directory) == snapshot


def test_export_uses_recorded_validation_labels_with_moved_features(localization_dataset, tmp_path):
    directory = tmp_path / "model"
    train_on_dataset(
        localization_dataset, directory, epochs=4, val=localization_dataset / "truth.json"
    )
    features = shutil.copytree(localization_dataset / "features", tmp_path / "moved")
    assert (
        export(directory, precision="int8", features=features).report.network.metric_name == "mAP"
    )


def test_eval_suggests_close_match_for_unknown_label(get_model, run_cli):
    model = get_model("localization")
    Path("truth.json").write_text(model.truth.read_text().replace('"pour"', '"pours"'))
    options = ["--model", model.directory, "--features", model.features, "--truth", "truth.json"]
    assert "'pours'. Did you mean 'pour'" in run_cli("eval", *options).err


@pytest.mark.parametrize(
    "arguments", [["eval", "--truth"], ["export", "--precision", "int8", "--val"]]
)
def test_command_rejects_labels_that_are_all_unknown(copy_model, run_cli, arguments):
    model = copy_model("localization")
    Path("truth.json").write_text(model.truth.read_text().replace('"label": "', '"label": "x'))
    options = ["--model", model.directory, "--features", model.features]
    assert "not in training" in run_cli(*arguments, "truth.json", *options, status=2).err

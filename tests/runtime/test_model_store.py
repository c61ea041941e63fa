import json
import shutil

import pytest

from tests.support import assert_segments_close, rewrite_manifest
from tvdeploy.export import export
from tvdeploy.runtime import TvdeployError, load
from tvdeploy.runtime.model_store import lock_model_directory


@pytest.mark.parametrize(
    "name", ["query.onnx", "weights.safetensors", "vectors.npy", "tokenizer.json", "manifest.json"]
)
@pytest.mark.parametrize(
    "corrupt_bytes",
    [lambda data: data[: len(data) // 2], lambda data: data.replace(b"1", b"3", 1)],
    ids=["truncated", "altered"],
)
def test_load_names_corrupted_file(copy_model, name, corrupt_bytes):
    directory = copy_model("grounding").directory
    (path,) = directory.rglob(name)
    path.write_bytes(corrupt_bytes(path.read_bytes()))
    with pytest.raises(TvdeployError, match=f"{name} is truncated or altered"):
        load(directory)


def test_load_accepts_reformatted_manifest(copy_model):
    path = copy_model("grounding").directory / "manifest.json"
    body = json.loads(path.read_text())
    path.write_text(json.dumps(body, sort_keys=True, indent=1), newline="\r\n")
    assert load(path.parent).width == 32


def test_load_rejects_newer_format_version(copy_model):
    path = copy_model("localization").directory / "manifest.json"
    path.write_text(json.dumps({"format_version": 3, "something": "new"}))
    with pytest.raises(TvdeployError, match="version 3 is newer.*upgrade"):
        load(path.parent)


def test_load_rejects_symlink_outside_model_directory(copy_model, tmp_path):
    directory = copy_model("localization").directory
    (artifact_directory,) = directory.glob("onnx-*")
    artifact_directory.symlink_to(shutil.move(artifact_directory, tmp_path / "outside"))
    with pytest.raises(TvdeployError, match="outside the model directory"):
        load(directory)


@pytest.mark.parametrize("is_absolute", [False, True])
def test_load_rejects_artifact_path_outside_model_directory(copy_model, tmp_path, is_absolute):
    directory = copy_model("localization").directory
    shutil.move(next(directory.glob("onnx-*")), tmp_path / "outside")
    path = str(tmp_path / "outside") if is_absolute else "../outside"
    rewrite_manifest(directory, lambda body: body["exports"][0]["artifact"].update(directory=path))
    with pytest.raises(TvdeployError, match="manifest.json is truncated or altered"):
        load(directory)


def test_load_rejects_export_of_other_weights(copy_model):
    directory = copy_model("localization").directory
    rewrite_manifest(directory, lambda body: body["exports"][0].update(weights_sha256="0" * 64))
    with pytest.raises(TvdeployError, match="other weights"):
        load(directory)


def test_load_needs_neither_weights_nor_training_data(copy_model, tmp_path):
    trained_model = copy_model("localization")
    directory, missing_path = trained_model.directory, str(tmp_path / "missing")
    expected = load(directory).locate(trained_model.input_path)
    next(directory.rglob("*.safetensors")).unlink()
    rewrite_manifest(directory, lambda body: body["data"].update(features=[missing_path]))
    assert load(directory).locate(trained_model.input_path) == expected


def test_loaded_model_works_after_its_export_is_replaced(copy_model):
    trained_model = copy_model("localization-paper")
    model = load(trained_model.directory)
    export(trained_model.directory)
    expected = load(trained_model.directory).locate(trained_model.input_path)
    assert_segments_close(model.locate(trained_model.input_path), expected)


def test_export_rejects_locked_directory(copy_model):
    directory = copy_model("localization").directory
    with (
        lock_model_directory(directory),
        pytest.raises(TvdeployError, match="another tvdeploy command"),
    ):
        export(directory)

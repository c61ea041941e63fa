"""Export selection, and the lifetime of a loaded model's backbone."""

import dataclasses
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from msgspec.structs import replace

from tvdeploy.export import export
from tvdeploy.runtime import TvdeployError, load, loading
from tvdeploy.runtime.backends import onnx_runtime
from tvdeploy.runtime.backends.runner import TensorSpec
from tvdeploy.runtime.model_store import read_manifest


@pytest.mark.parametrize(
    ("precisions", "device", "expected"),
    [
        (["fp32", "fp16"], None, "fp32"),
        (["fp32", "int8", "fp16"], "cpu", "int8"),
        (["fp32", "int8"], "cuda", "fp32"),
        (["fp32", "fp16", "int8"], "cuda:1", "fp16"),
        (["fp16"], "cpu", "fp16"),
    ],
)
def test_load_selects_precision_that_suits_device(
    get_model, monkeypatch, precisions, device, expected
):
    directory = get_model("localization").directory
    manifest = read_manifest(directory)
    exports = tuple(replace(manifest.exports[0], precision=precision) for precision in precisions)
    model = load(directory)

    def load_export(directory, manifest, export, files, device, thread_count):
        return dataclasses.replace(model, export_name=export.name, device=device)

    monkeypatch.setattr(loading, "read_manifest", lambda _: replace(manifest, exports=exports))
    monkeypatch.setattr(loading, "load_export", load_export)
    selected = load(directory, device=device)
    assert (selected.export_name, str(selected.device)) == (f"onnx-{expected}", device or "cpu")


def test_closed_model_raises_error(get_model):
    model = load(get_model("localization").directory)
    model.close()
    with pytest.raises(TvdeployError, match="closed"):
        model.locate(get_model("localization").input_path)


def test_backbone_loads_after_working_directory_changes(video_model, monkeypatch, tmp_path):
    expected = load(video_model.directory).locate(video_model.input_path)
    monkeypatch.chdir(tmp_path)
    model = load(video_model.directory.name)
    monkeypatch.chdir(video_model.data_directory)
    assert model.locate(video_model.input_path) == expected != []


def test_backbone_loads_after_model_directory_is_deleted(video_model):
    expected = load(video_model.directory).locate(video_model.input_path)
    model = load(video_model.directory)
    shutil.rmtree(video_model.directory)
    assert model.locate(video_model.input_path) == expected != []


def test_backbone_loads_once_for_concurrent_calls(shared_video_model, monkeypatch):
    model, create_session, sessions = (
        load(shared_video_model.directory),
        onnx_runtime.create_session,
        [],
    )

    def record_session(*arguments):
        sessions.append(create_session(*arguments))
        return sessions[-1]

    monkeypatch.setattr(onnx_runtime, "create_session", record_session)
    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(model.locate, [shared_video_model.input_path] * 8))
    assert len(sessions) == 1
    assert results == [model.locate(shared_video_model.input_path)] * 8


def test_corrupted_backbone_is_named(video_model):
    (path,) = video_model.directory.rglob("backbone.onnx")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(TvdeployError, match="backbone.onnx is truncated or altered"):
        load(video_model.directory).locate(video_model.input_path)


def test_backbone_runner_reports_tensor_specs(shared_video_model):
    runner = load(shared_video_model.directory).extractor.runner
    shape = ("frames", "height", "width", 3)
    assert runner.input_specs == [TensorSpec("frames", np.dtype(np.uint8), shape)]
    assert [(spec.name, spec.dtype) for spec in runner.output_specs] == [("features", np.float32)]


def test_export_rejects_cpu_device_for_engines(shared_video_model):
    with pytest.raises(TvdeployError, match="for a GPU; remove device='cpu'"):
        export(shared_video_model.directory, engine="trt", device="cpu")

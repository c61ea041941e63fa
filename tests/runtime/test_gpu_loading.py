"""Loading on a GPU, with real engine files and a fake driver."""

from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

from tests.runtime.fake_tensorrt import FakeCudaBindings, FakeEngine, FakeRuntimeConfig, trt
from tests.support import assert_segments_close
from tvdeploy.benchmark.synthetic_videos import write_panning_video
from tvdeploy.export import export
from tvdeploy.runtime import TvdeployError, load
from tvdeploy.runtime.backends import cuda, tensorrt
from tvdeploy.runtime.backends.runner import intercept_runner
from tvdeploy.runtime.video import extraction
from tvdeploy.video import extract_features

requires_rtx = pytest.mark.skipif(trt.__name__ != "tensorrt_rtx", reason="needs TensorRT-RTX")


@pytest.fixture
def fake_driver(monkeypatch, tmp_path):
    bindings = FakeCudaBindings()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(cuda, "import_optional", lambda *_: bindings)
    return bindings


@pytest.fixture
def fake_gpu(video_model, monkeypatch, request):
    """A model with real engine files, for which the runtime returns fake engines."""
    directory = video_model.directory
    export(directory, engine="trt")
    bindings = request.getfixturevalue("fake_driver")
    limits = {"rows": 4096, "frames": 256, "height": 128, "width": 128}
    engines = {
        name: FakeEngine(next(directory.rglob(f"{name}.onnx")).read_bytes(), bindings, limits)
        for name in ("detector", "backbone")
    }
    names = {path.read_bytes(): path.stem for path in directory.rglob("*.engine")}
    runtime = SimpleNamespace(deserialize_cuda_engine=lambda content: engines[names[content]])
    monkeypatch.setattr(tensorrt, "_get_runtime", lambda _: runtime)
    return SimpleNamespace(**vars(video_model), bindings=bindings, engines=engines)


@pytest.fixture
def fake_cuda_provider(fake_driver, monkeypatch):
    """Runs sessions on the CPU, and records the providers that they requested."""
    requested_providers, session_class = [], onnxruntime.InferenceSession

    def create_session(graph, options, providers, **_):
        requested_providers.extend(providers)
        session = session_class(graph, options, ["CPUExecutionProvider"])
        session.get_providers = lambda: ["CUDAExecutionProvider"]
        return session

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime, "InferenceSession", create_session)
    return requested_providers


def test_engines_return_cpu_segments_from_video(fake_gpu):
    model = load(fake_gpu.directory)
    assert model.description == "trt-fp32 on cuda"
    assert_segments_close(
        model.locate(fake_gpu.input_path),
        load(fake_gpu.directory, "onnx").locate(fake_gpu.input_path),
    )
    assert fake_gpu.engines["backbone"].shapes["frames"][0] > 16  # In one large batch.


def test_engines_use_requested_device_index(fake_gpu):
    load(fake_gpu.directory, device="cuda:1").locate(fake_gpu.input_path)
    assert set(fake_gpu.bindings.device_indices) == {1}


def test_load_rejects_device_index_out_of_range(fake_gpu):
    with pytest.raises(TvdeployError, match="cuda:2 does not exist.*cuda:0 to cuda:1"):
        load(fake_gpu.directory, "trt", device="cuda:2")


@pytest.mark.parametrize("graph_name", ["detector", "backbone"])
def test_load_rejects_engine_with_wrong_outputs(fake_gpu, graph_name):
    engine = fake_gpu.engines[graph_name]
    correct = engine.runner
    engine.runner = intercept_runner(
        correct, lambda inputs: {name: 1.02 * x for name, x in correct.run(inputs).items()}
    )
    with pytest.raises(TvdeployError, match=f"{graph_name} graph differs from its reference"):
        load(fake_gpu.directory)


def test_load_suggests_rebuild_for_engine_of_another_gpu(fake_gpu):
    fake_gpu.engines["detector"] = None
    with pytest.raises(TvdeployError, match="cannot load.*rebuild"):
        load(fake_gpu.directory, "trt")


def test_load_suggests_rebuild_for_engine_of_another_version(fake_gpu, monkeypatch):
    monkeypatch.setattr(trt, "__version__", "0.1")
    with pytest.raises(TvdeployError, match="this is 0.1.*rebuild"):
        load(fake_gpu.directory, "trt")


def test_load_reports_failure_to_create_context(fake_gpu):
    fake_gpu.engines["detector"].create_execution_context = lambda *_: None
    with pytest.raises(TvdeployError, match="could not create a context"):
        load(fake_gpu.directory, "trt")


@requires_rtx
def test_fake_runtime_config_has_only_tensorrt_members():
    members = {name for name in vars(FakeRuntimeConfig) if not name.startswith("_")}
    assert members <= {*dir(trt.IRuntimeConfig), *dir(trt.IRuntimeCache)}


@requires_rtx
def test_rtx_leaves_cuda_graphs_to_library(fake_gpu):
    model = load(fake_gpu.directory)
    for _ in range(4):
        model.locate(np.ones((40, model.width)))
    strategy = fake_gpu.engines["detector"].runtime_config.cuda_graph_strategy
    assert strategy == trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
    assert not fake_gpu.bindings.call_counts["cudaStreamBeginCapture"]


@requires_rtx
def test_rtx_kernels_persist_for_next_load(fake_gpu):
    model, engine = load(fake_gpu.directory), fake_gpu.engines["backbone"]
    engine.runtime_config.content = b"specialized kernels"
    model.close()
    load(fake_gpu.directory)
    assert engine.runtime_config.attached_cache.loaded_content == b"specialized kernels"


@requires_rtx
def test_rtx_loads_without_writable_cache(fake_gpu, tmp_path):
    (tmp_path / "cache").write_text("a file blocks the directory")
    assert load(fake_gpu.directory, "trt").locate(fake_gpu.input_path)


def test_cuda_provider_runs_backbone_on_requested_device(shared_video_model, fake_cuda_provider):
    assert load(shared_video_model.directory, device="cuda:1").locate(shared_video_model.input_path)
    assert [settings["device_id"] for _, settings in fake_cuda_provider] == [1, 1]


def test_extract_features_uses_requested_device(
    shared_video_model, tiny_backbone, fake_cuda_provider, tmp_path
):
    extract_features(
        shared_video_model.input_path, tmp_path, backbone=tiny_backbone, device="cuda:1"
    )
    assert fake_cuda_provider[-1][1]["device_id"] == 1


def test_cuda_runner_reports_failure(get_model, fake_cuda_provider):
    runner = load(get_model("localization").directory, device="cuda").runners["detector"]
    with pytest.raises(TvdeployError, match="failed on the GPU"):
        runner.run({"features": np.ones((4, 3), np.float32)})


def test_cuda_provider_fallback_is_error(get_model, fake_cuda_provider, monkeypatch):
    directory = get_model("localization").directory
    cpu_session = SimpleNamespace(get_providers=lambda: ["CPUExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *_, **__: cpu_session)
    with pytest.raises(TvdeployError, match="cuDNN 9 did not load"):
        load(directory, device="cuda")


def test_cuda_provider_names_missing_driver(get_model, fake_driver, fake_cuda_provider):
    fake_driver.failing_calls.add("cudaGetDeviceCount")
    with pytest.raises(TvdeployError, match="no NVIDIA driver"):
        load(get_model("localization").directory, device="cuda")


@pytest.mark.parametrize(
    ("device", "cpu_count", "height", "expected"),
    [
        ("cuda:1", 2, 720, 1),
        ("cuda:1", 16, 720, None),
        ("cuda:1", 2, 360, None),
        ("cpu", 2, 720, None),
    ],
)
def test_nvdec_is_selected_for_large_frames_on_few_cores(
    shared_video_model,
    fake_cuda_provider,
    monkeypatch,
    tmp_path,
    device,
    cpu_count,
    height,
    expected,
):
    monkeypatch.setattr(extraction, "get_cpu_count", lambda: cpu_count)
    monkeypatch.setattr(extraction, "read_input_images", lambda *arguments: arguments[-1])
    extractor = load(shared_video_model.directory, device=device).extractor
    assert (
        extractor.read_images(write_panning_video(tmp_path / "a.mp4", height, 0.1), 0.5) == expected
    )

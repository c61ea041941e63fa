"""The TensorRT runner's buffers, streams and CUDA graphs on a real driver, with a fake engine."""

import dataclasses
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from cuda.bindings import runtime as real_bindings

from tests.runtime.fake_tensorrt import FakeEngine, trt
from tests.support import RECIPE_OPTIONS, assert_segments_close, concatenate_videos
from tvdeploy.runtime import TvdeployError, load
from tvdeploy.runtime.backends.cuda import CudaApi
from tvdeploy.runtime.backends.runner import intercept_runner
from tvdeploy.runtime.backends.tensorrt_runner import TensorRtRunner
from tvdeploy.runtime.model_store import read_manifest
from tvdeploy.runtime.reference_outputs import SAMPLES_FILE, check_reference_outputs
from tvdeploy.runtime.tasks import BatchLimits
from tvdeploy.training.network_loading import load_network

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU"),
]
each_recipe = pytest.mark.parametrize("recipe_name", RECIPE_OPTIONS)


class CountingCudaBindings:
    def __init__(self):
        self.call_counts = Counter()

    def __getattr__(self, name):
        self.call_counts[name] += 1
        return getattr(real_bindings, name)


class TorchEngine(FakeEngine):
    """Enqueues the PyTorch kernels of `function` on the caller's stream and buffers."""

    def __init__(self, function, *arguments):
        super().__init__(*arguments)
        self.function = function

    def view_tensor(self, name, shape):
        interface = {"shape": shape, "typestr": "<f4", "data": (self.addresses[name], False)}
        return torch.as_tensor(
            SimpleNamespace(__cuda_array_interface__={**interface, "version": 2})
        )

    @torch.inference_mode()
    def execute_async_v3(self, stream):
        output_names = list(self.specs)[len(self.inputs) :]
        try:
            with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
                inputs = [self.view_tensor(name, self.shapes[name]) for name in self.inputs]
                for name, value in zip(output_names, self.function(*inputs), strict=True):
                    self.view_tensor(name, tuple(value.shape)).copy_(value)
        except RuntimeError:
            return False
        return True


def create_gpu_backend(model_directory, limits):
    """Return the engines and runners by graph name, and their shared CUDA call counts."""
    manifest, bindings = read_manifest(model_directory), CountingCudaBindings()
    axis_limits, engines, runners = manifest.task.get_axis_limits(limits), {}, {}
    for name, graph in load_network(model_directory, manifest).cuda().define_graphs().items():
        serialized = next(model_directory.glob(f"onnx-fp32*/{name}.onnx")).read_bytes()
        engines[name] = engine = TorchEngine(graph.function, serialized, bindings, axis_limits)
        runners[name] = TensorRtRunner(trt, engine, engine, CudaApi(bindings))
    return SimpleNamespace(engines=engines, runners=runners, call_counts=bindings.call_counts)


@pytest.fixture(autouse=True)
def disable_tf32():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture
def detector(get_model, localization_dataset):
    directory, rows = (
        get_model("localization").directory,
        concatenate_videos(localization_dataset, 12),
    )
    backend = create_gpu_backend(directory, BatchLimits(rows=4096, seeds=1, queries=1))
    runners = backend.runners["detector"], load(directory).runners["detector"]

    def check_rows(start, stop):
        inputs = {"features": rows[start:stop]}
        actual, expected = (list(runner.run(inputs).values()) for runner in runners)
        np.testing.assert_allclose(actual, expected, atol=1e-3)

    return SimpleNamespace(
        call_counts=backend.call_counts, engine=backend.engines["detector"], check_rows=check_rows
    )


@each_recipe
def test_gpu_segments_match_cpu_with_graph_capture(get_model, recipe_name):
    trained_model, limits = get_model(recipe_name), BatchLimits(rows=300, seeds=4, queries=2)
    backend, cpu_model = (
        create_gpu_backend(trained_model.directory, limits),
        load(trained_model.directory),
    )
    gpu_model = dataclasses.replace(cpu_model, runners=backend.runners, batch_limits=limits)
    inputs = concatenate_videos(trained_model.data_directory, 3), trained_model.queries
    expected = cpu_model.predict_segments(*inputs)
    for _ in range(5):
        assert_segments_close(gpu_model.predict_segments(*inputs), expected)
    assert backend.call_counts["cudaStreamBeginCapture"]


@each_recipe
def test_reference_check_distinguishes_correct_and_biased_gpu_outputs(get_model, recipe_name):
    directory = get_model(recipe_name).directory
    runners = create_gpu_backend(directory, BatchLimits()).runners
    samples_path = next(directory.glob(f"onnx-fp32*/{SAMPLES_FILE}"))
    check_reference_outputs(samples_path, runners, "fp32")
    graph_name, runner = runners.popitem()
    runners[graph_name] = intercept_runner(
        runner, lambda inputs: {name: 1.02 * value for name, value in runner.run(inputs).items()}
    )
    with pytest.raises(TvdeployError, match="differs from its reference outputs"):
        check_reference_outputs(samples_path, runners, "fp32")


def test_cuda_graph_is_captured_once_per_shape_change(detector):
    for row_count in (40, 3000, 40):
        for start in range(6):
            detector.check_rows(start, start + row_count)
    expected = {
        "cudaGraphInstantiate": 3,
        "cudaGraphLaunch": 12,
        "cudaGraphExecDestroy": 2,
        "cudaMalloc": 4,
    }
    assert {name: detector.call_counts[name] for name in expected} == expected


def test_runner_works_when_engine_invalidates_capture(detector):
    run_network = detector.engine.function

    def synchronize_and_run(features):
        features.sum().item()
        return run_network(features)

    detector.engine.function = synchronize_and_run
    for start in range(6):
        detector.check_rows(start, start + 40)
    counts = detector.call_counts
    assert (counts["cudaStreamBeginCapture"], counts["cudaGraphLaunch"]) == (1, 0)


def test_concurrent_calls_return_correct_outputs(detector):
    for _ in range(2):
        detector.check_rows(0, 20)
    with ThreadPoolExecutor(8) as executor:
        list(
            executor.map(
                lambda start: detector.check_rows(start, start + 20 + start // 50), range(400)
            )
        )
    assert detector.call_counts["cudaGraphLaunch"]

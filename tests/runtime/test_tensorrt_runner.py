"""The TensorRT runner's shapes, buffers, CUDA graphs and failures, against fakes."""

import dataclasses
import gc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from tests.runtime.fake_tensorrt import FakeCudaBindings, FakeEngine, trt
from tests.support import RECIPE_OPTIONS, assert_segments_close, concatenate_videos
from tvdeploy.runtime import TvdeployError, load
from tvdeploy.runtime.backends.cuda import CudaApi
from tvdeploy.runtime.backends.tensorrt_runner import TensorRtRunner
from tvdeploy.runtime.tasks import BatchLimits


def create_fake_runner(model_directory, graph_name, bindings, axis_limits):
    graph = next(model_directory.glob(f"onnx-fp32*/{graph_name}.onnx")).read_bytes()
    engine = FakeEngine(graph, bindings, axis_limits)
    return engine, TensorRtRunner(trt, engine, engine, CudaApi(bindings))


@pytest.fixture
def detector(get_model):
    bindings, model = FakeCudaBindings(), get_model("localization")
    engine, runner = create_fake_runner(model.directory, "detector", bindings, {"rows": 400})
    rows, reference = np.load(model.input_path), load(model.directory).runners["detector"]

    def check_rows(start, stop):
        inputs = {"features": rows[start:stop]}
        np.testing.assert_equal(runner.run(inputs), reference.run(inputs))

    return SimpleNamespace(bindings=bindings, engine=engine, runner=runner, check_rows=check_rows)


def test_fake_engine_has_only_tensorrt_methods():
    methods = {name for name in vars(FakeEngine) if not name.startswith("_")}
    assert methods <= {*dir(trt.ICudaEngine), *dir(trt.IExecutionContext)}


@pytest.mark.parametrize("recipe_name", RECIPE_OPTIONS)
def test_model_splits_inputs_that_exceed_batch_limits(get_model, recipe_name):
    trained_model, limits = get_model(recipe_name), BatchLimits(rows=300, seeds=4, queries=2)
    model, bindings = load(trained_model.directory), FakeCudaBindings()
    axis_limits = model.task.get_axis_limits(limits)
    runners = {
        name: create_fake_runner(trained_model.directory, name, bindings, axis_limits)[1]
        for name in model.runners
    }
    rows = concatenate_videos(trained_model.data_directory, 3)
    queries = trained_model.queries and [*trained_model.queries, "a", "the c", "door"]
    gpu_model = dataclasses.replace(model, runners=runners, batch_limits=limits)
    assert_segments_close(
        gpu_model.predict_segments(rows, queries), model.predict_segments(rows, queries)
    )


def test_buffers_are_reused_for_smaller_input(detector):
    detector.check_rows(0, 100)
    expected = detector.bindings.call_counts["cudaMalloc"]
    detector.check_rows(0, 50)
    assert detector.bindings.call_counts["cudaMalloc"] == expected


def test_buffers_are_replaced_for_larger_input(detector):
    detector.check_rows(0, 100)
    expected = len(detector.bindings.allocations)
    detector.check_rows(0, 400)
    assert len(detector.bindings.allocations) == expected


def test_close_frees_buffers(detector):
    detector.check_rows(0, 100)
    detector.runner.close()
    assert not detector.bindings.allocations


def test_garbage_collection_frees_buffers(get_model):
    bindings, model = FakeCudaBindings(), get_model("localization")
    runner = create_fake_runner(model.directory, "detector", bindings, {"rows": 400})[1]
    runner.run({"features": np.load(model.input_path)})
    del runner
    gc.collect()
    assert not bindings.allocations


def test_repeated_shape_replays_cuda_graph_on_new_values(detector):
    for start in range(6):
        detector.check_rows(start, start + 40)
    counts = detector.bindings.call_counts
    assert (counts["cudaGraphInstantiate"], counts["cudaGraphLaunch"]) == (1, 4)


def test_new_shape_destroys_cuda_graph(detector):
    for stop in (40, 40, 40, 300, 40):
        detector.check_rows(0, stop)
    counts = detector.bindings.call_counts
    assert (counts["cudaGraphExecDestroy"], counts["cudaGraphLaunch"]) == (1, 1)


@pytest.mark.parametrize(
    "call", ["cudaStreamBeginCapture", "cudaStreamEndCapture", "cudaGraphInstantiate"]
)
def test_runner_works_when_capture_fails(detector, call):
    detector.bindings.failing_calls.add(call)
    for start in range(5):
        detector.check_rows(start, start + 40)
    counts = detector.bindings.call_counts
    assert (counts[call], counts["cudaGraphLaunch"]) == (1, 0)


@pytest.mark.parametrize(
    "call",
    ["cudaMalloc", "cudaMallocHost", "cudaMemcpyAsync", "cudaStreamSynchronize", "cudaGraphLaunch"],
)
def test_runner_recovers_after_cuda_error(detector, call):
    detector.bindings.failing_calls.add(call)
    with pytest.raises(TvdeployError, match=f"{call} failed"):
        for start in range(4):
            detector.check_rows(start, start + 40)
    detector.bindings.failing_calls.clear()
    detector.check_rows(5, 45)


@pytest.mark.parametrize(
    ("method", "result"),
    [
        ("set_input_shape", False),
        ("get_tensor_shape", (-1, 4)),
        ("set_tensor_address", False),
        ("execute_async_v3", False),
    ],
)
def test_runner_recovers_after_tensorrt_error(detector, method, result):
    setattr(detector.engine, method, lambda *_: result)
    with pytest.raises(TvdeployError, match="TensorRT"):
        detector.check_rows(0, 40)
    delattr(detector.engine, method)
    detector.check_rows(0, 40)


def test_concurrent_calls_return_correct_outputs(detector):
    with ThreadPoolExecutor(8) as executor:
        list(
            executor.map(
                lambda start: detector.check_rows(start, start + 20 + start % 3), range(60)
            )
        )

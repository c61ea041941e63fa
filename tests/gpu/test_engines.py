"""Exports on ONNX Runtime's CUDA provider and on TensorRT, on a real GPU."""

import numpy as np
import pytest
import torch

from tests.support import RECIPE_OPTIONS, assert_segments_close, concatenate_videos
from tvdeploy.benchmark.synthetic_videos import write_panning_video
from tvdeploy.evaluation import evaluate
from tvdeploy.export import export
from tvdeploy.runtime import TvdeployError, load
from tvdeploy.runtime.backends.onnx_runtime import check_cuda_provider
from tvdeploy.runtime.backends.tensorrt import check_tensorrt_available
from tvdeploy.runtime.devices import CUDA
from tvdeploy.runtime.video.decoding import sample_frames
from tvdeploy.runtime.video.rendering import FrameRenderer

pytestmark = pytest.mark.gpu
each_precision = pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])


@pytest.fixture(params=["onnx", "trt"])
def engine(request):
    try:
        (check_tensorrt_available if request.param == "trt" else check_cuda_provider)(CUDA)
    except TvdeployError as error:
        pytest.skip(str(error))
    return request.param


@each_precision
@pytest.mark.parametrize("recipe_name", RECIPE_OPTIONS)
def test_gpu_accuracy_matches_cpu(engine, copy_model, recipe_name, precision):
    model = copy_model(recipe_name)
    options = {"truth": model.truth, "features": model.features, "model": model.directory}
    export(model.directory, engine=engine, precision=precision, max_drop=100, device="cuda")
    expected = evaluate(**options, engine="onnx", precision=precision).primary_score
    actual = evaluate(**options, engine=engine, precision=precision, device="cuda").primary_score
    assert abs(actual - expected) < {"fp32": 0.01, "fp16": 1, "int8": 3}[precision]


@pytest.mark.parametrize("recipe_name", RECIPE_OPTIONS)
def test_repeated_gpu_calls_return_same_segments(engine, copy_model, recipe_name):
    trained_model = copy_model(recipe_name)
    export(trained_model.directory, engine=engine, device="cuda")
    model, rows = (
        load(trained_model.directory, engine, device="cuda"),
        concatenate_videos(trained_model.data_directory, 14),
    )
    expected = model.predict_segments(rows, trained_model.queries)
    for _ in range(4):
        assert_segments_close(model.predict_segments(rows, trained_model.queries), expected)


@each_precision
def test_gpu_segments_from_video_match_cpu(engine, video_model, precision):
    export(video_model.directory, engine=engine, precision=precision, max_drop=100, device="cuda")
    expected = load(video_model.directory, "onnx", "fp32").locate(
        video_model.input_path, min_score=0.3
    )
    model = load(video_model.directory, engine, precision, "cuda:0")
    tolerance = {"fp32": 1e-2, "fp16": 5e-2, "int8": 0.5}[precision]
    assert_segments_close(
        model.locate(video_model.input_path, min_score=0.3), expected, tolerance=tolerance
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")
def test_nvdec_frames_match_software_decoding(tmp_path):
    path = write_panning_video(tmp_path / "a.mp4", 720, seconds=3)
    actual, expected = (list(sample_frames(path, 0.5, gpu_index=index)) for index in (0, None))
    assert [sample.is_gpu_decoded for sample in actual] == [True] * 6
    renderer = FrameRenderer(lambda *_: (154, 84))
    images = [[renderer.render(sample) for sample in samples] for samples in (actual, expected)]
    np.testing.assert_allclose(*images, atol=2)

"""Without a GPU, a request for one fails instead of falling back to the CPU."""

import pytest

from tvdeploy.export import export
from tvdeploy.runtime import TvdeployError
from tvdeploy.runtime.backends.tensorrt import check_tensorrt_available


def has_gpu():
    try:
        check_tensorrt_available()
    except TvdeployError:
        return False
    return True


pytestmark = pytest.mark.skipif(has_gpu(), reason="a GPU is available")


@pytest.fixture
def trained_model(copy_model):
    return copy_model("localization")


@pytest.fixture
def infer_arguments(trained_model):
    return ["infer", trained_model.input_path, "--model", trained_model.directory]


def test_export_reports_that_engines_were_not_run(trained_model, run_cli):
    output = run_cli("export", "--engine", "trt", "--model", trained_model.directory)
    assert "built and not yet run" in output.out


@pytest.mark.parametrize("has_engines", [False, True])
def test_infer_with_tensorrt_names_missing_driver(
    trained_model, infer_arguments, run_cli, has_engines
):
    if has_engines:
        export(trained_model.directory, engine="trt")
    assert "driver" in run_cli(*infer_arguments, "--engine", "trt", status=2).err


def test_infer_rejects_cuda_device(trained_model, infer_arguments, run_cli):
    export(trained_model.directory, engine="trt")
    assert "CUDA cannot run" in run_cli(*infer_arguments, "--device", "cuda", status=2).err


def test_train_rejects_cuda_device(run_cli):
    assert "cannot use CUDA" in run_cli("train", "--labels", "x", "--device", "cuda", status=2).err


def test_infer_skips_engines_by_default(trained_model, infer_arguments, run_cli):
    expected = run_cli(*infer_arguments).out
    export(trained_model.directory, engine="trt")
    output = run_cli(*infer_arguments)
    assert output.out == expected
    assert "using onnx-fp32 on cpu" in output.err

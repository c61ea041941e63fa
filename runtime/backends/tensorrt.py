"""Finds the TensorRT libraries, and loads engines that match them."""

import importlib.util
from functools import cache
from typing import Any

from ..dependencies import format_install_command, import_optional
from ..devices import CUDA, Device
from ..errors import UnavailableError
from ..manifest import EngineBuild, Precision
from ..model_files import ModelFiles
from .cuda import CudaApi, get_gpu_name
from .runner import Runner
from .tensorrt_rtx import RtxRuntimeConfig
from .tensorrt_runner import TensorRtRunner

LIBRARY_EXTRAS = {"tensorrt": "trt", "tensorrt_rtx": "trt-rtx"}


def list_installed_libraries() -> list[str]:
    """Return the names of the installed TensorRT modules, the full TensorRT first."""
    names = [name for name in LIBRARY_EXTRAS if importlib.util.find_spec(name)]
    if not names:
        raise UnavailableError(
            f"TensorRT is not installed; run {format_install_command('trt')}, or use the extra "
            "trt-rtx for an RTX card"
        )
    return names


def check_tensorrt_available(device: Device = CUDA) -> None:
    list_installed_libraries()
    get_gpu_name(device)


@cache  # TensorRT uses the first logger that it receives until the process exits.
def get_logger(trt: Any) -> Any:
    return trt.Logger(trt.Logger.ERROR)


@cache  # A runtime must outlive its engines.
def _get_runtime(trt: Any) -> Any:
    return trt.Runtime(get_logger(trt))


def load_tensorrt_runner(
    files: ModelFiles,
    graph_name: str,
    device: Device,
    precision: Precision,
    build: EngineBuild | None,
) -> Runner:
    """Load `NAME.engine` on `device`.

    Raises:
        UnavailableError: The driver is missing, or the engine is for another library or GPU.
    """
    command = f"tvdeploy export --engine trt --precision {precision} --device {device}"
    suggestion = f"rebuild it here with `{command}`"
    if build is None or build.library not in list_installed_libraries():
        raise UnavailableError(f"the engine was built with another TensorRT library; {suggestion}")
    gpu_name = get_gpu_name(device)
    trt = import_optional(build.library, LIBRARY_EXTRAS[build.library])
    if build.version != trt.__version__ or build.gpu not in (None, gpu_name):
        raise UnavailableError(
            f"the engine was built with {build.library} {build.version} for "
            f"{build.gpu or 'RTX cards'}, and this is {trt.__version__} on {gpu_name}; {suggestion}"
        )
    cuda = CudaApi()
    cuda.cudaSetDevice(device.index)
    serialized_engine = files.read_bytes(f"{graph_name}.engine")
    engine = _get_runtime(trt).deserialize_cuda_engine(serialized_engine)
    if engine is None:
        raise UnavailableError(
            f"{build.library} cannot load {graph_name}.engine on {gpu_name}; {suggestion}"
        )
    if build.library == "tensorrt_rtx":
        rtx_config = RtxRuntimeConfig(trt, engine, serialized_engine, gpu_name)
        context = engine.create_execution_context(rtx_config.native)
        rtx_config.save_cache()  # The runner saves it again, with specialized kernels, on release.
    else:
        rtx_config, context = None, engine.create_execution_context()
    if context is None:
        raise UnavailableError("TensorRT could not create a context; the GPU may be out of memory")
    return TensorRtRunner(trt, engine, context, cuda, rtx_config)

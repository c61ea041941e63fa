"""ONNX Runtime, on the CPU and on CUDA."""

import contextlib
import importlib.util
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..dependencies import format_install_command, import_optional
from ..devices import CPU, Device, resolve_thread_count
from ..errors import ModelError, UnavailableError
from ..model_files import ModelFiles
from ..video.config import BACKBONE
from .runner import CLOSED_MESSAGE, DelegatingRunner, LazyRunner, Runner, Tensors, TensorSpec

CUDA_PROVIDER = "CUDAExecutionProvider"
MIN_LONG_ROWS = 192  # From this length on, a graph's `.long.onnx` variant is faster.
# These graphs get many independent inputs. One thread per input scales better than intra-operator
# threads, which stall whenever the video decoder preempts one of them.
INPUT_PARALLEL_GRAPHS = ("clip", BACKBONE)
DTYPE_ALIASES = {"float": "float32", "double": "float64"}


def check_cuda_provider(device: Device) -> None:
    """Raise `UnavailableError` if the driver, the GPU or ONNX Runtime's CUDA build is missing."""
    if importlib.util.find_spec("cuda"):
        from .cuda import get_gpu_name

        get_gpu_name(device)
    if CUDA_PROVIDER not in import_optional("onnxruntime", "gpu").get_available_providers():
        raise UnavailableError(
            "CUDA cannot run: the installed ONNX Runtime is the CPU build; uninstall "
            f"onnxruntime, then run {format_install_command('gpu')}"
        )


def create_session(graph: bytes, device: Device, thread_count: int) -> Any:
    ort = import_optional("onnxruntime", "gpu" if device.is_gpu else "cpu")
    options = ort.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # It caches an allocation plan for every input shape.
    # Otherwise one graph's idle threads spin on the cores that the next graph needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Q/DQ graphs target TensorRT. Here they are only simulated, so they must not be fused.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    providers: list[Any] = ["CPUExecutionProvider"]
    if device.is_gpu:
        check_cuda_provider(device)
        with contextlib.redirect_stdout(sys.stderr):  # It prints the libraries it cannot find.
            ort.preload_dlls()
        settings = {"device_id": device.index, "use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
        providers = [(CUDA_PROVIDER, settings)]
    try:
        session = ort.InferenceSession(graph, options, providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's exceptions have no narrower base class.
        error_class = UnavailableError if device.is_gpu else ModelError
        raise error_class(f"ONNX Runtime cannot load a graph on {device}: {error}") from None
    if device.is_gpu and session.get_providers()[0] != CUDA_PROVIDER:
        raise UnavailableError(
            f"CUDA cannot run: CUDA 13 or cuDNN 9 did not load; run {format_install_command('gpu')}"
        )
    return session


class CpuRunner:
    def __init__(self, session: Any, concurrency: int = 1) -> None:
        self._session, self.concurrency = session, concurrency
        self._output_names = [output.name for output in session.get_outputs()]

    @property
    def input_specs(self) -> Sequence[TensorSpec]:
        return [_describe_tensor(tensor) for tensor in self._session.get_inputs()]

    @property
    def output_specs(self) -> Sequence[TensorSpec]:
        return [_describe_tensor(tensor) for tensor in self._session.get_outputs()]

    def run(self, inputs: Tensors) -> dict[str, Array]:
        if self._session is None:
            raise ModelError(CLOSED_MESSAGE)
        outputs = self._session.run(self._output_names, inputs)
        return dict(zip(self._output_names, outputs, strict=True))

    def close(self) -> None:
        self._session = None


class CudaRunner(CpuRunner):
    """The session copies inputs and outputs itself. This class reports GPU failures."""

    def run(self, inputs: Tensors) -> dict[str, Array]:
        try:
            return super().run(inputs)
        except Exception as error:  # For example, the GPU is out of memory.
            raise UnavailableError(f"ONNX Runtime failed on the GPU: {error}") from None


class LengthDispatchRunner(DelegatingRunner):
    """Sends inputs of `MIN_LONG_ROWS` rows or more to an equivalent graph that suits them."""

    def __init__(self, short_runner: Runner, long_runner: Runner) -> None:
        self._short_runner, self._long_runner = short_runner, long_runner

    def get_delegate(self) -> Runner:
        return self._short_runner

    def run(self, inputs: Tensors) -> dict[str, Array]:
        is_long = len(inputs["features"]) >= MIN_LONG_ROWS
        return (self._long_runner if is_long else self._short_runner).run(inputs)

    def close(self) -> None:
        self._short_runner.close()
        self._long_runner.close()


def wrap_session(session: Any) -> Runner:
    """Return a runner for an `InferenceSession` with the caller's own options."""
    return CpuRunner(session)


def create_onnx_runner(
    graph: bytes, device: Device = CPU, threads: int | None = None, graph_name: str = ""
) -> Runner:
    """Create a runner for a serialized graph. `graph_name` selects how threads are used."""
    if device.is_gpu:
        return CudaRunner(create_session(graph, device, 1))
    thread_count = resolve_thread_count(threads)
    if graph_name in INPUT_PARALLEL_GRAPHS:
        return CpuRunner(create_session(graph, device, 1), concurrency=thread_count)
    return CpuRunner(create_session(graph, device, thread_count))


def load_onnx_runner(
    files: ModelFiles, graph_name: str, device: Device = CPU, threads: int | None = None
) -> Runner:
    """Load `NAME.onnx`, or on the CPU its `NAME.cpu.onnx` and `NAME.long.onnx` variants.

    The backbone and the long variant are large and not always needed, so they are pinned now and
    loaded on first use.
    """

    def load_variant(suffix: str, is_lazy: bool) -> Runner:
        file = files.pin_file(graph_name + suffix)

        def create_runner() -> Runner:
            return create_onnx_runner(file.read_bytes(), device, threads, graph_name)

        runner = LazyRunner(create_runner)
        if not is_lazy:
            runner.get_delegate()
        return runner

    def has_variant(suffix: str) -> bool:
        return not device.is_gpu and graph_name + suffix in files

    runner = load_variant(
        ".cpu.onnx" if has_variant(".cpu.onnx") else ".onnx", graph_name == BACKBONE
    )
    if has_variant(".long.onnx"):
        return LengthDispatchRunner(runner, load_variant(".long.onnx", is_lazy=True))
    return runner


def _describe_tensor(tensor: Any) -> TensorSpec:
    type_name = tensor.type.removeprefix("tensor(").removesuffix(")")
    dtype = np.dtype(DTYPE_ALIASES.get(type_name, type_name))
    return TensorSpec(tensor.name, dtype, tuple(tensor.shape))

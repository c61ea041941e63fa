"""Executes one TensorRT engine: buffers, a CUDA stream, and CUDA graph replay."""

import threading
import weakref
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import ModelError, UnavailableError
from .cuda import CudaApi, TensorBuffer
from .runner import CLOSED_MESSAGE, Tensors, TensorSpec
from .tensorrt_rtx import RtxRuntimeConfig

CAPTURE_AT_REPEAT = 3  # Consecutive calls with the same shapes before a CUDA graph is captured.


class _ExecutionState:
    """The native resources of a runner, which a finalizer can release without referencing it."""

    def __init__(
        self, engine: Any, context: Any, cuda: CudaApi, rtx_config: RtxRuntimeConfig | None
    ) -> None:
        self.engine, self.context, self.cuda, self.rtx_config = engine, context, cuda, rtx_config
        self.buffers: dict[str, TensorBuffer] = {}
        self.stream = cuda.cudaStreamCreateWithFlags(cuda.bindings.cudaStreamNonBlocking)
        self.cuda_graph: Any = None

    def destroy_cuda_graph(self) -> None:
        if self.cuda_graph is not None:
            self.cuda.bindings.cudaGraphExecDestroy(self.cuda_graph)
            self.cuda_graph = None

    def release_resources(self) -> None:
        self.destroy_cuda_graph()
        if self.rtx_config:
            self.rtx_config.save_cache()
        # Each must be destroyed before the next.
        self.context = None
        self.rtx_config = None
        self.engine = None
        for buffer in self.buffers.values():
            buffer.free()
        self.cuda.bindings.cudaStreamDestroy(self.stream)


class TensorRtRunner:
    """Runs an engine on the current CUDA device. Calls are serialized, as a context requires.

    Args:
        trt: The TensorRT module.
        engine: A deserialized engine.
        context: An execution context of `engine`.
        cuda: The CUDA runtime API.
        rtx_config: For TensorRT-RTX, which captures its own CUDA graphs. Without it, the runner
            captures a call whose input shapes repeat, and replays it until they change.
    """

    concurrency = 1

    def __init__(
        self,
        trt: Any,
        engine: Any,
        context: Any,
        cuda: CudaApi,
        rtx_config: RtxRuntimeConfig | None = None,
    ) -> None:
        self.input_specs: list[TensorSpec] = []
        self.output_specs: list[TensorSpec] = []
        self._cuda = cuda
        self._device_index = cuda.cudaGetDevice()
        self._state = _ExecutionState(engine, context, cuda, rtx_config)
        self._finalizer = weakref.finalize(self, self._state.release_resources)
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            is_input = engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
            dtype = np.dtype(trt.nptype(engine.get_tensor_dtype(name)))
            shape = tuple(size if size >= 0 else None for size in engine.get_tensor_shape(name))
            specs = self.input_specs if is_input else self.output_specs
            specs.append(TensorSpec(name, dtype, shape))
            self._state.buffers[name] = TensorBuffer(cuda)
        self._input_shapes: list[tuple[int, ...]] | None = None
        self._repeat_count = 0
        self._lock = threading.Lock()

    def run(self, inputs: Tensors) -> dict[str, Array]:
        state = self._state
        with self._lock:
            if not self._finalizer.alive:
                raise ModelError(CLOSED_MESSAGE)
            self._cuda.cudaSetDevice(self._device_index)  # The current device is per thread.
            input_shapes = [inputs[spec.name].shape for spec in self.input_specs]
            if input_shapes != self._input_shapes:
                self._set_input_shapes(input_shapes)
            self._repeat_count += 1
            if not state.rtx_config and self._repeat_count == CAPTURE_AT_REPEAT:
                state.cuda_graph = self._capture_cuda_graph()
            for spec in self.input_specs:
                state.buffers[spec.name].array[...] = inputs[spec.name]
            try:
                if state.cuda_graph is None:
                    self._enqueue_inference()
                else:
                    self._cuda.cudaGraphLaunch(state.cuda_graph, state.stream)
            finally:  # No copy may be in flight when the buffers are next accessed.
                self._cuda.cudaStreamSynchronize(state.stream)
            return {spec.name: state.buffers[spec.name].array.copy() for spec in self.output_specs}

    def close(self) -> None:
        with self._lock:
            self._finalizer()

    def _set_input_shapes(self, input_shapes: list[tuple[int, ...]]) -> None:
        context = self._state.context
        self._state.destroy_cuda_graph()
        self._input_shapes, self._repeat_count = None, 0
        for spec, shape in zip(self.input_specs, input_shapes, strict=True):
            if not context.set_input_shape(spec.name, shape):
                raise UnavailableError(f"TensorRT rejected shape {shape} for {spec.name}")
        for spec in self.input_specs + self.output_specs:
            shape, buffer = (
                tuple(context.get_tensor_shape(spec.name)),
                self._state.buffers[spec.name],
            )
            if min(shape, default=0) < 0:
                raise UnavailableError(f"TensorRT could not infer the shape of {spec.name}")
            buffer.resize(shape, spec.dtype)
            if not context.set_tensor_address(spec.name, buffer.device_address):
                raise UnavailableError(f"TensorRT rejected the buffer of {spec.name}")
        self._input_shapes = input_shapes

    def _enqueue_inference(self) -> None:
        state = self._state
        for spec in self.input_specs:
            state.buffers[spec.name].copy_to_device(state.stream)
        if not state.context.execute_async_v3(int(state.stream)):
            raise UnavailableError("TensorRT failed to run the engine")
        for spec in self.output_specs:
            state.buffers[spec.name].copy_to_host(state.stream)

    def _capture_cuda_graph(self) -> Any:
        """Return the call as an executable CUDA graph, or None if it cannot be captured."""
        cuda, stream = self._cuda, self._state.stream
        mode = cuda.bindings.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        captured_graph = None
        try:
            cuda.cudaStreamBeginCapture(stream, mode)
            try:
                self._enqueue_inference()
            finally:
                captured_graph = cuda.cudaStreamEndCapture(stream)
            return cuda.cudaGraphInstantiate(captured_graph, 0)
        except UnavailableError:
            # Clears the error. One that is not specific to capture recurs in the ordinary call.
            cuda.bindings.cudaGetLastError()
            return None
        finally:
            if captured_graph is not None:
                cuda.bindings.cudaGraphDestroy(captured_graph)

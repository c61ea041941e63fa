"""Fakes of CUDA and of a TensorRT engine, on host memory and ONNX Runtime.

Work is queued and executes only on synchronization, as on a real stream.
"""

import ctypes
import enum
import math
from collections import Counter
from types import SimpleNamespace

import numpy as np
from cuda.bindings import runtime as real_bindings

from tvdeploy.runtime.backends.onnx_runtime import create_onnx_runner
from tvdeploy.runtime.backends.tensorrt import list_installed_libraries

Status = enum.IntEnum("Status", {"cudaSuccess": 0, "cudaErrorUnknown": 999})
trt = __import__(list_installed_libraries()[0])
TENSORRT_DTYPES = {"float32": trt.DataType.FLOAT, "uint8": trt.DataType.UINT8}


class FakeCudaBindings:
    cudaMemcpyKind = real_bindings.cudaMemcpyKind
    cudaStreamCaptureMode = real_bindings.cudaStreamCaptureMode
    cudaStreamNonBlocking = real_bindings.cudaStreamNonBlocking

    def __init__(self):
        self.allocations, self.queue, self.captured_work = {}, [], None
        self.call_counts, self.failing_calls = Counter(), set()
        self.device_indices = []

    def __getattr__(self, name):
        assert hasattr(real_bindings, name), f"cuda-bindings has no {name}"

        def call_fake(*arguments):
            self.call_counts[name] += 1
            if name in self.failing_calls:
                self.captured_work = None
                return Status.cudaErrorUnknown, None
            implementation = getattr(type(self), "_" + name.removeprefix("cuda"), lambda *_: 7)
            return Status.cudaSuccess, implementation(self, *arguments)

        return call_fake

    def submit_work(self, work):
        (self.queue if self.captured_work is None else self.captured_work).append(work)

    def view_memory(self, address, shape, dtype=np.uint8):
        return np.frombuffer(self.allocations[address], dtype, math.prod(shape)).reshape(shape)

    def _GetDeviceCount(self):
        return 2

    def _GetDeviceProperties(self, index):
        return SimpleNamespace(name=b"Fake GPU\0\0")

    def _SetDevice(self, index):
        self.device_indices.append(index)

    def _GetDevice(self):
        return self.device_indices[-1] if self.device_indices else 0

    def _Malloc(self, byte_count):
        block = ctypes.create_string_buffer(byte_count)
        self.allocations[ctypes.addressof(block)] = block
        return ctypes.addressof(block)

    def _Free(self, address):
        del self.allocations[address]

    _MallocHost, _FreeHost = _Malloc, _Free

    def _MemcpyAsync(self, destination, source, byte_count, direction, stream):
        views = (self.view_memory(address, [byte_count]) for address in (destination, source))
        self.submit_work(lambda views=tuple(views): np.copyto(*views))

    def _StreamSynchronize(self, stream):
        while self.queue:
            self.queue.pop(0)()

    def _StreamBeginCapture(self, stream, mode):
        self.captured_work = []

    def _StreamEndCapture(self, stream):
        graph, self.captured_work = self.captured_work, None
        return graph

    def _GraphInstantiate(self, graph, flags):
        return graph

    def _GraphLaunch(self, graph, stream):
        self.queue += graph


class FakeRuntimeConfig:
    """Both a runtime config and its cache."""

    cuda_graph_strategy = None

    def __init__(self):
        self.loaded_content, self.attached_cache, self.content = None, None, b"fallback kernels"

    def create_runtime_cache(self):
        return self

    def set_runtime_cache(self, cache):
        self.attached_cache = cache
        return True

    def deserialize(self, content):
        self.loaded_content = self.content = content
        return True

    def serialize(self):
        return self.content


class FakeEngine:
    """Both an engine and its execution context. It rejects shapes beyond `axis_limits`."""

    def __init__(self, graph, bindings, axis_limits):
        self.runner, self.bindings, self.axis_limits = (
            create_onnx_runner(graph),
            bindings,
            axis_limits,
        )
        self.inputs = {spec.name: spec for spec in self.runner.input_specs}
        self.specs = self.inputs | {spec.name: spec for spec in self.runner.output_specs}
        self.num_io_tensors, self.shapes, self.addresses = len(self.specs), {}, {}

    def create_runtime_config(self):
        return FakeRuntimeConfig()

    def create_execution_context(self, runtime_config=None):
        self.runtime_config = runtime_config
        return self

    def get_tensor_name(self, index):
        return list(self.specs)[index]

    def get_tensor_mode(self, name):
        return trt.TensorIOMode.INPUT if name in self.inputs else trt.TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return TENSORRT_DTYPES[self.specs[name].dtype.name]

    def set_input_shape(self, name, shape):
        self.shapes[name] = shape
        sizes = zip(shape, self.inputs[name].shape, strict=True)
        return all(1 <= size <= self.axis_limits.get(axis, axis) for size, axis in sizes)

    def get_tensor_shape(self, name):
        if not self.shapes:
            return [size if isinstance(size, int) else -1 for size in self.specs[name].shape]
        if name in self.inputs:
            return self.shapes[name]
        ones = {key: np.ones(self.shapes[key], spec.dtype) for key, spec in self.inputs.items()}
        return self.runner.run(ones)[name].shape

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        shapes, addresses = dict(self.shapes), dict(self.addresses)  # A capture freezes both.

        def run_graph():
            inputs = {
                name: self.bindings.view_memory(addresses[name], shapes[name], spec.dtype)
                for name, spec in self.inputs.items()
            }
            for name, value in self.runner.run(inputs).items():
                self.bindings.view_memory(addresses[name], value.shape, value.dtype)[...] = value

        self.bindings.submit_work(run_graph)
        return True

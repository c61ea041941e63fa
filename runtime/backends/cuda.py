"""The part of the CUDA runtime API that engines need, with every status checked."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Array
from ..dependencies import import_optional
from ..devices import CUDA, Device
from ..errors import UnavailableError


class CudaApi:
    """Wraps `cuda.bindings.runtime`: each call returns its value or raises `UnavailableError`."""

    def __init__(self, bindings: Any = None) -> None:
        self.bindings = bindings or import_optional("cuda.bindings.runtime", "trt")

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call_checked(*arguments: Any) -> Any:
            status, *values = getattr(self.bindings, name)(*arguments)
            if int(status):
                raise UnavailableError(f"{name} failed with {status.name}")
            return values[0] if values else None

        return call_checked


def get_gpu_name(device: Device = CUDA) -> str:
    """Return a GPU's name. Call this first: without a driver, TensorRT crashes the process.

    Raises:
        UnavailableError: There is no driver, or no GPU with the device's index.
    """
    cuda = CudaApi()
    try:
        gpu_count = cuda.cudaGetDeviceCount()
    except RuntimeError as error:
        raise UnavailableError(
            f"CUDA cannot run: no NVIDIA driver or GPU was found ({error}); install NVIDIA's "
            "driver for CUDA 13, or use the CPU"
        ) from None
    device.check_index(gpu_count)
    return cuda.cudaGetDeviceProperties(device.index).name.partition(b"\0")[0].decode()


class TensorBuffer:
    """Pinned host memory and device memory for one tensor. Its capacity only grows."""

    def __init__(self, cuda: CudaApi) -> None:
        self._cuda = cuda
        self.host_address = self.device_address = self._capacity = 0
        self.array: Array = np.zeros(0)

    def resize(self, shape: tuple[int, ...], dtype: Any) -> None:
        byte_count = math.prod(shape) * np.dtype(dtype).itemsize
        if byte_count > self._capacity or not self._capacity:
            capacity = max(byte_count, 2 * self._capacity, 256)
            self.free()
            self.host_address = self._cuda.cudaMallocHost(capacity)
            self.device_address = self._cuda.cudaMalloc(capacity)
            self._capacity = capacity
        memory = (ctypes.c_byte * byte_count).from_address(self.host_address)
        self.array = np.frombuffer(memory, dtype).reshape(shape)

    def copy_to_device(self, stream: Any) -> None:
        direction = self._cuda.bindings.cudaMemcpyKind.cudaMemcpyHostToDevice
        self._copy_memory(self.device_address, self.host_address, direction, stream)

    def copy_to_host(self, stream: Any) -> None:
        direction = self._cuda.bindings.cudaMemcpyKind.cudaMemcpyDeviceToHost
        self._copy_memory(self.host_address, self.device_address, direction, stream)

    def free(self) -> None:
        host_address, device_address = self.host_address, self.device_address
        self.host_address = self.device_address = self._capacity = 0
        self.array = np.zeros(0)
        if host_address:
            self._cuda.bindings.cudaFreeHost(host_address)
        if device_address:
            self._cuda.bindings.cudaFree(device_address)

    def _copy_memory(self, destination: int, source: int, direction: Any, stream: Any) -> None:
        self._cuda.cudaMemcpyAsync(destination, source, self.array.nbytes, direction, stream)

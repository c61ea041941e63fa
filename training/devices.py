"""PyTorch's device checks and deterministic mode."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from tvdeploy.runtime.devices import Device
from tvdeploy.runtime.errors import UnavailableError


def check_device(device: Device) -> None:
    if device.is_gpu and not torch.cuda.is_available():
        cause = "it finds no GPU or driver; install NVIDIA's driver"
        if not torch.version.cuda:
            cause = "this is its CPU build; install a CUDA build of torch"
        raise UnavailableError(f"PyTorch cannot use CUDA: {cause}")
    if device.is_gpu:
        device.check_index(torch.cuda.device_count())


@contextmanager
def enable_determinism(device: Device) -> Iterator[None]:
    """Use deterministic GPU kernels, and restore the caller's random state afterwards."""
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    with torch.random.fork_rng([device.index] if device.is_gpu else []), torch.enable_grad():
        if not device.is_gpu:
            yield
            return
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)
        try:
            yield
        finally:
            torch.use_deterministic_algorithms(was_deterministic)

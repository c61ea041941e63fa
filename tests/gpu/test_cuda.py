"""The CUDA API wrapper and tensor buffers, on a real driver."""

import gc

import numpy as np
import pytest
import torch

from tvdeploy.runtime import TvdeployError
from tvdeploy.runtime.backends.cuda import CudaApi, TensorBuffer, get_gpu_name

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU"),
]


def test_gpu_name_matches_pytorch():
    assert get_gpu_name() == torch.cuda.get_device_name()


def test_free_releases_device_memory():
    gc.collect()
    buffer, (initial_free_bytes, _) = TensorBuffer(CudaApi()), torch.cuda.mem_get_info()
    buffer.resize((1 << 26,), np.float32)
    assert torch.cuda.mem_get_info()[0] <= initial_free_bytes - (1 << 28)
    buffer.free()
    assert torch.cuda.mem_get_info()[0] > initial_free_bytes - (1 << 24)


def test_device_is_usable_after_failed_allocation():
    buffer, (_, total_bytes) = TensorBuffer(CudaApi()), torch.cuda.mem_get_info()
    with pytest.raises(TvdeployError, match="cudaErrorMemoryAllocation"):
        CudaApi().cudaMalloc(2 * total_bytes)
    buffer.resize((4,), np.float32)
    assert (torch.ones(4, device="cuda") + 1).sum() == 8
    buffer.free()

"""Compute devices and CPU thread counts."""

import os
import re
from dataclasses import dataclass
from typing import Literal

from .errors import InputError, Parameter, UnavailableError
from .limits import MAX_THREADS


@dataclass(frozen=True)
class Device:
    """The CPU, or the CUDA device with the ordinal `index`."""

    type: Literal["cpu", "cuda"]
    index: int = 0

    @property
    def is_gpu(self) -> bool:
        return self.type == "cuda"

    def check_index(self, gpu_count: int) -> None:
        if self.index >= gpu_count:
            raise UnavailableError(
                f"device {self} does not exist; the GPUs here are cuda:0 to cuda:{gpu_count - 1}"
            )

    def __str__(self) -> str:
        return f"{self.type}:{self.index}" if self.index else self.type


CPU = Device("cpu")
CUDA = Device("cuda")


def parse_device(name: str) -> Device:
    """Parse `cpu`, `cuda` or `cuda:N`, and raise `InputError` for anything else."""
    if name == "cpu":
        return CPU
    if match := re.fullmatch(r"cuda(?::([0-9]{1,4}))?", str(name)):
        return Device("cuda", int(match[1] or 0))
    raise InputError(Parameter("device"), f" must be cpu, cuda or cuda:N, not {name!r}")


def get_cpu_count() -> int:
    """Return the number of logical CPUs that this process may use."""
    return os.process_cpu_count() or 1


def resolve_thread_count(threads: int | None) -> int:
    """Validate the `threads` parameter, for which None means every usable CPU."""
    if threads is not None and not 1 <= threads <= MAX_THREADS:
        raise InputError(Parameter("threads"), f" must be from 1 to {MAX_THREADS}, not {threads}")
    return threads or get_cpu_count()

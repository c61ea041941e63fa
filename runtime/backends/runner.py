"""The `Runner` protocol, and back-end-independent operations on runners."""

import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from ..arrays import Array

Tensors = Mapping[str, Array]
CLOSED_MESSAGE = "this model is closed; load it again"


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: np.dtype[Any]
    # A dynamic axis is its name, or None if it has none. The shape is None if the rank is unknown.
    shape: tuple[int | str | None, ...] | None


class Runner(Protocol):
    """Executes one graph. `run` is thread-safe."""

    @property
    def input_specs(self) -> Sequence[TensorSpec]: ...

    @property
    def output_specs(self) -> Sequence[TensorSpec]: ...

    @property
    def concurrency(self) -> int:
        """The number of simultaneous `run` calls that saturates the device."""

    def run(self, inputs: Tensors) -> dict[str, Array]:
        """Return the outputs by name, in the order of `output_specs`."""

    def close(self) -> None:
        """Release the runner's memory. It cannot be used afterwards."""


Runners = Mapping[str, Runner]  # By graph name.


class DelegatingRunner:
    """Forwards every member of `Runner` to the runner that `get_delegate` returns."""

    def get_delegate(self) -> Runner:
        raise NotImplementedError

    @property
    def input_specs(self) -> Sequence[TensorSpec]:
        return self.get_delegate().input_specs

    @property
    def output_specs(self) -> Sequence[TensorSpec]:
        return self.get_delegate().output_specs

    @property
    def concurrency(self) -> int:
        return self.get_delegate().concurrency

    def run(self, inputs: Tensors) -> dict[str, Array]:
        return self.get_delegate().run(inputs)

    def close(self) -> None:
        self.get_delegate().close()


class LazyRunner(DelegatingRunner):
    """Creates its delegate on first use, once, however many threads call it.

    A forked process creates its own, because the delegate's threads do not exist there.
    """

    _instances: ClassVar[weakref.WeakSet[LazyRunner]] = weakref.WeakSet()

    def __init__(self, create_runner: Callable[[], Runner]) -> None:
        self._create_runner = create_runner
        self._delegate: Runner | None = None
        self._lock = threading.Lock()
        self._instances.add(self)

    @classmethod
    def abandon_delegates(cls) -> None:
        """In a forked process, leak each delegate. Its destructor would join missing threads."""
        import ctypes

        for runner in cls._instances:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(runner._delegate))
            runner._delegate, runner._lock = None, threading.Lock()

    def get_delegate(self) -> Runner:
        with self._lock:
            self._delegate = self._delegate or self._create_runner()
            return self._delegate

    def close(self) -> None:
        if self._delegate:
            self._delegate.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=LazyRunner.abandon_delegates)


@dataclass(frozen=True)
class _InterceptedRunner(DelegatingRunner):
    delegate: Runner
    interceptor: Callable[[Tensors], dict[str, Array]]

    def get_delegate(self) -> Runner:
        return self.delegate

    def run(self, inputs: Tensors) -> dict[str, Array]:
        return self.interceptor(inputs)


def intercept_runner(runner: Runner, interceptor: Callable[[Tensors], dict[str, Array]]) -> Runner:
    """Return a runner with the specs of `runner`, whose `run` calls `interceptor`."""
    return _InterceptedRunner(runner, interceptor)


def run_concurrently(runner: Runner, inputs: Sequence[Tensors]) -> list[dict[str, Array]]:
    """Run many small inputs on up to `runner.concurrency` threads, and return outputs in order."""
    return map_on_threads(runner.run, inputs, min(runner.concurrency, len(inputs) // 4))


def map_on_threads[Input, Output](
    function: Callable[[Input], Output], inputs: Sequence[Input], thread_count: int
) -> list[Output]:
    """Apply a quick function on `thread_count` threads, of which the caller's is one."""
    if thread_count < 2:
        return [*map(function, inputs)]
    from concurrent.futures import ThreadPoolExecutor

    # A shared index iterator avoids a future per input, which would cost as much as the call.
    outputs: dict[int, Output] = {}
    pending_indices = iter(range(len(inputs)))

    def run_pending_inputs() -> None:
        for index in pending_indices:
            outputs[index] = function(inputs[index])

    with ThreadPoolExecutor(thread_count - 1) as executor:
        futures = [executor.submit(run_pending_inputs) for _ in range(thread_count - 1)]
        run_pending_inputs()
    for future in futures:
        future.result()
    return [outputs[index] for index in range(len(inputs))]

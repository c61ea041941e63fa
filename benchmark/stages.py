"""Attributes a call's time to the model's graphs."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tvdeploy.runtime.arrays import Array
from tvdeploy.runtime.backends.runner import Runner, Tensors, intercept_runner
from tvdeploy.runtime.model import Model

REPEAT_COUNT = 5


class Stopwatch:
    """Accumulates the wall time during which at least one thread is in a measured call."""

    def __init__(self) -> None:
        self.seconds = self._start_time = 0.0
        self._active_count = 0
        self._lock = threading.Lock()

    def measure_runner(self, runner: Runner) -> Runner:
        def run_measured(inputs: Tensors) -> dict[str, Array]:
            with self._lock:
                self._active_count += 1
                if self._active_count == 1:
                    self._start_time = time.perf_counter()
            outputs = runner.run(inputs)
            with self._lock:
                self._active_count -= 1
                if not self._active_count:
                    self.seconds += time.perf_counter() - self._start_time
            return outputs

        return intercept_runner(runner, run_measured)


def measure_graph_times(model: Model, run_model: Callable[[Model], object]) -> dict[str, float]:
    """Return the median milliseconds in each graph, and in the NumPy code around them."""
    runs = []
    for _ in range(REPEAT_COUNT):
        stopwatches = {name: Stopwatch() for name in model.runners}
        runners = {
            name: stopwatches[name].measure_runner(runner) for name, runner in model.runners.items()
        }
        start_time = time.perf_counter()
        run_model(replace(model, runners=runners))
        seconds = {name: stopwatch.seconds for name, stopwatch in stopwatches.items()}
        runs.append({**seconds, "numpy": time.perf_counter() - start_time - sum(seconds.values())})
    return {name: 1000 * float(np.median([run[name] for run in runs])) for name in runs[0]}

"""Interleaved timing of several candidates in one run, compared by their medians."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tvdeploy.runtime.dependencies import import_optional

DEFAULT_ROUND_COUNT = 21
MIN_ROUND_COUNT, TIMEOUT_SECONDS = 5, 40  # A slow case stops early.
MIN_ROUND_SECONDS = 0.05  # Per candidate.
PAUSE_SECONDS = 0.02  # Lets the previous candidate's threads stop spinning.
SLOW_CALL_MS = 300  # Cold caches do not affect a longer call, so it is warmed up only once.


@dataclass
class Timing:
    name: str
    median_ms: float
    p95_ms: float
    per_second: float
    speedup: dict[str, float] = field(default_factory=dict)  # By baseline.
    answers: str = ""  # The segment count, or the agreement with the reference's segments.
    cold_start_ms: float | None = None
    peak_mb: float | None = None
    stages_ms: dict[str, float] = field(default_factory=dict)


@dataclass
class Case:
    title: str
    unit: str
    timings: list[Timing]

    def __getitem__(self, name: str) -> Timing:
        return next(timing for timing in self.timings if timing.name == name)


@dataclass
class Benchmark:
    machine: dict[str, str]
    cases: list[Case] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SuiteContext:
    thread_count: int
    temporary_directory: Path
    notes: list[str]


def time_candidates(
    title: str,
    candidates: Mapping[str, Callable[[], object]],
    baseline_names: Sequence[str],
    item_count: float,
    unit: str,
    round_count: int = DEFAULT_ROUND_COUNT,
) -> Case:
    """Time calls that each process `item_count` of `unit`, with a warm-up call in each round."""
    samples_ms: dict[str, list[float]] = {name: [] for name in candidates}
    deadline = time.perf_counter() + TIMEOUT_SECONDS
    for round_index in range(round_count):
        if round_index >= MIN_ROUND_COUNT and time.perf_counter() > deadline:
            break
        for name, call in candidates.items():
            time.sleep(PAUSE_SECONDS)
            if not samples_ms[name] or samples_ms[name][-1] < SLOW_CALL_MS:
                call()
            now = round_start = time.perf_counter()
            while now - round_start < MIN_ROUND_SECONDS:
                call_start = now
                call()
                now = time.perf_counter()
                samples_ms[name].append(1000 * (now - call_start))
    medians = {name: float(np.median(samples)) for name, samples in samples_ms.items()}
    timings = [
        Timing(
            name,
            median,
            float(np.percentile(samples_ms[name], 95)),
            1000 * item_count / median,
            {
                baseline: medians[baseline] / median
                for baseline in baseline_names
                if baseline in medians
            },
        )
        for name, median in medians.items()
    ]
    return Case(title, unit, timings)


@contextmanager
def use_torch_threads(thread_count: int) -> Iterator[None]:
    """Set PyTorch's process-wide thread count, and restore it on exit."""
    torch = import_optional("torch", "train")
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(original_thread_count)

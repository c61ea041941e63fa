"""Times a model's exports, or a standard suite, beside baselines."""

from .pipeline import bench
from .timing import Benchmark

__all__ = ["Benchmark", "bench"]

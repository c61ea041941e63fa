"""Sample inputs and their reference outputs, stored with each export and replayed on a GPU."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from .arrays import Array
from .backends.runner import Runners, Tensors
from .errors import AccuracyError, Parameter
from .manifest import Precision

SAMPLES_FILE = "samples.npz"
MAX_RELATIVE_ERROR: dict[Precision, float] = {"fp32": 1e-3, "fp16": 2e-2, "int8": 1e-1}


def compute_relative_error(actual: Array, expected: Array) -> float:
    """Return the RMS error over the RMS of `expected`; infinity for a wrong shape or a NaN."""
    if actual.shape != expected.shape or not np.isfinite(actual).all():
        return np.inf
    error = np.sqrt(np.square(actual - expected, dtype=np.float64).mean())
    return float(error / max(np.sqrt(np.square(expected, dtype=np.float64).mean()), 0.01))


def write_reference_outputs(path: Path, runners: Runners, inputs: Mapping[str, Tensors]) -> None:
    """Store each graph's sample inputs by name, and its outputs by position."""
    arrays: dict[str, Array] = {}
    for graph_name, tensors in inputs.items():
        outputs = runners[graph_name].run(tensors).values()
        arrays |= {f"{graph_name}.in.{name}": value for name, value in tensors.items()}
        arrays |= {f"{graph_name}.out.{index}": value for index, value in enumerate(outputs)}
    np.savez(path, allow_pickle=False, **arrays)


def read_sample_inputs(path: Path) -> dict[str, dict[str, Array]]:
    return _read_tensors(path, "in")


def check_reference_outputs(path: Path, runners: Runners, precision: Precision) -> None:
    """Run each graph that has a sample, and raise `AccuracyError` if its outputs differ."""
    inputs, tolerance = read_sample_inputs(path), MAX_RELATIVE_ERROR[precision]
    for graph_name, expected in _read_tensors(path, "out").items():
        actual = runners[graph_name].run(inputs[graph_name])
        error = max(map(compute_relative_error, actual.values(), expected.values(), strict=True))
        if error > tolerance:
            raise AccuracyError(
                f"{path.parent}: on this machine the {graph_name} graph differs from its reference "
                f"outputs by {error:.2g} (tolerance {tolerance:g}); export it again here, or "
                "choose another ",
                Parameter("precision"),
            )


def _read_tensors(path: Path, direction: str) -> dict[str, dict[str, Array]]:
    tensors: dict[str, dict[str, Array]] = {}
    with np.load(path, allow_pickle=False) as archive:
        for key in archive:
            graph_name, key_direction, name = key.split(".")
            if key_direction == direction:
                tensors.setdefault(graph_name, {})[name] = archive[key]
    return tensors

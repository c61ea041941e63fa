"""Compares exported graphs with PyTorch, on the inputs that the inference pipeline produces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tvdeploy.runtime.arrays import Array, FloatArray
from tvdeploy.runtime.backends.runner import Runner, Tensors, intercept_runner
from tvdeploy.runtime.errors import AccuracyError
from tvdeploy.runtime.model import InferenceOptions, Model

from .calibration_data import Example

# Each differs from the row count used for tracing. The export stores the inputs of the first.
ROW_COUNTS = (37, 1, 2, 701)
MAX_RELATIVE_ERROR = 2e-4


def verify_graphs(
    reference: Model, variants: Mapping[str, Sequence[Runner]], examples: Sequence[Example]
) -> dict[str, Tensors]:
    """Run `reference`, and pass the inputs of each of its graphs to that graph's variants.

    Returns:
        One sample input per graph.

    Raises:
        AccuracyError: A variant's output differs from the reference's.
    """
    sample_inputs: dict[str, Tensors] = {}

    def compare_variants(graph_name: str, inputs: Tensors) -> dict[str, Array]:
        sample_inputs.setdefault(graph_name, inputs)
        expected = reference.runners[graph_name].run(inputs)
        for variant in variants[graph_name]:
            actual = variant.run(inputs)
            for name in expected:
                _check_output(graph_name, inputs, actual[name], expected[name])
        return expected

    runners = {
        name: intercept_runner(runner, partial(compare_variants, name))
        for name, runner in reference.runners.items()
    }
    model = replace(
        reference.disable_thresholds(), runners=runners, row_seconds=None, statistics=None
    )
    for rows, queries in _iterate_test_inputs(examples):
        model.predict_segments(rows, queries, InferenceOptions(row_seconds=1.0))
    return sample_inputs


def _iterate_test_inputs(
    examples: Sequence[Example],
) -> Iterator[tuple[FloatArray, list[str] | None]]:
    for index, row_count in enumerate(ROW_COUNTS):
        example = examples[index % len(examples)]
        rows, queries = example.read_rows(row_count), example.queries
        if queries:  # One query, and then batches with unequal lengths.
            queries = [queries[0], queries[0].split()[0], f"{queries[0]} {queries[-1]}"][
                : index + 1
            ]
        yield np.resize(rows, (row_count, rows.shape[1])), queries


def _check_output(graph_name: str, inputs: Tensors, actual: Array, expected: Array) -> None:
    error = np.abs(actual - expected).max() if actual.shape == expected.shape else np.inf
    if not error <= MAX_RELATIVE_ERROR * max(1, np.abs(expected).max()):
        shapes = [value.shape for value in inputs.values()]
        raise AccuracyError(
            f"the exported {graph_name} graph differs from PyTorch by {error:.2g} on inputs of "
            f"shape {shapes}; the model is unchanged. Check that the versions in constraints.txt "
            "are installed"
        )

"""Compares the segments of two benchmark candidates."""

from collections.abc import Sequence

import numpy as np

from tvdeploy.evaluation.agreement import compute_agreement
from tvdeploy.runtime import Segment
from tvdeploy.runtime.arrays import FloatArray

MAX_TIME_ERROR_ROWS = 1e-3


def describe_agreement(actual: list[Segment], expected: list[Segment], row_seconds: float) -> str:
    """Return `same` for equal labels and times, or else the agreement in percent."""
    if sorted(segment.label for segment in actual) == sorted(segment.label for segment in expected):
        errors = np.abs(_list_times(actual) - _list_times(expected))
        if (errors <= MAX_TIME_ERROR_ROWS * row_seconds).all():
            return "same"
    return f"{compute_agreement({'': expected}, {'': actual}, 0.0):.1f}% agree"


def _list_times(segments: Sequence[Segment]) -> FloatArray:
    ordered = sorted(segments, key=lambda segment: (segment.label, segment.start + segment.end))
    return np.reshape([(segment.start, segment.end) for segment in ordered], (-1, 2))

"""The options of an evaluation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tvdeploy.runtime.errors import InputError, Parameter
from tvdeploy.runtime.filesystem import OneOrMorePaths, StrPath
from tvdeploy.runtime.loading import LoadOptions
from tvdeploy.runtime.model import check_min_score_and_top

MAX_THRESHOLD_COUNT = 1000


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions:
    """The arguments of `evaluate`, which documents them."""

    features: OneOrMorePaths | None
    predictions: StrPath | None
    load_options: LoadOptions
    row_seconds: float | StrPath | None
    min_score: float | None
    top: int | None
    iou_thresholds: list[float] | None

    def __post_init__(self) -> None:
        if bool(self.features) == bool(self.predictions):
            raise InputError(
                *("pass either ", Parameter("features"), ", to run the model, or "),
                Parameter("predictions"),
            )
        # Another tool's scores may exceed 1.
        check_min_score_and_top(self.min_score, self.top, math.inf if self.predictions else 1)


def parse_iou_thresholds(iou: Sequence[float] | str | None) -> list[float] | None:
    """Parse a sequence of numbers, a list such as `0.3,0.5`, or a range `first:step:last`."""
    if iou is None:
        return None
    try:
        if isinstance(iou, str) and ":" in iou:
            first, step, last = map(float, iou.split(":"))
            count = int((last - first) / step + 1e-6) + 1
            indices = range(count if count <= MAX_THRESHOLD_COUNT else 0)
            values = [round(first + index * step, 9) for index in indices]
        else:
            values = [float(value) for value in (iou.split(",") if isinstance(iou, str) else iou)]
    except ValueError, ArithmeticError:
        values = []
    if not values or not all(0 < value <= 1 for value in values):
        raise InputError(
            Parameter("iou"), f" needs values in (0, 1], as 0.3,0.5 or 0.5:0.05:0.95, not {iou!r}"
        )
    return sorted(set(values))

"""What a data set's spans have in common: each class's length, and where the clicks fall."""

from dataclasses import dataclass

import numpy as np

from tvdeploy.runtime.arrays import FloatArray

from .targets import VideoTargets

MEAN_SHRINKAGE_COUNT, VARIANCE_SHRINKAGE_COUNT = 2, 5  # The weights of the pooled estimates.
MIN_LOG_LENGTH_VARIANCE = 0.02
POSITION_SHRINKAGE_COUNT = 5  # The weight of uniformly distributed clicks.


@dataclass(frozen=True)
class SpanPrior:
    """A Student-t density of each class's log length, and a beta density of the click position.

    People tend to click at one phase of an action, such as just after it starts. The position
    density then carries the evidence for one boundary over to the other.
    """

    log_length_means: FloatArray
    log_length_variances: FloatArray
    position_exponents: tuple[float, float]

    @classmethod
    def fit_spans(
        cls, annotations: list[VideoTargets], estimates: list[VideoTargets], class_count: int
    ) -> SpanPrior:
        clicks = np.concatenate([targets.spans[:, 0] for targets in annotations])
        is_click = np.concatenate([targets.is_click for targets in annotations])
        starts, ends = np.concatenate([targets.spans for targets in estimates]).T
        classes = np.concatenate([targets.class_indices for targets in estimates])
        weights = np.concatenate([targets.weights for targets in estimates])

        def average_by_class(values: FloatArray, shrinkage_count: int) -> FloatArray:
            sums = np.bincount(classes, weights * values, class_count)
            pooled = shrinkage_count * np.average(values, weights=weights)
            return (sums + pooled) / (np.bincount(classes, weights, class_count) + shrinkage_count)

        lengths = np.maximum(ends - starts, 0.25)
        means = average_by_class(np.log(lengths), MEAN_SHRINKAGE_COUNT)
        squared_errors = np.square(np.log(lengths) - means[classes])
        variances = average_by_class(squared_errors, VARIANCE_SHRINKAGE_COUNT)

        uniform = (np.arange(POSITION_SHRINKAGE_COUNT) + 0.5) / POSITION_SHRINKAGE_COUNT
        positions = np.concatenate([((clicks - starts) / lengths)[is_click], uniform])
        mean = float(positions.mean())
        concentration = max(mean * (1 - mean) / float(positions.var()) - 1, 2)
        exponents = mean * concentration - 1, (1 - mean) * concentration - 1
        return cls(means, variances + MIN_LOG_LENGTH_VARIANCE, exponents)

    def score_lengths(self, lengths: FloatArray, class_index: int) -> FloatArray:
        """Return the log density, up to an additive constant."""
        squared_errors = np.square(np.log(lengths) - self.log_length_means[class_index])
        return -2 * np.log1p(squared_errors / self.log_length_variances[class_index] / 4)

    def score_positions(self, click_offsets: FloatArray, lengths: FloatArray) -> FloatArray:
        """Return the log density of clicks `click_offsets` after the start, up to a constant."""
        positions = np.clip((click_offsets + 0.1) / (lengths + 0.2), 0.01, 0.99)
        before, after = self.position_exponents
        return before * np.log(positions) + after * np.log1p(-positions)

"""The range of the training features' values, against which a model checks its inputs."""

import numpy as np

from .arrays import FloatArray
from .errors import InputError
from .features import Features, read_rows
from .records import Record

SAMPLED_ROW_COUNT = 8
MAX_SCALE_FACTOR = 2.5
MAX_SHIFT = 1.25  # In units of the largest typical deviation.


class FeatureStatistics(Record, frozen=True, kw_only=True):
    """The 1st and 99th percentiles, over the rows, of the mean and deviation of a row's values."""

    mean_range: tuple[float, float]
    deviation_range: tuple[float, float]

    @classmethod
    def measure_rows(cls, rows: FloatArray) -> FeatureStatistics:
        means, deviations = (
            np.percentile(values, [1, 99]).tolist() for values in (rows.mean(1), rows.std(1))
        )
        return cls(mean_range=(means[0], means[1]), deviation_range=(deviations[0], deviations[1]))

    def check_features(self, features: Features) -> None:
        """Raise `InputError` if most sampled rows are on another scale, or shifted."""
        # Nearly every input passes on its middle row alone.
        middle = read_rows(features, len(features) // 2, len(features) // 2 + 1)[0]
        mean = float(middle.sum()) / len(middle)
        deviation = max(float(middle @ middle) / len(middle) - mean**2, 0) ** 0.5
        if self._is_typical(mean, deviation):
            return
        indices = range(0, len(features), len(features) // SAMPLED_ROW_COUNT + 1)
        rows = np.concatenate([read_rows(features, index, index + 1) for index in indices])
        means, deviations = rows.mean(1), rows.std(1)
        (min_mean, max_mean), (min_deviation, max_deviation) = self.mean_range, self.deviation_range
        is_typical = np.array([*map(self._is_typical, means, deviations, strict=True)])
        is_blank = rows.min(1) == rows.max(1)  # Such a row has no scale.
        if (is_typical | is_blank).mean() < 0.25:
            raise InputError(
                f"these features have a mean of {np.median(means):.3g} and a deviation of "
                f"{np.median(deviations):.3g} per row, but the training features had "
                f"{min_mean:.3g} "
                f"to {max_mean:.3g} and {min_deviation:.3g} to {max_deviation:.3g}; use the same "
                "extractor, scale and normalization as in training"
            )

    def _is_typical(self, mean: float, deviation: float) -> bool:
        (min_mean, max_mean), (min_deviation, max_deviation) = self.mean_range, self.deviation_range
        max_shift = MAX_SHIFT * max(max_deviation, max_mean - min_mean)
        has_scale = (
            min_deviation / MAX_SCALE_FACTOR <= deviation <= MAX_SCALE_FACTOR * max_deviation
        )
        return has_scale and min_mean - max_shift <= mean <= max_mean + max_shift

"""The proposal decoder of the default recipe, which accumulates boundary hazards from each seed.

A hazard is the probability that an action which covers a row starts (or ends) in that row. The
cumulative product of their complements is the survival function of each boundary, which suits
actions of any length.
"""

from typing import cast

import numpy as np

from ..arrays import FloatArray, IndexArray
from ..backends.runner import Runners
from ..tasks import BatchLimits, HazardDecoding, LocalizationConfig
from .proposals import ScanWindow, Seeds

QUARTILE_SURVIVAL = np.array([0.75, 0.5, 0.25])[:, None]
MIN_LENGTH_ROWS = 0.5


class HazardDecoder:
    feature_history_rows = None
    max_seed_offset = 0.0

    def __init__(self, config: LocalizationConfig, runners: Runners, limits: BatchLimits) -> None:
        self.channel_names = config.labels
        self.lookahead_rows = self._max_distance = config.max_boundary_distance
        self._decoding = cast(HazardDecoding, config.decoding)

    def decode_proposals(self, seeds: Seeds, window: ScanWindow) -> FloatArray:
        labels = seeds.channel_indices[seeds.selected_indices]
        rows = seeds.row_indices[seeds.selected_indices] - window.outputs_start
        active_labels, label_indices = np.unique(labels, return_inverse=True)
        start_hazards, end_hazards, probabilities = (
            window.outputs[name][active_labels] for name in ("starts", "ends", "classes")
        )
        row_count = probabilities.shape[1]
        first, stop = (
            (bound[rows] for bound in window.video_bounds)
            if window.video_bounds
            else (0, row_count)
        )
        offsets = label_indices * row_count  # Into the flattened (label, row) arrays.
        backward = _compute_boundary_quartiles(
            start_hazards[:, ::-1],
            offsets + row_count - 1 - rows,
            np.minimum(rows + 1 - first, self._max_distance),
        )
        forward = _compute_boundary_quartiles(
            end_hazards, offsets + rows, np.minimum(stop - rows, self._max_distance)
        )
        start = np.minimum(rows + 1 - backward[1], rows + 0.5 - MIN_LENGTH_ROWS / 2)
        end = np.maximum(rows + forward[1], rows + 0.5 + MIN_LENGTH_ROWS / 2)

        length = end - start
        sharpness = length / (length + backward[2] - backward[0] + forward[2] - forward[0])
        integral = _compute_prefix_sums(probabilities)
        area = _interpolate_at(integral, offsets + end) - _interpolate_at(integral, offsets + start)
        peaks, means = seeds.scores[seeds.selected_indices], np.maximum(area / length, 0)
        weight, exponent = self._decoding.peak_weight, self._decoding.rival_exponent
        score = means ** (1 - weight) * peaks**weight * sharpness
        if exponent:  # Simultaneous actions are both probable, unlike a second label of one action.
            best_integral = _compute_prefix_sums(window.outputs["classes"].max(0))
            best_area = _interpolate_at(best_integral, end) - _interpolate_at(best_integral, start)
            score *= (means * length / np.maximum(best_area, 1e-9)).clip(max=1) ** exponent
        score *= 0.99 + 0.01 * peaks  # Breaks ties between seeds that give the same segment.
        origin = window.outputs_start
        return np.stack([start + origin, end + origin, labels, score], axis=1)


def _compute_boundary_quartiles(
    hazards: FloatArray, origins: IndexArray, max_distances: IndexArray
) -> FloatArray:
    """Return the distances from each origin to its boundary's quartiles: (3, seed_count)."""
    cumulative_hazard = _compute_prefix_sums(-np.log(np.clip(1 - hazards, 1e-6, 1)))
    at_origin = cumulative_hazard[origins]
    crossings = np.searchsorted(cumulative_hazard, at_origin - np.log(QUARTILE_SURVIVAL))
    crossings = np.minimum(crossings, origins + max_distances)
    survival_before = np.exp(at_origin - cumulative_hazard[crossings - 1])
    survival_after = np.exp(at_origin - cumulative_hazard[crossings])
    survival_drop = np.maximum(survival_before - survival_after, 1e-12)
    fraction = (survival_before - QUARTILE_SURVIVAL) / survival_drop
    return np.minimum(crossings - origins - 0.5 + fraction, max_distances)


def _compute_prefix_sums(values: FloatArray) -> FloatArray:
    """Return the float64 prefix sums of the flattened array, starting with zero."""
    sums = np.zeros(values.size + 1)
    sums[1:].reshape(values.shape)[...] = values
    return sums.cumsum(out=sums)


def _interpolate_at(values: FloatArray, positions: FloatArray) -> FloatArray:
    lower = np.minimum(positions.astype(np.intp), len(values) - 2)
    return values[lower] + (positions - lower) * (values[lower + 1] - values[lower])

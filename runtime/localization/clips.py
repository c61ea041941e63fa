"""The paper's proposal decoder: a clip per seed, a location estimate, pooling and a classifier."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from ..arrays import FloatArray, IndexArray
from ..backends.runner import Runners, run_concurrently
from ..tasks import BatchLimits, ClipDecoding, LocalizationConfig
from .proposals import ScanWindow, Seeds
from .resampling import compute_clip_bounds, compute_clip_taps, compute_seed_positions


class ClipDecoder:
    channel_names = ("all labels",)

    def __init__(self, config: LocalizationConfig, runners: Runners, limits: BatchLimits) -> None:
        self._runners, self._limits = runners, limits
        decoding = cast(ClipDecoding, config.decoding)
        self._decoding, self._clip_rows = decoding, decoding.clip_rows
        self.feature_history_rows = self._max_distance = config.max_boundary_distance
        self.lookahead_rows = self._max_distance * (
            2 if self._decoding.clip_extent == "neighbors" else 1
        )
        # The estimator offsets the center by at most a sixteenth of the clip.
        self.max_seed_offset = self._max_distance / 8 + 1

    def decode_proposals(self, seeds: Seeds, window: ScanWindow) -> FloatArray:
        seed_rows = seeds.row_indices - window.features_start
        bounds = compute_clip_bounds(
            seed_rows, len(window.features), self._max_distance, self._decoding.clip_extent
        )
        first, last = (bound[seeds.selected_indices] for bound in bounds)
        positions = compute_seed_positions(
            seed_rows[seeds.selected_indices], first, last, self._clip_rows
        )
        batches = [
            self._run_batch(window.features, first[batch], last[batch], positions[batch])
            for batch in self._iterate_batches(first, last)
        ]
        proposals, probabilities = map(np.concatenate, zip(*batches, strict=True))
        candidates = convert_to_candidates(
            proposals,
            probabilities,
            seeds.scores[seeds.selected_indices],
            first,
            last,
            self._decoding,
        )
        candidates[:, :2] += window.features_start
        return candidates

    def _iterate_batches(self, first_rows: IndexArray, last_rows: IndexArray) -> Iterator[slice]:
        start = 0
        while start < len(first_rows):
            row_limited_stop = int(
                np.searchsorted(last_rows, first_rows[start] + self._limits.rows)
            )
            stop = min(max(row_limited_stop, start + 1), start + self._limits.seeds)
            yield slice(start, stop)
            start = stop

    def _run_batch(
        self,
        features: FloatArray,
        first_rows: IndexArray,
        last_rows: IndexArray,
        seed_positions: FloatArray,
    ) -> tuple[FloatArray, FloatArray]:
        """Return the proposals, (seed_count, 2), and the class probabilities."""
        origin = first_rows[0]
        rows = features[origin : last_rows[-1] + 1]
        taps = compute_clip_taps(first_rows - origin, last_rows - origin, self._clip_rows)
        clip_inputs = [
            _build_clip_inputs(rows, *clip_taps) for clip_taps in zip(*taps, strict=True)
        ]
        clip_outputs = run_concurrently(self._runners["clip"], clip_inputs)
        summaries = np.concatenate([outputs["summary"] for outputs in clip_outputs])
        estimate = self._runners["estimator"].run({"summaries": summaries, "seeds": seed_positions})
        pooling = _build_pooling_matrix(estimate["mask"], *taps, len(rows))
        classification = self._runners["classifier"].run({"features": rows, "pooling": pooling})
        return estimate["proposals"], classification["classes"]


def convert_to_candidates(
    proposals: FloatArray,
    probabilities: FloatArray,
    seed_scores: FloatArray,
    first_rows: IndexArray,
    last_rows: IndexArray,
    decoding: ClipDecoding,
) -> FloatArray:
    """Convert (center, length) proposals in clip coordinates to candidates in rows."""
    clip_rows = decoding.clip_rows
    center, length = proposals.astype(np.float64).T
    boundaries = np.clip([center - length / 2, center + length / 2], 0, clip_rows)
    start, end = first_rows + boundaries * (last_rows + 1 - first_rows) / clip_rows
    foreground = probabilities[:, :-1]  # The last class is the background.
    labels = np.argsort(-foreground, 1, kind="stable")[:, : decoding.labels_per_seed]
    scores = np.take_along_axis(foreground, labels, 1) * seed_scores[:, None]
    columns = np.broadcast_arrays(start[:, None], end[:, None], labels, scores)
    return np.stack(columns, axis=2).reshape(-1, 4)


def _build_clip_inputs(
    rows: FloatArray, lower: IndexArray, upper: IndexArray, weight: FloatArray
) -> dict[str, FloatArray]:
    """Return a clip's source rows and resampling matrix, which the graph folds into its weights."""
    clip_rows = len(weight)
    indices = np.arange(clip_rows)
    if upper[-1] - lower[0] < 2 * clip_rows:
        source, lower, upper = rows[lower[0] : upper[-1] + 1], lower - lower[0], upper - lower[0]
    else:
        source, lower, upper = rows[np.concatenate([lower, upper])], indices, indices + clip_rows
    resampling = np.zeros((clip_rows, len(source)), np.float32)
    resampling[indices, upper] = weight
    resampling[indices, lower] = 1 - weight
    return {"source": source, "resampling": resampling}


def _build_pooling_matrix(
    mask: FloatArray, lower: IndexArray, upper: IndexArray, weight: FloatArray, row_count: int
) -> FloatArray:
    """Map each seed's mask from clip coordinates back to rows: (seed_count, row_count)."""
    seed_offsets = np.arange(len(mask))[:, None] * row_count
    pooling = np.zeros(len(mask) * row_count, np.float32)
    np.add.at(pooling, (seed_offsets + lower).ravel(), (mask * (1 - weight)).ravel())
    np.add.at(pooling, (seed_offsets + upper).ravel(), (mask * weight).ravel())
    return pooling.reshape(len(mask), row_count)

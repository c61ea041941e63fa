"""Incremental localization over consecutive windows of rows.

Every step has a bounded receptive field, so one scanner serves arrays, files larger than memory,
videos and live streams, and returns the same segments for each.
"""

import copy
import math
from collections.abc import Callable
from typing import Self

import numpy as np

from ..arrays import Array, FloatArray, IndexArray
from ..backends.runner import Runners
from ..errors import ModelError
from ..segments import compute_suppression_mask
from ..tasks import BatchLimits, ClipDecoding, HazardDecoding, LocalizationConfig
from .clips import ClipDecoder
from .hazards import HazardDecoder
from .long_actions import LongActionTracker
from .peaks import pick_seeds
from .proposals import ProposalDecoder, ScanWindow, Seeds

DECODER_CLASSES: dict[type, Callable[..., ProposalDecoder]] = {
    HazardDecoding: HazardDecoder,
    ClipDecoding: ClipDecoder,
}
NO_CANDIDATES = np.zeros((0, 4))
# Receives each new part of the heatmap, and the channel and row indices of its seeds.
HeatmapCallback = Callable[[FloatArray, IndexArray, IndexArray], None]


class Scanner:
    """The state between windows. A candidate is a start, an end, a label index and a score."""

    def __init__(
        self,
        config: LocalizationConfig,
        runners: Runners,
        limits: BatchLimits,
        on_heatmap: HeatmapCallback | None = None,
    ) -> None:
        if limits.rows <= 2 * config.context_rows:
            raise ModelError(
                f"the export's limit of {limits.rows} rows does not exceed the detector's "
                f"receptive field of {2 * config.context_rows} rows"
            )
        self.decoder = DECODER_CLASSES[type(config.decoding)](config, runners, limits)
        self._config, self._detector, self._max_rows = config, runners["detector"], limits.rows
        self._on_heatmap, self._tracker = on_heatmap, None
        if config.tracks_long_actions:
            self._tracker = LongActionTracker(config.max_boundary_distance)
        self._lookahead_rows = self.decoder.lookahead_rows + config.smoothing_window // 2 + 1
        self._outputs: dict[str, Array] = {}  # Detector outputs for the following row range.
        self._outputs_start = self._outputs_stop = 0
        self._decoded_stop = 0  # Every seed before this row has its candidate.
        self._pending = NO_CANDIDATES
        self._is_emitted = np.zeros(0, bool)  # Pending candidates that only suppress others.

    def __copy__(self) -> Self:
        """Return an independent scanner. Arrays are shared, as none is modified in place."""
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self), _tracker=copy.deepcopy(self._tracker), _on_heatmap=None)
        return duplicate

    @property
    def next_window_start(self) -> int:
        """The index of the first row that the next window must contain."""
        start = self._outputs_stop - self._config.context_rows
        if (history_rows := self.decoder.feature_history_rows) is not None:
            start = min(start, self._decoded_stop - history_rows)
        return max(start, 0)

    @property
    def max_delay_rows(self) -> int:
        """The maximum number of rows between a segment's end and its emission."""
        nms_delay = max(self._config.max_boundary_distance, math.ceil(self.decoder.max_seed_offset))
        return self._config.context_rows + self._lookahead_rows + nms_delay + 1

    def process_window(self, rows: FloatArray, is_last: bool) -> FloatArray:
        """Consume the rows from `next_window_start` on, and return the newly final candidates."""
        window_start = self.next_window_start
        self._run_detector(rows, window_start, is_last)
        stop = self._outputs_stop if is_last else self._outputs_stop - self._lookahead_rows
        if stop <= self._decoded_stop:
            return NO_CANDIDATES
        window = ScanWindow(rows, window_start, self._outputs, self._outputs_start)
        candidates = self._decode_candidates(window, stop)
        self._decoded_stop = stop
        history_rows = self._lookahead_rows + self._config.max_boundary_distance
        discard_count = max(stop - history_rows - self._outputs_start, 0)
        self._outputs = {name: value[:, discard_count:] for name, value in self._outputs.items()}
        self._outputs_start += discard_count
        final = self._finalize_candidates(candidates, is_last)
        if self._tracker is None:
            return final
        long_actions = self._tracker.pop_finished(math.inf if is_last else stop)
        return np.concatenate([final[np.isfinite(final[:, 3])], long_actions])

    def _run_detector(self, rows: FloatArray, window_start: int, is_last: bool) -> None:
        context_rows, window_stop = self._config.context_rows, window_start + len(rows)
        target_stop = window_stop if is_last else window_stop - context_rows
        chunks = [self._outputs] if self._outputs else []
        while self._outputs_stop < target_stop:
            start = max(self._outputs_stop - context_rows, 0)
            stop = min(start + self._max_rows, window_stop)
            valid_stop = target_stop if stop == window_stop else stop - context_rows
            inputs = {"features": rows[start - window_start : stop - window_start]}
            valid = slice(self._outputs_stop - start, valid_stop - start)
            chunks.append({name: out[:, valid] for name, out in self._detector.run(inputs).items()})
            self._outputs_stop = valid_stop
        if len(chunks) == 1:
            self._outputs = chunks[0]
        elif chunks:
            self._outputs = {
                name: np.concatenate([chunk[name] for chunk in chunks], axis=1)
                for name in chunks[0]
            }

    def _decode_candidates(self, window: ScanWindow, stop: int) -> FloatArray:
        """Return the candidates of the seeds from `_decoded_stop` to `stop`."""
        heatmap, origin = window.outputs["heat"], window.outputs_start
        channels, rows, scores = pick_seeds(heatmap, self._config)
        rows = rows + origin
        selected = np.flatnonzero((rows >= self._decoded_stop) & (rows < stop))
        if self._on_heatmap:
            new_heatmap = heatmap[:, self._decoded_stop - origin : stop - origin]
            self._on_heatmap(new_heatmap, channels[selected], rows[selected])
        seeds = Seeds(channels, rows, scores, selected)
        if self._tracker:
            seeds = self._tracker.add_seeds(seeds, window, self._decoded_stop, stop)
        if not len(seeds.selected_indices):
            return NO_CANDIDATES
        candidates = self.decoder.decode_proposals(seeds, window)
        if self._tracker:
            candidates = self._tracker.absorb_candidates(candidates, seeds, len(selected))
        return candidates[candidates[:, 1] > candidates[:, 0]]

    def _finalize_candidates(self, new_candidates: FloatArray, is_last: bool) -> FloatArray:
        """Apply NMS, and return the candidates that no later seed can suppress."""
        iou_threshold = self._config.nms_iou_threshold
        pending = np.concatenate([self._pending, new_candidates])
        is_emitted = np.concatenate([self._is_emitted, np.zeros(len(new_candidates), bool)])
        is_eligible = ~is_emitted & ~compute_suppression_mask(pending, iou_threshold)
        if is_last:
            return pending[is_eligible]
        start, end = pending[:, 0], pending[:, 1]
        # A later candidate starts at most `max_boundary_distance` before its seed, and ends at
        # most `max_seed_offset` before it.
        is_final = self._decoded_stop >= np.minimum(
            end + self._config.max_boundary_distance,
            start + (end - start) / iou_threshold + self.decoder.max_seed_offset,
        )
        is_retained = end > start[~is_final].min(initial=self._decoded_stop)
        self._pending, self._is_emitted = pending[is_retained], is_final[is_retained]
        return pending[is_final & is_eligible]

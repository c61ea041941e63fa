"""Decodes the detector outputs of many short inputs at once, which shares NumPy's call overhead."""

from collections.abc import Sequence

import numpy as np

from ..arrays import FloatArray
from ..backends.runner import Tensors
from ..segments import compute_suppression_mask
from ..tasks import LocalizationConfig
from .hazards import HazardDecoder
from .long_actions import LongActionTracker
from .peaks import pick_seeds
from .proposals import ScanWindow, Seeds


def decode_jointly(
    config: LocalizationConfig, decoder: HazardDecoder, all_outputs: Sequence[Tensors]
) -> list[FloatArray]:
    """Return each input's candidates, as `Scanner` does, by joining the inputs with separators."""
    tracker = LongActionTracker(config.max_boundary_distance)
    lengths = np.array([outputs["heat"].shape[1] for outputs in all_outputs])
    # A separator repeats both edges for smoothing, and aligns the tracker's evenly spaced seeds.
    margin, interval = config.smoothing_window // 2 + 1, tracker.seed_interval
    strides = -(-(lengths + 2 * margin) // interval) * interval
    starts = np.cumulative_sum(strides, include_initial=True)[:-1]
    rows = np.arange(starts[-1] + lengths[-1])
    input_indices = starts.searchsorted(rows + margin, "right") - 1
    offsets = rows - starts[input_indices]
    clipped = offsets.clip(0, lengths[input_indices] - 1)
    source_rows = (lengths.cumsum() - lengths)[input_indices] + clipped
    joined = {
        name: np.hstack([outputs[name] for outputs in all_outputs])[:, source_rows]
        for name in all_outputs[0]
    }

    channels, seed_rows, scores = pick_seeds(
        joined["heat"], config, is_separator=offsets != clipped
    )
    joined["heat"][:, offsets != clipped] = 0
    bounds = starts[input_indices], (starts + lengths)[input_indices]
    window = ScanWindow(np.zeros((0, 0)), 0, joined, 0, bounds)
    seeds = Seeds(channels, seed_rows, scores, np.arange(len(scores)))
    if config.tracks_long_actions:
        seeds = tracker.add_seeds(seeds, window, 0, len(rows))
    candidates = decoder.decode_proposals(seeds, window) if len(seeds.scores) else np.zeros((0, 4))
    if config.tracks_long_actions:
        candidates = tracker.absorb_candidates(candidates, seeds, len(scores))
    is_kept = ~compute_suppression_mask(candidates, config.nms_iou_threshold)
    candidates = np.vstack(
        [candidates[is_kept & np.isfinite(candidates[:, 3])], tracker.pop_finished(np.inf)]
    )

    owners = starts.searchsorted(candidates[:, 1]) - 1
    candidates[:, :2] -= starts[owners, None]
    return [candidates[owners == index] for index in range(len(starts))]

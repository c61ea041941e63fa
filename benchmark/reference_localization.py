"""The paper's localization steps as published, without any of the runtime's rewrites."""

from typing import cast

import numpy as np
from scipy.signal import find_peaks, savgol_filter

from tvdeploy.graph.definition import GraphDefinition
from tvdeploy.runtime import Segment
from tvdeploy.runtime.arrays import FloatArray
from tvdeploy.runtime.backends.runner import Runners
from tvdeploy.runtime.localization.candidates import create_segments
from tvdeploy.runtime.localization.clips import convert_to_candidates
from tvdeploy.runtime.localization.resampling import (
    compute_clip_bounds,
    compute_seed_positions,
    resample_clips,
)
from tvdeploy.runtime.segments import compute_suppression_mask
from tvdeploy.runtime.tasks import ClipDecoding, LocalizationConfig
from tvdeploy.training.localization.paper_network import DivideAndConquer


def define_reference_graphs(network: DivideAndConquer) -> dict[str, GraphDefinition]:
    return {
        "detector": GraphDefinition(
            lambda features: (network.detector(features).sigmoid(),),
            {"features": ("rows", network.width)},
            ("heat",),
        ),
        "clips": GraphDefinition(
            network.forward,
            {"clips": ("seeds", network.clip_rows, network.width), "seeds": ("seeds",)},
            ("proposals", "classes"),
        ),
    }


def run_reference_localization(
    runners: Runners, config: LocalizationConfig, row_seconds: float, rows: FloatArray
) -> list[Segment]:
    """Pick peaks with SciPy, and run the second stage on materialized clips."""
    decoding = cast(ClipDecoding, config.decoding)
    clip_rows = decoding.clip_rows
    heatmap = runners["detector"].run({"features": rows})["heat"][0]
    heatmap = savgol_filter(
        heatmap, config.smoothing_window, config.smoothing_order, mode="nearest"
    )
    padded_peaks, _ = find_peaks(
        np.pad(heatmap, 1, constant_values=-1),
        height=config.seed_threshold,
        prominence=config.min_prominence,
        wlen=2 * config.max_boundary_distance + 1,
    )
    if not len(seeds := padded_peaks - 1):
        return []
    first, last = compute_clip_bounds(
        seeds, len(rows), config.max_boundary_distance, decoding.clip_extent
    )
    inputs = {
        "clips": resample_clips(rows, first, last, clip_rows),
        "seeds": compute_seed_positions(seeds, first, last, clip_rows),
    }
    proposals, probabilities = runners["clips"].run(inputs).values()
    scores = heatmap[seeds].clip(max=1)
    candidates = convert_to_candidates(proposals, probabilities, scores, first, last, decoding)
    candidates = candidates[~compute_suppression_mask(candidates, config.nms_iou_threshold)]
    return create_segments(config, row_seconds, None, candidates)

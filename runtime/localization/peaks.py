"""Savitzky-Golay smoothing and peak picking: from a heatmap to seeds."""

from functools import cache

import numpy as np

from ..arrays import BoolArray, FloatArray, IndexArray
from ..tasks import LocalizationConfig

SHORT_SEARCH_ROWS = 8  # Decides most peaks, so the full distance is searched only for the rest.


@cache
def compute_savgol_coefficients(window: int, order: int) -> FloatArray:
    """Return the weights that evaluate a least-squares polynomial at its window's center."""
    offsets = np.linspace(-1, 1, window) if window > 1 else np.zeros(1)
    return np.linalg.pinv(np.vander(offsets, order + 1, increasing=True))[0]


def smooth_heatmap(heatmap: FloatArray, window: int, order: int) -> FloatArray:
    """Smooth each channel of a (channel_count, row_count) array, with edge padding."""
    padding, row_count = window // 2, heatmap.shape[1]
    padded = np.empty((len(heatmap), row_count + 2 * padding), heatmap.dtype)
    padded[:, :padding] = heatmap[:, :1]
    padded[:, padding : padding + row_count] = heatmap
    padded[:, padding + row_count :] = heatmap[:, -1:]
    smoothed = np.zeros_like(heatmap)
    for offset, coefficient in enumerate(compute_savgol_coefficients(window, order).tolist()):
        smoothed += coefficient * padded[:, offset : offset + row_count]
    return smoothed


def find_peaks(
    heatmap: FloatArray, min_height: float, min_prominence: float, max_distance: int
) -> tuple[IndexArray, IndexArray]:
    """Find the local maxima that have `min_prominence` within `max_distance` rows on both sides.

    Values beyond the video's edges count as minus infinity. A plateau gives its center. Of equal
    peaks with no sufficient dip between them, only the first counts.

    Returns:
        The channel index and the row index of each peak.
    """
    stride = heatmap.shape[1] + 2
    padded = np.full((len(heatmap), stride), -np.inf, heatmap.dtype)
    padded[:, 1:-1] = heatmap
    signal = padded.ravel()
    center = signal[1:-1]
    is_peak = (center >= min_height) & (center > signal[:-2]) & (center >= signal[2:])
    peaks = np.flatnonzero(is_peak) + 1
    for direction in (-1, 1):
        peaks = peaks[_has_prominence(signal, peaks, direction, min_prominence, max_distance)]
    for index in np.flatnonzero(signal[peaks + 1] == signal[peaks]):
        following = signal[peaks[index] : peaks[index] + max_distance + 1]
        peaks[index] += ((following != following[0]).argmax() - 1) // 2
    return np.divmod(peaks - 1, stride)


def _has_prominence(
    signal: FloatArray, peaks: IndexArray, direction: int, min_prominence: float, max_distance: int
) -> BoolArray:
    """Flag the peaks from which `signal` drops by `min_prominence` before it exceeds the peak."""
    has_prominence = np.zeros(len(peaks), bool)
    undecided = np.arange(len(peaks))
    for distance in (min(SHORT_SEARCH_ROWS, max_distance), max_distance):
        if not len(undecided):
            break
        origins = peaks[undecided, None]
        neighbors = signal.take(origins + direction * np.arange(1, distance + 1), mode="clip")
        difference = neighbors - signal[origins]
        has_dropped = difference <= -min_prominence
        is_decided = has_dropped | (difference > 0 if direction > 0 else difference >= 0)
        has_prominence[undecided] = has_dropped[np.arange(len(origins)), is_decided.argmax(1)]
        undecided = undecided[~is_decided.any(1)]
    return has_prominence


def pick_seeds(
    heatmap: FloatArray, config: LocalizationConfig, is_separator: BoolArray | None = None
) -> tuple[IndexArray, IndexArray, FloatArray]:
    """Return each seed's channel index, row index and peak score, sorted by channel and row."""
    window, order = config.smoothing_window, config.smoothing_order
    max_gain = np.abs(compute_savgol_coefficients(window, order)).sum()
    active_channels = np.flatnonzero(heatmap.max(1) * max_gain >= config.seed_threshold)
    smoothed = smooth_heatmap(heatmap[active_channels], window, order)
    if is_separator is not None:  # Such rows lie beyond the edges of the videos that they join.
        smoothed[:, is_separator] = -np.inf
    channels, rows = find_peaks(
        smoothed, config.seed_threshold, config.min_prominence, config.max_boundary_distance
    )
    return active_channels[channels], rows, np.minimum(smoothed[channels, rows], 1)

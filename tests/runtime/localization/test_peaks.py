import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from tvdeploy.runtime.localization.peaks import find_peaks, smooth_heatmap

RANDOM_SEEDS = st.integers(0, 2**32)


def find_peak_rows(values, max_distance):
    return find_peaks(np.array([values]), 0.15, 1e-3, max_distance)[1].tolist()


def sample_rounding_noise():
    return 0.4 + 5e-7 * np.random.default_rng(0).integers(-1, 2, 300)


@given(RANDOM_SEEDS, st.integers(1, 80), st.sampled_from([(1, 0), (5, 2), (9, 1), (9, 2), (21, 4)]))
def test_smooth_heatmap_matches_scipy(random_seed, row_count, window_and_order):
    heatmap = np.random.default_rng(random_seed).random((3, row_count))
    expected = signal.savgol_filter(heatmap, *window_and_order, mode="nearest")
    np.testing.assert_allclose(smooth_heatmap(heatmap, *window_and_order), expected, atol=1e-9)


@given(RANDOM_SEEDS, st.integers(1, 200), st.sampled_from([1e-3, 0.05, 0.3]), st.integers(2, 40))
def test_find_peaks_matches_scipy(random_seed, row_count, prominence, max_distance):
    heatmap = smooth_heatmap(np.random.default_rng(random_seed).random((2, row_count)), 5, 2)
    channels, rows = find_peaks(heatmap, 0.4, prominence, max_distance)
    for channel, values in enumerate(heatmap):
        padded = np.pad(values, 1, constant_values=-9)
        expected, _ = signal.find_peaks(
            padded, 0.4, prominence=prominence, wlen=2 * max_distance + 1
        )
        assert rows[channels == channel].tolist() == (expected - 1).tolist()


@pytest.mark.parametrize("plateau_length", range(1, 7))
def test_find_peaks_returns_center_of_plateau(plateau_length):
    values = [0, 0.2, *[0.9] * plateau_length, 0.1, 0]
    assert find_peak_rows(values, 16) == signal.find_peaks(values)[0].tolist()


def test_find_peaks_includes_first_and_last_row():
    assert find_peak_rows([0.9, 0.5, 0.1, 0.5, 0.8], 16) == [0, 4]


def test_find_peaks_ignores_rounding_noise_between_peaks():
    assert find_peak_rows([0.2, 0.9, *sample_rounding_noise(), 0.9, 0.2], 500) == [1, 302]


def test_find_peaks_returns_one_peak_for_rounding_noise_alone():
    assert len(find_peak_rows(sample_rounding_noise(), 500)) == 1

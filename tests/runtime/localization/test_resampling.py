import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import interp1d

from tvdeploy.runtime.localization.resampling import compute_clip_bounds, resample_clips

ROWS = np.random.default_rng(0).random((340, 3), np.float32)
each_clip = given(st.integers(0, 30), st.integers(0, 300), st.sampled_from([2, 32, 128]))


def resample_clip(first_row, length, clip_rows):
    return resample_clips(ROWS, np.array([first_row]), np.array([first_row + length]), clip_rows)[0]


@each_clip
def test_resample_clips_matches_scipy(first_row, length, clip_rows):
    positions = np.linspace(first_row, first_row + length, clip_rows)
    expected = interp1d(np.arange(len(ROWS)), ROWS, axis=0)(positions)
    np.testing.assert_allclose(resample_clip(first_row, length, clip_rows), expected, atol=1e-5)


@each_clip
def test_resample_clips_matches_torch(first_row, length, clip_rows):
    source = torch.tensor(ROWS[first_row : first_row + length + 1].T[None])
    expected = torch.nn.functional.interpolate(source, clip_rows, mode="linear", align_corners=True)
    np.testing.assert_allclose(
        resample_clip(first_row, length, clip_rows), expected[0].T, atol=1e-4
    )


def test_clip_extends_to_neighboring_seeds_within_max_distance():
    first_rows, last_rows = compute_clip_bounds(np.array([3, 10, 90]), 100, 20, "neighbors")
    assert (first_rows.tolist(), last_rows.tolist()) == ([0, 3, 70], [10, 30, 99])

"""Time-stretched training windows."""

import numpy as np
import pytest

from tvdeploy.data.samples import VideoSample
from tvdeploy.training.localization.targets import VideoTargets
from tvdeploy.training.localization.windows import WindowSampler, read_resampled_window


@pytest.mark.parametrize("seed", range(20))
def test_window_matches_interpolation_at_the_times_its_spans_imply(tmp_path, seed):
    rng = np.random.default_rng(seed)
    row_count = [1, 2, 30, 200][seed % 4]
    source = rng.normal(size=(row_count, 1)).astype(np.float32)
    np.save(tmp_path / "a.npy", source)
    video = VideoSample("a", (tmp_path / "a.npy",), row_count, 1, 1.0, [])
    targets = VideoTargets(video, np.array([0]), np.array([[0.0, row_count]]), np.array([False]))
    start, stride = rng.uniform(-0.5, row_count / 2), rng.uniform(0.5, 2)

    rows, window_targets = read_resampled_window(targets, start, stride, 32)

    video_start, video_end = window_targets.spans[0]  # In the window's rows.
    source_centers = np.linspace(video_start, video_end, 2 * row_count + 1)[1::2]
    expected = np.interp(np.arange(len(rows)) + 0.5, source_centers, source[:, 0])
    np.testing.assert_allclose(rows[:, 0], expected, atol=1e-5)
    assert len(rows) == np.clip(round(video_end), 1, 32)


def test_windows_overlap_reviewed_ranges_or_actions():
    video = VideoSample("a", (), 10_000, 1, 1.0, [])
    spans, reviewed = np.array([[100.0, 110]]), np.array([[50.0, 150], [9000, 9100]])
    targets = VideoTargets(video, np.array([0]), spans, np.array([False]), reviewed)
    sampler, rng = WindowSampler([targets], 64), np.random.default_rng(0)
    centers = np.array([sampler.sample_start(rng)[1] + 32 for _ in range(500)])
    assert targets.flag_reviewed(centers - 0.5).all()
    assert 0.15 < (centers > 5000).mean() < 0.25

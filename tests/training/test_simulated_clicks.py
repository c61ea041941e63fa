import numpy as np
import pytest

from tvdeploy.data.dataset import open_dataset
from tvdeploy.data.reading import read_labels
from tvdeploy.data.synthetic_datasets import ROW_SECONDS
from tvdeploy.training.simulated_clicks import sample_clicks


@pytest.mark.parametrize(
    ("distribution", "deviation"), [("uniform", 12**-0.5), ("gaussian", 1 / 6)]
)
def test_clicks_follow_distribution_within_segments(localization_dataset, distribution, deviation):
    labels, rng = read_labels(localization_dataset / "segments.json"), np.random.default_rng(0)
    dataset = open_dataset(labels, [localization_dataset / "features"], lambda _: ROW_SECONDS)
    segments = {segment.source_location: segment for segment in dataset.labels.annotations}
    fractions = []
    for _ in range(20):
        for click in sample_clicks(dataset, distribution, rng).labels.annotations:
            segment = segments[click.source_location]
            fractions.append((click.start - segment.start) / (segment.end - segment.start))
    assert 0 <= min(fractions) <= max(fractions) <= 1 + 1e-9
    assert (np.mean(fractions), np.std(fractions)) == pytest.approx((0.5, deviation), abs=0.015)

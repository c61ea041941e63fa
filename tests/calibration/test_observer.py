import numpy as np
import pytest

from tests.calibration.synthetic_graphs import ROWS, export_mlp
from tvdeploy.calibration.observer import ActivationObserver

OUTLIER = 60
ROWS_WITH_OUTLIER = np.tile(ROWS, (8, 1))
ROWS_WITH_OUTLIER[0, 0] = OUTLIER


@pytest.fixture(scope="module")
def observer():
    observer = ActivationObserver(export_mlp()[0], ["x"])
    observer.run({"x": ROWS_WITH_OUTLIER})
    observer.start_histograms()
    observer.run({"x": ROWS_WITH_OUTLIER})
    return observer


def test_minmax_range_includes_outlier(observer):
    assert observer.compute_ranges("minmax")["x"] == (ROWS_WITH_OUTLIER.min(), OUTLIER)


def test_percentile_range_matches_numpy(observer):
    expected = np.percentile(np.abs(ROWS_WITH_OUTLIER), 99.99)
    assert observer.compute_ranges("percentile")["x"][1] == pytest.approx(expected, abs=0.2)


def test_entropy_range_excludes_outlier(observer):
    assert 3 < observer.compute_ranges("entropy")["x"][1] < OUTLIER / 2

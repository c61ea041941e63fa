from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tvdeploy.runtime.localization.hazards import HazardDecoder
from tvdeploy.runtime.localization.proposals import ScanWindow, Seeds
from tvdeploy.runtime.tasks import HazardDecoding


@given(st.integers(1, 50), st.integers(1, 500), st.floats(0, 0.999))
def test_unit_hazards_decode_to_exact_segment_from_any_seed(start, length, seed_fraction):
    starts, ends, classes = np.zeros((3, 2, 560), np.float32)
    starts[1, start] = ends[1, start + length - 1] = classes[1, start : start + length] = 1
    seed_row = start + int(seed_fraction * length)
    seeds = Seeds(np.array([1]), np.array([seed_row]), np.ones(1), np.array([0]))
    decoder = HazardDecoder(
        SimpleNamespace(labels=("a", "b"), max_boundary_distance=512, decoding=HazardDecoding()),
        {},
        None,
    )
    window = ScanWindow(None, 0, {"starts": starts, "ends": ends, "classes": classes}, 0)
    expected = [start, start + length, 1, length / (length + 1)]
    np.testing.assert_allclose(decoder.decode_proposals(seeds, window), [expected], atol=1e-3)

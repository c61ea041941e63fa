import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tvdeploy.runtime.segments import compute_suppression_mask

IOU_THRESHOLD = 0.4


def is_suppressed_by(candidate, other):
    (start, end, label, score), (other_start, other_end, other_label, other_score) = (
        candidate,
        other,
    )
    intersection = min(end, other_end) - max(start, other_start)
    iou = intersection / (end - start + other_end - other_start - intersection)
    return label == other_label and other_score > score and iou > IOU_THRESHOLD


@given(st.integers(0, 2**32), st.integers(0, 40))
def test_suppression_mask_matches_brute_force(random_seed, count):
    rng = np.random.default_rng(random_seed)
    starts = rng.uniform(0, 50, count)
    ends = starts + rng.uniform(1, 30, count)
    candidates = np.stack([starts, ends, rng.integers(3, size=count), rng.random(count)], axis=1)
    expected = [
        any(is_suppressed_by(candidate, other) for other in candidates) for candidate in candidates
    ]
    assert compute_suppression_mask(candidates, IOU_THRESHOLD).tolist() == expected

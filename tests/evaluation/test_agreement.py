import pytest

from tvdeploy.evaluation.agreement import compute_agreement
from tvdeploy.runtime import Segment

REFERENCE = Segment(0, 10, "x", 1)


def compare_with_reference(*segments):
    return compute_agreement({"video": [REFERENCE]}, {"video": list(segments)}, min_score=0.1)


def test_agreement_ignores_small_differences_and_low_scores():
    assert compare_with_reference(Segment(0.5, 10, "x", 0.95), Segment(50, 60, "x", 0.05)) == 100


@pytest.mark.parametrize(
    "segments",
    [[], [Segment(0, 10, "y", 1)], [Segment(0, 4, "x", 1)]],
    ids=["missing", "other-label", "low-iou"],
)
def test_agreement_is_zero_without_counterpart(segments):
    assert compare_with_reference(*segments) == 0


def test_agreement_is_partial_for_moved_boundary():
    assert compare_with_reference(Segment(0, 6.5, "x", 1)) == pytest.approx(50)


def test_agreement_penalizes_added_segment():
    assert compare_with_reference(REFERENCE, Segment(50, 60, "x", 1)) == pytest.approx(200 / 3)

import pytest

from tvdeploy.benchmark.comparison import describe_agreement
from tvdeploy.runtime import Segment

REFERENCE = [Segment(1, 2, "x", 0.5)]


def test_times_within_tolerance_are_described_as_same():
    assert describe_agreement([Segment(1.0004, 2, "x", 0.5)], REFERENCE, 0.5) == "same"


@pytest.mark.parametrize(
    ("segments", "expected"),
    [
        pytest.param([], "0.0% agree", id="missing segment"),
        pytest.param(REFERENCE * 2, "100.0% agree", id="duplicate segment"),
        pytest.param([Segment(1.001, 2, "x", 0.5)], "100.0% agree", id="time beyond tolerance"),
        pytest.param([Segment(1.35, 2, "x", 0.5)], "50.0% agree", id="IoU of 0.65"),
        pytest.param([Segment(1, 2, "y", 0.5)], "0.0% agree", id="other label"),
    ],
)
def test_different_segments_are_described_by_percentage(segments, expected):
    assert describe_agreement(segments, REFERENCE, 0.5) == expected

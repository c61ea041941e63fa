import pytest

from tvdeploy.evaluation.options import parse_iou_thresholds
from tvdeploy.runtime import TvdeployError


def test_iou_range_includes_last_value():
    expected = [percent / 100 for percent in range(50, 100, 5)]
    assert parse_iou_thresholds("0.5:0.05:0.95") == expected


def test_iou_list_is_sorted():
    assert parse_iou_thresholds("0.5,0.3") == [0.3, 0.5]


@pytest.mark.parametrize("text", ["50", "0.5:0:1", "a", "0.9:0.1:0.1", "nan"])
def test_invalid_iou_is_rejected(text):
    with pytest.raises(TvdeployError, match="iou needs values in"):
        parse_iou_thresholds(text)

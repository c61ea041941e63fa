import pytest

from tests.calibration.synthetic_graphs import MAX_DROP, export_mlp, search_precision
from tvdeploy.runtime import TvdeployError


@pytest.mark.parametrize("method", ["minmax", "percentile", "entropy"])
def test_search_quantizes_every_insensitive_layer(method):
    result = search_precision(*export_mlp(), method=method)
    assert (result.fp32_layers, result.reduced_mac_fraction) == ([], 1)
    assert 0 < 100 - result.score <= MAX_DROP


def test_search_keeps_sensitive_layer_in_fp32():
    model, expected = export_mlp(2)
    result = search_precision(model, expected)
    layer_name = [node.name for node in model.graph.node if node.op_type == "Gemm"][2]
    assert layer_name.startswith("2/Gemm")
    assert (result.fp32_layers, result.reduced_mac_fraction) == ([f"graph:{layer_name}"], 0.75)
    assert 100 - result.score <= MAX_DROP


def test_search_fails_when_every_layer_is_sensitive():
    with pytest.raises(TvdeployError, match="exceeds max_drop=0.5"):
        search_precision(*export_mlp(0, 1, 2, 3))

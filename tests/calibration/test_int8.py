import numpy as np
import onnx
import pytest
import torch

from tests.calibration.synthetic_graphs import ROWS, export_mlp, search_precision
from tvdeploy.calibration.converters import CPU_SUFFIX, PORTABLE_SUFFIX, Int8Converter
from tvdeploy.graph.definition import GraphDefinition
from tvdeploy.graph.onnx_export import export_onnx_graph
from tvdeploy.runtime.backends.onnx_runtime import create_onnx_runner


@pytest.fixture(scope="module")
def variants():
    return search_precision(*export_mlp()).variants


def read_constants(model):
    return {item.name: onnx.numpy_helper.to_array(item) for item in model.graph.initializer}


def test_quantized_gru_matches_pytorch():
    torch.manual_seed(0)
    gru, tokens = torch.nn.GRU(32, 48).requires_grad_(False), ROWS[:60].reshape(20, 3, 32)
    graph = GraphDefinition(lambda x: gru(x)[:1], {"x": ("words", "queries", 32)}, ("y",))
    converter = Int8Converter(export_onnx_graph(gru, graph))
    converter.observer.run({"x": tokens})
    model = converter.convert_layers(converter.layers)[CPU_SUFFIX]
    op_types = {node.op_type for node in model.graph.node}
    assert op_types & {"GRU", "Scan"} == {"Scan"}
    actual = create_onnx_runner(model.SerializeToString()).run({"x": tokens})["y"]
    np.testing.assert_allclose(actual, gru(torch.tensor(tokens))[0], atol=0.03)


def test_cpu_variant_has_7_bit_weights(variants):
    """Larger weights saturate the 16-bit accumulators of a CPU without VNNI."""
    constants = read_constants(variants[CPU_SUFFIX]["graph"]).values()
    assert [np.abs(value).max() for value in constants if value.dtype == np.int8] == [63] * 4


def test_portable_variant_has_symmetric_int8_zero_points(variants):
    model = variants[PORTABLE_SUFFIX]["graph"]
    constants = read_constants(model)
    zero_points = [
        constants[node.input[2]]
        for node in model.graph.node
        if node.op_type in ("QuantizeLinear", "DequantizeLinear")
    ]
    assert len(zero_points) == 12
    assert all(value.dtype == np.int8 and not value.any() for value in zero_points)

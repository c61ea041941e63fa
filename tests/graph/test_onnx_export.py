import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.support import PROJECT_ROOT
from tvdeploy.graph.definition import GraphDefinition
from tvdeploy.graph.onnx_export import export_baseline_graph, export_onnx_graph
from tvdeploy.runtime.backends.onnx_runtime import create_onnx_runner


def run_graph(model, rows):
    return create_onnx_runner(model.SerializeToString()).run({"x": rows})["y"]


def define_graph(function):
    return GraphDefinition(lambda x: (function(x),), {"x": ("rows", 4)}, ("y",))


@pytest.fixture(scope="module")
def normalized_projection():
    """A layer, and a graph whose weights are computed from the layer's."""
    torch.manual_seed(0)
    layer = torch.nn.Linear(4, 3).requires_grad_(False)
    return layer, define_graph(lambda x: x @ (layer.weight.T / layer.weight.sum(1)))


@pytest.fixture(scope="module")
def folded_model(normalized_projection):
    return export_onnx_graph(*normalized_projection)


def test_export_folds_computed_weights(folded_model):
    assert [node.op_type for node in folded_model.graph.node] == ["MatMul"]


def test_folded_graph_preserves_output(folded_model):
    np.testing.assert_allclose(run_graph(folded_model, np.ones((5, 4), np.float32)), 1, rtol=1e-5)


def test_export_keeps_added_epsilon():
    model = export_onnx_graph(torch.nn.Identity(), define_graph(lambda x: (x + 1e-9).log()))
    actual = run_graph(model, np.zeros((5, 4), np.float32))
    np.testing.assert_allclose(actual, np.log(1e-9), rtol=1e-5)


@pytest.mark.parametrize("export_graph", [export_onnx_graph, export_baseline_graph])
def test_exported_graph_contains_no_local_path(export_graph):
    layer = torch.nn.Linear(4, 3).requires_grad_(False)
    serialized = export_graph(layer, define_graph(layer)).SerializeToString()
    paths = [PROJECT_ROOT, sys.prefix, Path(torch.__file__).parent, Path(__file__).name, ".py"]
    assert [path for path in paths if str(path).encode() in serialized] == []


def test_export_folds_weights_above_default_size_limit():
    gru = torch.nn.GRU(4, 1024).requires_grad_(False)  # The exporter reorders its gates' weights.
    model = export_onnx_graph(gru, define_graph(lambda x: gru(x[:, None])[0]))
    (node,) = (node for node in model.graph.node if node.op_type == "GRU")
    assert set(node.input[1:4]) <= {tensor.name for tensor in model.graph.initializer}

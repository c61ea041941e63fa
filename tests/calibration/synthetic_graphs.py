"""Small graphs with known sensitivity to quantization, and a precision search on them."""

from functools import cache

import numpy as np
import torch

from tvdeploy.calibration.search import PrecisionSearch, reduce_precision
from tvdeploy.graph.definition import GraphDefinition
from tvdeploy.graph.onnx_export import export_onnx_graph

ROWS = np.random.default_rng(0).normal(size=(512, 32)).astype(np.float32)
MAX_DROP = 0.5


def export_function(network, function):
    """Return the ONNX graph of `function`, and PyTorch's output for `ROWS`."""
    graph = GraphDefinition(lambda rows: (function(rows),), {"x": ("rows", 32)}, ("y",))
    return export_onnx_graph(network, graph), function(torch.tensor(ROWS)).numpy()


@cache
def export_mlp(*sensitive_indices):
    """Export four layers. A sensitive one has an outlier input channel, with zero weights."""
    torch.manual_seed(0)
    layers = torch.nn.ModuleList(torch.nn.Linear(32, 32) for _ in range(4)).requires_grad_(False)
    outlier = torch.zeros(32).index_fill(0, torch.tensor(0), 1e4)
    for index in sensitive_indices:
        layers[index].weight[:, 0] = 0

    def apply_layers(rows):
        for index, layer in enumerate(layers):
            rows = layer(rows + outlier if index in sensitive_indices else rows).tanh()
        return rows

    return export_function(layers, apply_layers)


def search_precision(model, expected, precision="int8", method="minmax"):
    """Convert `model`, whose score is 100 minus 100 times its mean absolute error."""

    def run_graph(runners):
        return runners["graph"].run({"x": ROWS})["y"]

    search = PrecisionSearch(
        precision=precision,
        method=method,
        calibrate=run_graph,
        compute_score=lambda runners: 100 - 100 * np.abs(run_graph(runners) - expected).mean(),
        fp32_score=100,
        max_drop=MAX_DROP,
    )
    return reduce_precision({"graph": model}, search)

import numpy as np
import pytest
import torch
from onnx.reference import ReferenceEvaluator

from tests.calibration.synthetic_graphs import ROWS, export_function, search_precision
from tvdeploy.calibration import fp16
from tvdeploy.calibration.converters import PORTABLE_SUFFIX


@pytest.fixture(scope="module")
def overflowing_graph():
    torch.manual_seed(0)
    layer = torch.nn.Linear(32, 32).requires_grad_(False)
    return export_function(layer, lambda rows: (layer(rows) + 20).exp().log())


def test_has_finite_outputs_detects_overflow(overflowing_graph):
    model, _ = overflowing_graph
    assert not fp16.has_finite_outputs(fp16.convert_to_fp16(model, []), {"x": ROWS})


def test_search_keeps_overflowing_nodes_in_fp32(overflowing_graph):
    model, expected = overflowing_graph
    variant = search_precision(model, expected, "fp16").variants[PORTABLE_SUFFIX]["graph"]
    (actual,) = ReferenceEvaluator(variant).run(None, {"x": ROWS})
    assert 1e-4 < np.abs(actual - expected).max() < 0.05

"""The networks of Divide and Conquer, compared with the paper."""

import numpy as np
import pytest
import torch

from tests.support import train_on_dataset
from tvdeploy.export import export
from tvdeploy.runtime import load
from tvdeploy.training.hyperparameters import PaperLocalization
from tvdeploy.training.localization.paper_network import DivideAndConquer, GateNetwork, GaussianMask
from tvdeploy.training.localization.paper_training import train_gate

TABLE_1_WEIGHT_SHAPES = {
    "detector": [(1024, 2048, 3), (512, 1024, 3), (256, 512, 3), (64, 256, 3), (1, 64, 3)],
    "estimator": [(128, 128), (1, 128), (512, 2048, 3), (64, 512, 3), (8, 64, 3), *[(1, 8, 3)] * 2],
    "mask": [(32, 2), (64, 32), (128, 64), (128, 128), (128, 128)],
    "classifier": [(2048, 2048), (21, 2048)],
}


def test_weight_shapes_match_table_1():
    network = DivideAndConquer(PaperLocalization(), width=2048, class_count=20)
    actual = {
        module_name: [
            tuple(value.shape) for name, value in module.named_parameters() if "weight" in name
        ]
        for module_name, module in network.named_children()
    }
    assert actual == TABLE_1_WEIGHT_SHAPES


@pytest.fixture(scope="module")
def gate_network():
    torch.manual_seed(0)
    network = GateNetwork(128)
    train_gate(network, PaperLocalization().gate_steps)
    return network


def test_train_gate_freezes_parameters(gate_network):
    assert not any(parameter.requires_grad for parameter in gate_network.parameters())


@pytest.mark.parametrize(("length_range", "min_iou"), [((2, 16), 0.75), ((16, 128), 0.95)])
def test_gate_network_approximates_binary_mask(gate_network, length_range, min_iou):
    rng = np.random.default_rng(0)
    centers, lengths = rng.uniform(0, 128, (2000, 1)), rng.uniform(*length_range, (2000, 1))
    expected = np.abs(np.arange(128) + 0.5 - centers) <= lengths / 2
    actual = gate_network(torch.tensor(np.hstack([centers, lengths])).float()).numpy() > 0.5
    assert ((actual & expected).sum(1) / (actual | expected).sum(1)).mean() >= min_iou


def test_gaussian_mask_is_half_at_proposal_boundaries():
    (mask,) = GaussianMask(32)(torch.tensor([[10.5, 8.0]]))
    assert mask[[6, 10, 14]].tolist() == pytest.approx([0.5, 1, 0.5])


def test_model_with_gaussian_mask_returns_segments(localization_dataset, tmp_path):
    options = {"recipe": "paper", "preset": "gtea", "epochs": 1, "set": {"mask": "gaussian"}}
    train_on_dataset(localization_dataset, tmp_path, **options)
    export(tmp_path)
    assert load(tmp_path).locate(localization_dataset / "features/video00.npy", min_score=0)

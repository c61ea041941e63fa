"""The Cascaded Prediction Network, compared with the paper and with unvectorized references."""

import pytest
import torch

from tvdeploy.training.grounding.paper_network import (
    CascadedPredictionNetwork,
    WordEncoder,
    aggregate_messages,
)
from tvdeploy.training.grounding.tree import build_adjacency_matrix, get_neighbor_indices
from tvdeploy.training.hyperparameters import PaperGrounding


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("cell_count", "expected"), [(32, 10_375_318), (64, 10_503_129), (128, 10_630_940)]
)
def test_parameter_count_matches_paper(cell_count, expected):
    network = CascadedPredictionNetwork(
        PaperGrounding(cells=cell_count), width=500, embedding_width=300
    )
    assert sum(parameter.numel() for parameter in network.parameters()) == expected


@pytest.mark.parametrize(("cell_count", "expected"), [(32, 562), (64, 1428), (128, 3478)])
def test_edge_count_matches_paper(cell_count, expected):
    assert build_adjacency_matrix(cell_count).sum() == expected


def test_leaf_neighbors_cover_each_side_from_fine_to_coarse():
    assert get_neighbor_indices(84, 64) == [83, 82, 40, 19, 18, 8, 85, 43, 22, 23, 12, 13, 7]


@pytest.mark.parametrize(
    ("temperature", "is_bounded"), [(1, True), (1, False), (-2, False), (20, False)]
)
def test_aggregate_messages_matches_loop_over_edges(temperature, is_bounded):
    messages = 3 * torch.rand(31, 5) + (0 if is_bounded else 5)
    actual = aggregate_messages(
        messages, build_adjacency_matrix(16), torch.tensor(temperature), is_bounded
    )
    for node in range(1, 32):
        incoming = torch.stack([messages[source - 1] for source in get_neighbor_indices(node, 16)])
        expected = ((temperature * incoming).softmax(0) * incoming).sum(0)
        torch.testing.assert_close(actual[node - 1], expected)


def test_aggregate_messages_does_not_overflow():
    messages, adjacency = 1e4 * torch.rand(31, 5), build_adjacency_matrix(16)
    assert aggregate_messages(messages, adjacency, torch.tensor(50), False).isfinite().all()


def test_word_encoder_matches_unpadded_bidirectional_gru():
    encoder, reference = WordEncoder(6, 8), torch.nn.GRU(6, 4, bidirectional=True)
    reverse_weights = {
        f"{name}_reverse": value for name, value in encoder.backward_gru.state_dict().items()
    }
    reference.load_state_dict(encoder.forward_gru.state_dict() | reverse_weights)
    embeddings, lengths = torch.randn(3, 7, 6), torch.tensor([7, 1, 4])
    encoded = encoder(embeddings, (torch.arange(7) < lengths[:, None]).float())
    for query, actual, length in zip(embeddings, encoded, lengths, strict=True):
        torch.testing.assert_close(actual[:length], reference(query[:length])[0])


def test_routing_by_level_matches_routing_by_node():
    hyperparameters = PaperGrounding(cells=8, heads=1, hidden=8, layers=1)
    network = CascadedPredictionNetwork(hyperparameters, 5, 6).eval()
    node_states = [-torch.ones(8)]  # Node 0 is the root's dummy parent.
    network.layers[0].register_forward_hook(lambda _, __, output: node_states.extend(output[:, 0]))
    (video,) = network.encode_video(torch.randn(1, 8, 5))
    navigator, decomposer = network(video, torch.randn(1, 3, 6), torch.ones(1, 3))

    def route_node(level, node):
        router = network.routers[level]
        hidden = router.first(torch.cat([node_states[node // 2], node_states[node]]))
        for layer in router.layers:
            hidden = layer(torch.nn.functional.gelu(hidden))
        return hidden

    for node in range(1, 16):
        level = node.bit_length() - 1
        torch.testing.assert_close(decomposer[0, 0, node], route_node(level, node)[2])
        if level:
            torch.testing.assert_close(navigator[0, 0, :, node], route_node(level - 1, node)[:2])

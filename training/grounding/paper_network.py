"""The Cascaded Prediction Network (Zhao et al., CVPR 2021)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear

from tvdeploy.graph.definition import GraphDefinition

from ..hyperparameters import PaperGrounding
from ..network import apply_dropout
from .matcher import GroundingNetwork
from .tree import build_adjacency_matrix

MAX_SAFE_EXPONENT = 70  # float32 overflows at 88.


class WordEncoder(nn.Module):
    """A bidirectional GRU as two separate directions, which every engine pads exactly."""

    def __init__(self, embedding_width: int, hidden_width: int) -> None:
        super().__init__()
        self.forward_gru, self.backward_gru = (
            nn.GRU(embedding_width, hidden_width // 2),
            nn.GRU(embedding_width, hidden_width // 2),
        )

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        """Map (query_count, token_count, embedding_width) to the hidden width."""
        # Each query is reversed within its own length, and its padding reads token 0.
        reversed_indices = (mask.sum(1, keepdim=True) - mask.cumsum(1)).long()

        def reverse_tokens(values: Tensor) -> Tensor:
            return values.gather(1, reversed_indices[..., None].expand(-1, -1, values.shape[2]))

        def run_gru(gru: nn.GRU, values: Tensor) -> Tensor:
            return gru(values.transpose(0, 1))[0].transpose(0, 1)

        return torch.cat(
            [
                run_gru(self.forward_gru, words),
                reverse_tokens(run_gru(self.backward_gru, reverse_tokens(words))),
            ],
            dim=2,
        )


class Fusion(nn.Module):
    def __init__(self, head_width: int) -> None:
        super().__init__()
        self.row, self.word = (
            nn.Linear(head_width, head_width),
            nn.Linear(head_width, head_width, bias=False),
        )
        self.score, self.leaf = (
            nn.Linear(head_width, 1, bias=False),
            nn.Linear(4 * head_width, head_width),
        )

    def forward(self, rows: Tensor, words: Tensor, mask: Tensor) -> Tensor:
        """Both are (query_count, head_count, length, head_width), and `rows` is broadcast."""
        pairs = (self.row(rows)[:, :, :, None] + self.word(words)[:, :, None]).tanh()
        similarity = self.score(pairs)[..., 0]  # (query, head, cell, token)
        over_words = (similarity + (mask[:, None, None] - 1) * 1e4).softmax(3)
        attended = over_words @ words
        coattended = over_words @ (similarity.softmax(2).transpose(2, 3) @ rows)
        terms = [rows.expand_as(attended), attended, rows * attended, rows * coattended]
        return self.leaf(torch.cat(terms, dim=3))


class TreeBuilder(nn.Module):
    encoding: Tensor

    def __init__(self, head_width: int, cell_count: int) -> None:
        super().__init__()
        self.cell_count = cell_count
        self.left_gate, self.right_gate = (
            nn.Linear(head_width, head_width),
            nn.Linear(head_width, head_width),
        )
        self.merge = nn.Linear(2 * head_width, head_width)
        nodes = torch.arange(1, 2 * cell_count)
        depth = nodes.log2().floor()
        encoding = torch.cat(
            [
                compute_sinusoids(nodes - 2**depth, head_width // 2),
                compute_sinusoids(depth, head_width // 2),
            ],
            1,
        )
        self.register_buffer("encoding", encoding[:, None], persistent=False)

    def forward(self, leaves: Tensor) -> Tensor:
        """Map (cell_count, tree_count, head_width) to every node's state, from the root on."""
        levels = [leaves]
        for _ in range(self.cell_count.bit_length() - 1):
            left, right = levels[0][0::2], levels[0][1::2]
            gated = [
                self.left_gate(right).sigmoid() * left,
                self.right_gate(left).sigmoid() * right,
            ]
            levels.insert(0, gelu(self.merge(torch.cat(gated, dim=2))))
        return torch.cat(levels) + self.encoding


def compute_sinusoids(positions: Tensor, head_width: int) -> Tensor:
    angles = positions[:, None] / 10_000 ** (torch.arange(0, head_width, 2) / head_width)
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)


def aggregate_messages(
    messages: Tensor, adjacency: Tensor, temperature: Tensor, is_bounded: bool
) -> Tensor:
    """Return each channel's softmax-weighted mean over each node's neighbors."""
    scaled = messages * temperature
    if not is_bounded:
        scaled = (scaled - scaled.amax(0, keepdim=True).detach()).clamp(min=-MAX_SAFE_EXPONENT)
    weights = scaled.exp()
    return (adjacency @ (weights * messages)) / (adjacency @ weights)


class MessageLayer(nn.Module):
    def __init__(self, head_width: int) -> None:
        super().__init__()
        self.norm, self.temperature = nn.LayerNorm(head_width), nn.Parameter(torch.ones(1))
        self.update = nn.Sequential(
            nn.Linear(head_width, 2 * head_width),
            nn.LayerNorm(2 * head_width),
            nn.ReLU(),
            nn.Linear(2 * head_width, head_width),
        )

    def forward(self, nodes: Tensor, adjacency: Tensor) -> Tensor:
        hidden = apply_dropout(gelu(self.norm(nodes)), 0.5, self.training)
        messages = (hidden.relu() + 1e-7).flatten(1)
        aggregated = aggregate_messages(messages, adjacency, self.temperature, self._is_bounded())
        return nodes + self.update(hidden + aggregated.view_as(hidden))

    def _is_bounded(self) -> bool:
        """Return whether the weights rule out overflow: normalized values are below sqrt(width)."""
        if self.training or torch.compiler.is_compiling():
            return False  # Reading the weights would stall a GPU, or break a compiled graph.
        max_activation = (
            self.norm.weight.abs() * len(self.norm.weight) ** 0.5 + self.norm.bias.abs()
        )
        return bool(max_activation.max() * self.temperature.abs() < MAX_SAFE_EXPONENT)


class Router(nn.Module):
    """One level's MLP on [parent, node]. Its outputs are start, end and inside."""

    def __init__(self, head_width: int) -> None:
        super().__init__()
        self.head_width, self.first = head_width, nn.Linear(2 * head_width, 2 * head_width)
        widths = (2 * head_width, head_width, head_width, head_width // 2, head_width // 2, 3)
        self.layers = nn.ModuleList(
            nn.Linear(in_width, out_width) for in_width, out_width in pairwise(widths)
        )

    def forward(self, parents: Tensor, children: Tensor) -> Tensor:
        """Map n parents and their 2n children to shape (2n, tree_count, 3)."""
        head_width, count = self.head_width, int(parents.shape[0])
        shared = linear(
            parents, self.first.weight[:, :head_width], self.first.bias
        )  # Once per pair.
        per_child = linear(children, self.first.weight[:, head_width:]).view(
            count, 2, -1, 2 * head_width
        )
        hidden = (per_child + shared[:, None]).view(2 * count, -1, 2 * head_width)
        for layer in self.layers:
            hidden = layer(apply_dropout(gelu(hidden), 0.4, self.training))
        return hidden


class CascadedPredictionNetwork(GroundingNetwork):
    adjacency: Tensor

    def __init__(
        self,
        hyperparameters: PaperGrounding,
        width: int,
        embedding_width: int,
        has_matcher: bool = True,
    ) -> None:
        super().__init__(width, embedding_width, has_matcher)
        self.cell_count, self.head_count, self.head_width = (
            hyperparameters.cells,
            hyperparameters.heads,
            hyperparameters.hidden // hyperparameters.heads,
        )
        self.project, self.norm = (
            nn.Linear(width, hyperparameters.hidden),
            nn.BatchNorm1d(hyperparameters.hidden),
        )
        self.word_encoder = WordEncoder(embedding_width, hyperparameters.hidden)
        self.fusion = Fusion(self.head_width)
        self.tree = TreeBuilder(self.head_width, hyperparameters.cells)
        self.layers = nn.ModuleList(
            MessageLayer(self.head_width) for _ in range(hyperparameters.layers)
        )
        self.routers = nn.ModuleList(
            Router(self.head_width) for _ in range(hyperparameters.cells.bit_length())
        )
        self.register_buffer(
            "adjacency", build_adjacency_matrix(hyperparameters.cells), persistent=False
        )

    def encode_video(self, grid: Tensor) -> tuple[Tensor]:
        """Map (video_count, cell_count, width) to (video_count, head, cell, head_width)."""
        rows = self.norm(gelu(self.project(grid.flatten(0, 1))))
        return (rows.view(-1, self.cell_count, self.head_count, self.head_width).transpose(1, 2),)

    def forward(self, video: Tensor, words: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return navigator logits, (query, head, 2, node), and decomposer logits."""
        encoded = (
            self.word_encoder(words, mask)
            .unflatten(2, (self.head_count, self.head_width))
            .transpose(1, 2)
        )
        leaves = self.fusion(video, encoded, mask).permute(2, 0, 1, 3).flatten(1, 2)
        nodes = self.tree(leaves)
        for layer in self.layers:
            nodes = layer(nodes, self.adjacency)
        # Node 0 is the root's dummy parent, and its dummy sibling.
        nodes = torch.cat([nodes[:1] * 0 - 1, nodes])

        navigator, decomposer = [], []
        for level, router in enumerate(self.routers):
            # A level's MLP decomposes its own nodes, and navigates among their children.
            first, own_count = 2**level // 2 * 2, max(2**level, 2)
            stop = min(2 ** (level + 2), 2 * self.cell_count)
            routed = router(nodes[first // 2 : stop // 2], nodes[first:stop])
            decomposer.append(routed[:own_count, :, 2])
            if first + own_count < stop:
                navigator.append(routed[0 if level == 0 else own_count :, :, :2])
        shape = (2 * self.cell_count, -1, self.head_count)
        return (
            torch.cat(navigator).view(*shape, 2).permute(1, 2, 3, 0),
            torch.cat(decomposer).view(shape).permute(1, 2, 0),
        )

    def define_tree_graphs(self) -> dict[str, GraphDefinition]:
        inputs = {
            "video": (1, self.head_count, self.cell_count, self.head_width),
            "words": ("queries", "words", self.embedding_width),
            "mask": ("queries", "words"),
        }
        return {
            "video": GraphDefinition(
                self.encode_video, {"grid": (1, self.cell_count, self.width)}, ("video",)
            ),
            "query": GraphDefinition(self.forward, inputs, ("navigator", "decomposer")),
        }

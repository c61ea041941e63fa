"""The default grounding network: a small tree over each cell's deviation from the video's mean."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from tvdeploy.graph.definition import GraphDefinition

from ..hyperparameters import DefaultGrounding
from ..network import apply_dropout
from .matcher import GroundingNetwork, embed_sentences, normalize_l2
from .tree import build_coverage_matrix

SIMILARITY_LAGS = (-8, -4, -2, -1, 1, 2, 4, 8)
MIN_APPEARANCE_WIDTH = 128
CONTEXT_WIDTH = 128
MATCH_WIDTH = 64
ROUTER_WIDTH = 16
LENGTH_KNOT_COUNT = 16
# Multiplies `length_knots` and `calibration` in the forward pass, which gives these few scale
# parameters a higher effective learning rate under AdamW.
SCALAR_LR_MULTIPLIER = 10


def compute_rms_norm(rows: Tensor) -> Tensor:
    """Return each video's RMS row norm, (video_count, 1, 1), with a floor for still videos."""
    return ((rows * rows).sum(2, keepdim=True).mean(1, keepdim=True) + 1e-4).sqrt()


def compute_residuals(grid: Tensor) -> Tensor:
    """Subtract each video's mean, which describes its scene and not a moment, and normalize."""
    shifted = grid - grid[:, :1]  # Exactly zero for a still video, unlike subtracting the mean.
    centered = shifted - shifted.mean(1, keepdim=True)
    return centered / compute_rms_norm(centered)


def create_per_head_layer(
    head_count: int, input_width: int, output_width: int, dilation: int = 0
) -> nn.Conv2d:
    """Create a grouped convolution over one cell, or over three with a dilation."""
    return nn.Conv2d(
        head_count * input_width,
        head_count * output_width,
        kernel_size=(1, 3 if dilation else 1),
        padding=(0, dilation),
        dilation=(1, dilation or 1),
        groups=head_count,
    )


class JointMatcher(nn.Module):
    """The matcher in the tree's own graphs, which only format 1 models have."""

    def __init__(self, embedding_width: int) -> None:
        super().__init__()
        self.word = nn.Linear(embedding_width, MATCH_WIDTH)
        self.row = nn.Linear(CONTEXT_WIDTH, MATCH_WIDTH)
        self.calibration = nn.Parameter(torch.zeros(2))  # The logit's log slope and offset.

    def encode_rows(self, context: Tensor) -> Tensor:
        rows = self.row(context)
        return 6 * rows / compute_rms_norm(rows)

    def forward(self, rows: Tensor, embeddings: Tensor, mask: Tensor) -> Tensor:
        """Return each query's logit, from a soft maximum over one video's encoded rows."""
        similarity = normalize_l2((gelu(self.word(embeddings)) * mask[..., None]).sum(1)) @ rows.T
        pooled = ((2 * similarity).softmax(-1) * similarity).sum(-1)
        log_slope, offset = SCALAR_LR_MULTIPLIER * self.calibration
        return pooled * log_slope.exp() + offset


class TemplateTreeNetwork(GroundingNetwork):
    residual_axes: Tensor
    context_axes: Tensor
    context_mean: Tensor
    mean_embedding: Tensor
    template_projection: Tensor
    leaf_sums: Tensor
    leaf_means: Tensor
    lag_indices: Tensor
    parent_indices: Tensor

    def __init__(
        self,
        hyperparameters: DefaultGrounding,
        width: int,
        embedding_width: int,
        has_matcher: bool = True,
    ) -> None:
        super().__init__(width, embedding_width, has_matcher)
        assert hyperparameters.cells and hyperparameters.components, "resolve these first"
        self.hyperparameters = hyperparameters
        self.cell_count = cell_count = hyperparameters.cells
        self.head_count, head_width = hyperparameters.heads, hyperparameters.hidden
        self.channel_count = channel_count = self.head_count * head_width
        self.appearance_width = max(hyperparameters.components, MIN_APPEARANCE_WIDTH)
        self.descriptor_widths = [self.appearance_width, len(SIMILARITY_LAGS) + 2]
        self.register_buffer("residual_axes", torch.randn(width, self.appearance_width))
        self.matcher = None if has_matcher else JointMatcher(embedding_width)
        if self.matcher:
            self.register_buffer("context_axes", torch.randn(width, CONTEXT_WIDTH))
            self.register_buffer("context_mean", torch.zeros(width))
        self.register_buffer("mean_embedding", torch.zeros(embedding_width))
        self.register_buffer(
            "template_projection", torch.randn(embedding_width, self.appearance_width)
        )

        def create_layer(input_width: int, output_width: int, dilation: int = 0) -> nn.Conv2d:
            return create_per_head_layer(self.head_count, input_width, output_width, dilation)

        self.content = nn.Linear(hyperparameters.components, channel_count)
        self.self_similarity = nn.Linear(self.descriptor_widths[1], channel_count)
        self.template_weight = nn.Parameter(0.3 * torch.randn(channel_count, 1, 1))
        self.position = nn.Parameter(0.1 * torch.randn(cell_count, channel_count))
        self.word = nn.Linear(embedding_width, channel_count)
        self.gain, self.shift = (create_layer(head_width, head_width) for _ in range(2))
        # A finer grid gets more blocks, to keep the receptive field's fraction of the video.
        block_count = hyperparameters.blocks + max(int(math.log2(cell_count / 32)), 0)
        self.blocks = nn.ModuleList(
            create_layer(head_width, head_width, 2**i) for i in range(block_count)
        )
        self.leaf = create_layer(head_width, 3)
        self.node, self.parent = (create_layer(head_width, ROUTER_WIDTH) for _ in range(2))
        self.node_position = nn.Parameter(
            torch.zeros(self.head_count * ROUTER_WIDTH, 1, 2 * cell_count)
        )
        self.route = create_layer(ROUTER_WIDTH, 3)
        self.length_knots = nn.Parameter(torch.zeros(2, LENGTH_KNOT_COUNT))

        coverage, cells = build_coverage_matrix(cell_count), torch.arange(cell_count)[:, None]
        coverage[0] = 1  # The root's dummy parent covers the whole video.
        lagged_cells = (cells + torch.tensor(SIMILARITY_LAGS)).clamp(0, cell_count - 1)
        constants = {
            "leaf_sums": coverage.T.contiguous(),
            "leaf_means": (coverage / coverage.sum(1, keepdim=True)).T.contiguous(),
            "parent_indices": torch.arange(2 * cell_count) // 2,
            "lag_indices": cells * cell_count + lagged_cells,
        }
        for name, value in constants.items():
            self.register_buffer(name, value, persistent=False)

    def compute_descriptors(self, grid: Tensor, log_length: Tensor) -> Tensor:
        """Return each cell's appearance and self-similarity. No trained weight is used."""
        grid = normalize_l2(grid)
        residuals = compute_residuals(grid)
        norms = (residuals * residuals).sum(2, keepdim=True).sqrt()
        directions = residuals / (norms + 0.03)
        similarity = (directions @ directions.transpose(1, 2)).flatten(1)[:, self.lag_indices]
        scalars = [2 * similarity, 2 * norms - 2, log_length[:, None, None].expand_as(norms)]
        context = [(grid - self.context_mean) @ self.context_axes] if self.matcher else []
        return torch.cat([residuals @ self.residual_axes, *scalars, *context], dim=2)

    def get_appearance(self, video: Tensor) -> Tensor:
        """Return the projected residuals, which are first in both descriptors and encodings."""
        return video[:, :, : self.appearance_width]

    def encode_video(self, descriptors: Tensor) -> tuple[Tensor]:
        """Return each cell's appearance, content and self-similarity encodings."""
        widths = self.descriptor_widths + [CONTEXT_WIDTH] * (self.matcher is not None)
        appearance, similarity, *context = descriptors.split(widths, dim=2)
        settings = self.hyperparameters
        content = appearance[..., : settings.components]
        content = apply_dropout(content, settings.input_dropout, self.training)
        encodings = [self.content(content), self.self_similarity(similarity) + self.position]
        if self.matcher:
            encodings.append(self.matcher.encode_rows(*context))
        return (torch.cat([appearance, *encodings], dim=2),)

    def embed_sentences(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        return embed_sentences(embeddings, mask, self.mean_embedding)

    def forward(
        self, video: Tensor, embeddings: Tensor, mask: Tensor, templates: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return navigator logits, (query, head, 2, node), and decomposer logits."""

        def apply_activation(values: Tensor) -> Tensor:
            return apply_dropout(gelu(values), self.hyperparameters.dropout, self.training)

        channel_count = self.channel_count
        similarity = (templates[:, None] @ self.get_appearance(video).transpose(1, 2))[:, None]
        video = video[:, None, :, self.appearance_width :].permute(
            0, 3, 1, 2
        )  # (video, channel, 1, cell)
        query = (apply_activation(self.word(embeddings)) * mask[..., None]).sum(1)
        query = (query / mask.sum(1, keepdim=True).clamp(min=1).sqrt())[:, :, None, None]
        hidden = video[:, :channel_count] * self.gain(query) + self.shift(query)
        hidden = (
            hidden + video[:, channel_count : 2 * channel_count] + self.template_weight * similarity
        )
        for block in self.blocks:
            hidden = hidden + block(apply_activation(hidden))
        hidden = apply_activation(hidden)

        # A node is the mean of its leaves, which commutes with the router's first layer.
        nodes = self.node(hidden) @ self.leaf_means + self.node_position
        nodes = nodes + (self.parent(hidden) @ self.leaf_means)[..., self.parent_indices]
        routed = self.route(gelu(nodes)).view(-1, self.head_count, 3, 2 * self.cell_count)
        leaves = self.leaf(hidden).view(-1, self.head_count, 3, self.cell_count)
        # The router predicts a correction to the log of each node's total leaf probability.
        log_masses = (leaves[:, :, :2].softmax(3) @ self.leaf_sums + 1e-9).log()
        return routed[:, :, :2] + log_masses, routed[:, :, 2] + leaves[:, :, 2] @ self.leaf_means

    def compute_log_length_prior(self) -> Tensor:
        """Return the base and slope per span length, piecewise linear in its square root."""
        positions = torch.linspace(0, 1, self.cell_count, device=self.device).sqrt()
        positions = positions * (LENGTH_KNOT_COUNT - 1)
        knots = torch.arange(LENGTH_KNOT_COUNT, device=self.device)
        weights = (1 - (positions[:, None] - knots).abs()).clamp(min=0)
        return SCALAR_LR_MULTIPLIER * self.length_knots @ weights.T

    def define_tree_graphs(self) -> dict[str, GraphDefinition]:
        def run_query(video: Tensor, embeddings: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
            templates = self.embed_sentences(embeddings, mask) @ self.template_projection
            logits = self(video, embeddings, mask, templates)
            if self.matcher is None:
                return logits
            return *logits, self.matcher(video[0, :, -MATCH_WIDTH:], embeddings, mask)

        has_match = self.matcher is not None
        encoding_width = self.appearance_width + 2 * self.channel_count + MATCH_WIDTH * has_match
        return {
            "video": GraphDefinition(
                lambda grid, log_length: self.encode_video(
                    self.compute_descriptors(grid, log_length)
                ),
                {"grid": (1, self.cell_count, self.width), "extent": (1,)},
                ("video",),
            ),
            "query": GraphDefinition(
                run_query,
                {
                    "video": (1, self.cell_count, encoding_width),
                    "words": ("queries", "words", self.embedding_width),
                    "mask": ("queries", "words"),
                },
                ("navigator", "decomposer", *["match"] * has_match),
            ),
        }

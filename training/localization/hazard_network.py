"""The default localization network: one trunk for the detector, estimator and classifier."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from tvdeploy.graph.definition import GraphDefinition

from ..hyperparameters import DefaultLocalization
from ..network import Network, apply_dropout

CLASS_SUM_SCALE = 1.3  # A row whose class probabilities sum to its inverse counts as foreground.


class HazardNetwork(Network):
    """Outputs three logits per row and class: inside an action, its start hazard and its end's."""

    mean: Tensor
    scale: Tensor

    def __init__(self, hyperparameters: DefaultLocalization, width: int, class_count: int) -> None:
        super().__init__()
        self.hyperparameters, self.width, self.class_count = hyperparameters, width, class_count
        hidden_width = hyperparameters.hidden or (
            64 if width <= 256 else 96 if width <= 1024 else 128
        )
        self.context_rows = 2**hyperparameters.blocks - 1
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.project = nn.Linear(width, hidden_width)
        # ONNX Runtime's fastest convolution kernels are two-dimensional, so the height is 1.
        self.blocks = nn.ModuleList(
            nn.Conv2d(hidden_width, hidden_width, (1, 3), padding=(0, 2**i), dilation=(1, 2**i))
            for i in range(hyperparameters.blocks)
        )
        norm_class = nn.LayerNorm if hyperparameters.normalization == "layer" else nn.Identity
        self.norms = nn.ModuleList(norm_class(hidden_width) for _ in range(len(self.blocks) + 1))
        self.per_label = nn.Linear(hidden_width, 3 * class_count)
        self.shared = nn.Linear(hidden_width, 3, bias=False)  # The class-agnostic part of the head.
        nn.init.zeros_(self.per_label.weight)
        nn.init.constant_(self.per_label.bias, -3)

    def forward(self, features: Tensor, is_valid: Tensor) -> Tensor:
        """Map (batch, row_count, width) to (batch, 3, class_count, row_count)."""
        # A column is dropped for a whole window, so the network cannot rely on a video's scene.
        gains = self.scale.reciprocal().expand(len(features), 1, -1)
        gains = apply_dropout(gains, self.hyperparameters.input_dropout, self.training)
        hidden = self.project((features - self.mean).mul_(gains))
        logits = self._apply_head(self._apply_blocks(hidden, is_valid[..., None]))
        return logits.mT.unflatten(1, (3, -1))

    def define_graphs(self) -> dict[str, GraphDefinition]:
        def run_detector(features: Tensor) -> tuple[Tensor, ...]:
            weight = self.project.weight / self.scale  # Folds in the standardization.
            projected = linear(features, weight, self.project.bias - (weight * self.mean).sum(1))
            logits = self._apply_head(self._apply_blocks(projected[None]).flatten(0, 1)).T
            classes, starts, ends = logits.sigmoid().split(self.class_count)
            # Uncertainty against the background lowers the score. That between classes does not.
            classes = classes * (CLASS_SUM_SCALE * classes.sum(0, keepdim=True)).clamp(max=1)
            # The heatmap dips at boundaries, so each of several adjacent actions gets a seed.
            return classes * (1 - 0.25 * (starts + ends)), starts, ends, classes

        input_shapes, outputs = (
            {"features": ("rows", self.width)},
            ("heat", "starts", "ends", "classes"),
        )
        return {"detector": GraphDefinition(run_detector, input_shapes, outputs)}  # type: ignore[arg-type]

    def _apply_blocks(self, hidden: Tensor, is_valid: Tensor | None = None) -> Tensor:
        """Map (batch, row_count, hidden_width) to the same shape."""
        for block, norm in zip(self.blocks, self.norms, strict=False):
            inputs = norm(hidden) if is_valid is None else norm(hidden) * is_valid
            update = block(inputs[:, None].permute(0, 3, 1, 2)).relu().permute(0, 2, 3, 1)
            update = apply_dropout(
                update.flatten(1, 2), self.hyperparameters.dropout, self.training
            )
            hidden = hidden + update
        return self.norms[-1](hidden)

    def _apply_head(self, hidden: Tensor) -> Tensor:
        weight = self.per_label.weight.view(3, self.class_count, -1) + self.shared.weight[:, None]
        return linear(hidden, weight.flatten(0, 1), self.per_label.bias)

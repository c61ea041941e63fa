"""Divide and Conquer (Ju et al., ICCV 2021): the four networks of the supplement's Table 1."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear

from tvdeploy.graph.definition import GraphDefinition

from ..hyperparameters import PaperLocalization
from ..network import Network, apply_dropout

DETECTOR_FILTERS = (1024, 512, 256, 64, 1)
CONTEXT_ROWS = len(DETECTOR_FILTERS)  # Each convolution adds one row on each side.


def create_convolutions(*widths: int) -> nn.ModuleList:
    return nn.ModuleList(
        nn.Conv1d(in_width, out_width, 3, padding=1) for in_width, out_width in pairwise(widths)
    )


class SeedframeDetector(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = create_convolutions(width, *DETECTOR_FILTERS)

    def forward(self, features: Tensor) -> Tensor:
        """Map (row_count, width) to logits of shape (1, row_count)."""
        hidden = features.T[None]
        for layer in self.layers[:-1]:
            hidden = layer(hidden).relu()
        return self.layers[-1](hidden)[0]


class LocationEstimator(nn.Module):
    def __init__(self, width: int, clip_rows: int) -> None:
        super().__init__()
        self.clip_rows = clip_rows
        self.temporal_mixing = nn.Linear(clip_rows, clip_rows)
        self.temporal_pooling = nn.Linear(clip_rows, 1)
        # This single unit precedes a ReLU, so a negative initial output would block every gradient.
        nn.init.zeros_(self.temporal_pooling.bias)
        nn.init.uniform_(self.temporal_pooling.weight, 0, 8 / clip_rows)
        self.layers = create_convolutions(width, 512, 64, 8)
        self.length, self.offset = nn.Conv1d(8, 1, 3, padding=1), nn.Conv1d(8, 1, 3, padding=1)

    def forward(self, clips: Tensor, seeds: Tensor) -> Tensor:
        """Map (clip_count, clip_rows, width) to each proposal's center and length."""
        mixed = apply_dropout(
            self.temporal_mixing(clips.transpose(1, 2)).relu(), 0.5, self.training
        )
        hidden = self.temporal_pooling(mixed).relu()  # (clip_count, width, 1)
        for layer in self.layers:
            hidden = layer(hidden).relu()
        return self.decode_proposal(self.offset(hidden)[:, 0], self.length(hidden)[:, 0], seeds)

    def decode_proposal(self, offset: Tensor, length: Tensor, seeds: Tensor) -> Tensor:
        center = seeds[:, None] + self.clip_rows / 16 * offset.tanh()
        return torch.cat([center, self.clip_rows * length.sigmoid()], dim=1)


class GateNetwork(nn.Module):
    """Approximates the mask that is 1 inside a proposal and 0 outside."""

    def __init__(self, clip_rows: int) -> None:
        super().__init__()
        self.clip_rows = clip_rows
        widths = (2, 32, 64, clip_rows, clip_rows, clip_rows)
        self.layers = nn.ModuleList(
            nn.Linear(in_width, out_width) for in_width, out_width in pairwise(widths)
        )

    def compute_logits(self, proposals: Tensor) -> Tensor:
        hidden = proposals / self.clip_rows
        for layer in self.layers[:-1]:
            hidden = layer(hidden).relu()
        return self.layers[-1](hidden)

    def forward(self, proposals: Tensor) -> Tensor:
        return self.compute_logits(proposals).sigmoid()


class GaussianMask(nn.Module):
    """A Gaussian whose full width at half maximum is the proposal's length."""

    positions: Tensor

    def __init__(self, clip_rows: int) -> None:
        super().__init__()
        self.register_buffer("positions", torch.arange(clip_rows) + 0.5, persistent=False)

    def forward(self, proposals: Tensor) -> Tensor:
        distance = (self.positions - proposals[:, :1]) / proposals[:, 1:].clamp(min=0.5)
        return torch.exp(-4 * math.log(2) * distance * distance)


class Classifier(nn.Module):
    def __init__(self, width: int, class_count: int) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(width, width), nn.Linear(width, class_count + 1)
        nn.init.constant_(self.output.bias[:-1], -math.log(2 * class_count))  # Each class is rare.

    def forward(self, pooled: Tensor) -> Tensor:
        """Map (clip_count, width) to logits of each class, and then of the background."""
        return self.output(apply_dropout(self.hidden(pooled).relu(), 0.7, self.training))


def normalize_mask(mask: Tensor) -> Tensor:
    """Scale each mask to sum to 1, so that pooling is a mean at any proposal length."""
    mask = mask + 1e-4
    return mask / mask.sum(1, keepdim=True)


class DivideAndConquer(Network):
    def __init__(self, hyperparameters: PaperLocalization, width: int, class_count: int) -> None:
        super().__init__()
        self.width, self.clip_rows = width, hyperparameters.clip_rows
        self.detector = SeedframeDetector(width)
        self.estimator = LocationEstimator(width, hyperparameters.clip_rows)
        self.mask = (GateNetwork if hyperparameters.mask == "gate" else GaussianMask)(
            hyperparameters.clip_rows
        )
        self.mask.requires_grad_(False)
        self.classifier = Classifier(width, class_count)

    def forward(self, clips: Tensor, seeds: Tensor) -> tuple[Tensor, Tensor]:
        """Run the second stage as published, and return proposals and class probabilities."""
        proposals = self.estimator(clips, seeds)
        return proposals, self.classify_clips(clips, self.mask(proposals)).sigmoid()

    def classify_clips(self, clips: Tensor, mask: Tensor) -> Tensor:
        return self.classifier((normalize_mask(mask)[:, None] @ clips)[:, 0])

    def define_graphs(self) -> dict[str, GraphDefinition]:
        """Reorder the products of `forward`, so that no resampled clip is materialized."""
        estimator, width = self.estimator, self.width

        def run_detector(features: Tensor) -> tuple[Tensor]:
            # ONNX Runtime's fastest convolution kernels are two-dimensional, so the height is 1.
            hidden = features[None, None].permute(0, 3, 1, 2)
            for index, layer in enumerate(self.detector.layers):
                assert isinstance(layer, nn.Conv1d)
                hidden = hidden.relu() if index else hidden
                hidden = conv2d(hidden, layer.weight[:, :, None], layer.bias, padding=(0, 1))
            return (hidden.view(1, -1).sigmoid(),)

        def summarize_clip(source: Tensor, resampling: Tensor) -> tuple[Tensor]:
            # A row of ones folds the bias into the product.
            folded = torch.cat(
                [
                    estimator.temporal_mixing.weight @ resampling,
                    estimator.temporal_mixing.bias[:, None],
                ],
                1,
            )
            mixed = (folded @ torch.cat([source, torch.ones(1, width, device=self.device)])).relu()
            return (estimator.temporal_pooling.weight @ mixed,)

        def apply_center_tap(layer: nn.Module, hidden: Tensor) -> Tensor:
            assert isinstance(layer, nn.Conv1d)  # At length 1, the outer taps read padding.
            return linear(hidden, layer.weight[:, :, 1], layer.bias)

        def estimate_location(summaries: Tensor, seeds: Tensor) -> tuple[Tensor, Tensor]:
            hidden = (summaries + estimator.temporal_pooling.bias).relu()
            for layer in estimator.layers:
                hidden = apply_center_tap(layer, hidden).relu()
            offset, length = (
                apply_center_tap(head, hidden) for head in (estimator.offset, estimator.length)
            )
            proposals = estimator.decode_proposal(offset, length, seeds)
            return proposals, normalize_mask(self.mask(proposals))

        return {
            "detector": GraphDefinition(
                run_detector, {"features": ("rows", width)}, ("heat",), has_winograd_variant=True
            ),
            "clip": GraphDefinition(
                summarize_clip,
                {"source": ("taps", width), "resampling": (self.clip_rows, "taps")},
                ("summary",),
            ),
            "estimator": GraphDefinition(
                estimate_location,
                {"summaries": ("seeds", width), "seeds": ("seeds",)},
                ("proposals", "mask"),
            ),
            "classifier": GraphDefinition(
                lambda features, pooling: (self.classifier(pooling @ features).sigmoid(),),
                {"features": ("rows", width), "pooling": ("seeds", "rows")},
                ("classes",),
            ),
        }

"""Trains the paper's localization networks on the pseudo-segments of clicks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from tvdeploy.data.samples import Dataset
from tvdeploy.runtime.arrays import FloatArray
from tvdeploy.runtime.devices import Device
from tvdeploy.runtime.localization.resampling import (
    compute_clip_bounds,
    compute_seed_positions,
    resample_clips,
)
from tvdeploy.runtime.manifest import Manifest
from tvdeploy.runtime.model_files import ModelFiles
from tvdeploy.runtime.segments import compute_iou
from tvdeploy.runtime.tasks import ClipDecoding

from ..hyperparameters import PaperLocalization
from ..network import apply_dropout
from ..schedules import Schedule, compute_cosine_multiplier
from .paper_network import CONTEXT_ROWS, DivideAndConquer, GateNetwork, normalize_mask
from .targets import VideoTargets, create_localization_config
from .training_module import LocalizationTraining
from .windows import read_resampled_window

SIMULATED_PROPOSAL_COUNT = 100_000
MIN_STEPS_PER_EPOCH = 100  # So that a small data set gets enough updates.
TEACHER_STEPS_PER_EPOCH = 50
DETECTOR_STRETCH = 1.5
BACKGROUND_CLIP_FRACTION = 0.25  # These are centered on a random row.
PROPOSAL_SHIFTS = (0.1, 0.3, 1.0)  # Standard deviations, as fractions of the length.
FOREGROUND_IOU = 0.6
LABELS_PER_SEED = 3


def compute_heatmap_targets(spans: FloatArray, row_count: int) -> FloatArray:
    """Return a Gaussian at the center of each span, so that an action has one peak."""
    deviations = np.maximum(np.diff(spans) / 4, 0.7)
    distances = (np.arange(row_count) + 0.5 - spans.mean(1, keepdims=True)) / deviations
    return np.exp(-0.5 * np.square(distances)).max(0, initial=0).astype(np.float32)


def compute_gate_targets(proposals: Tensor, clip_rows: int) -> Tensor:
    positions = torch.arange(clip_rows, device=proposals.device) + 0.5
    return ((positions - proposals[:, :1]).abs() <= proposals[:, 1:] / 2).float()


def train_gate(gate: GateNetwork, step_count: int) -> None:
    """Fit the gate network alone, on random proposals, and freeze it."""
    proposals = torch.rand(SIMULATED_PROPOSAL_COUNT, 2, device=next(gate.parameters()).device)
    # Half of the lengths are skewed toward zero, because short gates contribute little to the loss.
    proposals[::2, 1] **= 3
    proposals *= gate.clip_rows
    optimizer = torch.optim.Adam(gate.requires_grad_().parameters(), fused=True)
    for step in range(step_count):
        optimizer.param_groups[0]["lr"] = 5e-3 * compute_cosine_multiplier(
            (step + 0.5) / step_count
        )
        batch = proposals[torch.randint(SIMULATED_PROPOSAL_COUNT, (128,))]
        targets = compute_gate_targets(batch, gate.clip_rows)
        binary_cross_entropy_with_logits(gate.compute_logits(batch), targets).backward()
        optimizer.step()
        optimizer.zero_grad()
    gate.requires_grad_(False)


class PaperLocalizationTraining(LocalizationTraining):
    """The detector trains on windows of rows, and the estimator and classifier on clips."""

    requires_clicks = True
    network: DivideAndConquer

    def __init__(
        self, hyperparameters: PaperLocalization, dataset: Dataset, device: Device
    ) -> None:
        labels, self._hyperparameters = dataset.labels.class_names, hyperparameters
        self.network = DivideAndConquer(hyperparameters, dataset.width, len(labels)).to(str(device))
        self.prepare_targets(dataset, TEACHER_STEPS_PER_EPOCH * hyperparameters.epochs)
        self._windows = [
            targets
            for targets in self.targets
            for _ in range(math.ceil(targets.video.row_count / hyperparameters.training_rows))
        ]
        self._actions = [(targets, span) for targets in self.targets for span in targets.spans]
        self.schedule = Schedule(
            hyperparameters.epochs,
            max(len(self._actions) // hyperparameters.batch, MIN_STEPS_PER_EPOCH),
            hyperparameters.learning_rate,
            compute_cosine_multiplier,
        )
        self.config = create_localization_config(
            hyperparameters,
            labels,
            context_rows=CONTEXT_ROWS,
            default_boundary_distance=self.long_action_rows,
            min_score=hyperparameters.min_score,
            decoding=ClipDecoding(
                clip_rows=hyperparameters.clip_rows,
                clip_extent="fixed",
                labels_per_seed=LABELS_PER_SEED,
            ),
        )

    @classmethod
    def restore_network(cls, manifest: Manifest, trained_files: ModelFiles) -> DivideAndConquer:
        hyperparameters = msgspec.convert(manifest.hyperparameters, PaperLocalization)
        return DivideAndConquer(hyperparameters, manifest.width, len(manifest.task.labels))

    def initialize_weights(self) -> None:
        if isinstance(self.network.mask, GateNetwork):
            train_gate(self.network.mask, self._hyperparameters.gate_steps)

    def iterate_losses(self, rng: np.random.Generator, epoch: int) -> Iterator[Tensor]:
        step_count = self.schedule.steps_per_epoch
        window_count = math.ceil(self._hyperparameters.detector_share * len(self._windows))
        window_indices = rng.permutation(len(self._windows))[:window_count]
        window_steps = np.arange(window_count) * step_count // max(window_count, 1)
        for step in range(step_count):
            windows = [self._windows[index] for index in window_indices[window_steps == step]]
            detector_loss = sum(self._compute_detector_loss(window, rng) for window in windows)
            yield self._compute_clip_loss(rng) + detector_loss

    def _drop_columns(self, rows: FloatArray) -> Tensor:
        """Apply dropout to whole columns of (window_count, row_count, width), about their mean."""
        mean, values = self.network.to_tensor(self.mean), self.network.to_tensor(rows)
        ones = mean.new_ones(len(rows), 1, len(mean))
        return values.lerp_(
            mean, 1 - apply_dropout(ones, self._hyperparameters.input_dropout, True)
        )

    def _compute_detector_loss(self, targets: VideoTargets, rng: np.random.Generator) -> Tensor:
        size, stride = self._hyperparameters.training_rows, DETECTOR_STRETCH ** rng.uniform(-1, 1)
        start = rng.uniform(-0.5, max(targets.video.row_count - stride * size, 0.5))
        rows, window = read_resampled_window(targets, start, stride, size)
        inputs = self._drop_columns(rows[None])[0]
        noise_scale = self._hyperparameters.detector_noise * self.network.to_tensor(self.scale)
        logits = self.network.detector(inputs + noise_scale * torch.randn_like(inputs))[0]
        expected = self.network.to_tensor(compute_heatmap_targets(window.spans, len(rows)))
        weights = (1 + expected) * self.network.to_tensor(window.flag_supervised_rows(len(rows)))
        return binary_cross_entropy_with_logits(logits, expected, weights)

    def _sample_clip(
        self, rng: np.random.Generator, is_background: bool
    ) -> tuple[FloatArray, FloatArray, FloatArray, VideoTargets]:
        """Return a clip, and in its coordinates the seed, one action and all of the video's."""
        targets, span = self._actions[rng.integers(len(self._actions))]
        row_count, clip_rows = targets.video.row_count, self._hyperparameters.clip_rows
        row = span.mean() + rng.normal() * max((span[1] - span[0]) / 8, 0.5)
        if is_background:
            random_row = int(rng.random() * row_count)
            row = random_row if targets.flag_reviewed(np.array([random_row]))[0] else row
        seeds = np.clip([int(row)], 0, row_count - 1)
        first, last = compute_clip_bounds(
            seeds, row_count, self.config.max_boundary_distance, "fixed"
        )
        rows = targets.video.read_rows(first[0], last[0] + 1)
        clip = resample_clips(rows, first - first, last - first, clip_rows)
        scale = clip_rows / len(rows)
        return (
            clip,
            compute_seed_positions(seeds, first, last, clip_rows),
            ((span - first) * scale)[None].astype(np.float32),
            replace(
                targets,
                spans=(targets.spans - first) * scale,
                reviewed=None if targets.reviewed is None else (targets.reviewed - first) * scale,
            ),
        )

    def _compute_clip_loss(self, rng: np.random.Generator) -> Tensor:
        batch_size = self._hyperparameters.batch
        action_count = math.ceil(batch_size * (1 - BACKGROUND_CLIP_FRACTION))
        samples = [self._sample_clip(rng, index >= action_count) for index in range(batch_size)]
        *columns, all_targets = zip(*samples, strict=True)
        rows, seeds, spans = map(np.concatenate, columns)
        clips = self._drop_columns(rows)
        proposals = self.network.estimator(
            clips[:action_count], self.network.to_tensor(seeds[:action_count])
        )
        estimator_loss = _compute_iou_loss(proposals, self.network.to_tensor(spans[:action_count]))

        # Each clip's proposals start at its seed, and move away from it by increasing amounts.
        lengths = np.diff(spans) * np.exp(rng.normal(0, 0.3, (batch_size, len(PROPOSAL_SHIFTS))))
        centers = seeds[:, None] + lengths * rng.normal(0, PROPOSAL_SHIFTS, lengths.shape)
        centers, lengths = np.clip([centers, lengths], 1, self.network.clip_rows - 1)
        return estimator_loss + self._compute_classifier_loss(clips, centers, lengths, all_targets)

    def _compute_classifier_loss(
        self,
        clips: Tensor,
        centers: FloatArray,
        lengths: FloatArray,
        all_targets: Sequence[VideoTargets],
    ) -> Tensor:
        """Return background + beta * foreground. A class's target rises with the proposal's IoU."""
        network = self.network
        expected = np.zeros((*centers.shape, len(self.config.labels) + 1), np.float32)
        for output, center, length, targets in zip(
            expected, centers, lengths, all_targets, strict=True
        ):
            iou = compute_iou(center - length / 2, center + length / 2, *targets.spans.T[..., None])
            np.maximum.at(output.T, targets.class_indices, np.minimum(iou / FOREGROUND_IOU, 1))
        expected[..., -1] = 1 - expected.max(2)
        is_supervised = (expected[..., -1] < 1) | [
            targets.flag_reviewed(center.astype(np.intp))
            for center, targets in zip(centers, all_targets, strict=True)
        ]
        proposals = network.to_tensor(np.stack([centers, lengths], 2).astype(np.float32))
        masks = normalize_mask(network.mask(proposals.flatten(0, 1))).unflatten(0, centers.shape)
        losses = binary_cross_entropy_with_logits(
            network.classifier(masks @ clips),
            network.to_tensor(expected),
            network.to_tensor(is_supervised[..., None].astype(np.float32)),
            reduction="none",
        ).mean((0, 1))
        return losses[-1] + self._hyperparameters.beta * losses[:-1].sum()


def _compute_iou_loss(proposals: Tensor, spans: Tensor) -> Tensor:
    """Return 1 minus the mean generalized IoU of (center, length) with (start, end)."""
    boundaries = proposals[:, :1] + proposals[:, 1:] * proposals.new_tensor([-0.5, 0.5])
    lower, upper = torch.minimum(boundaries, spans), torch.maximum(boundaries, spans)
    return 1 - ((lower[:, 1] - upper[:, 0]) / (upper[:, 1] - lower[:, 0])).mean()

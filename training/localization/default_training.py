"""Trains the default localization network on segments, or on pseudo-segments from clicks."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from tvdeploy.data.samples import Dataset
from tvdeploy.runtime.arrays import FloatArray
from tvdeploy.runtime.devices import Device
from tvdeploy.runtime.localization.model import LocalizationModel
from tvdeploy.runtime.manifest import Manifest
from tvdeploy.runtime.model_files import ModelFiles
from tvdeploy.runtime.tasks import HazardDecoding

from ..hyperparameters import DefaultLocalization
from ..schedules import Schedule, compute_cosine_multiplier
from .hazard_network import HazardNetwork
from .targets import VideoTargets, create_localization_config
from .training_module import LocalizationTraining
from .windows import WindowSampler, read_resampled_window

MIN_STEPS_PER_EPOCH = 20  # So that a small data set gets enough updates.
TEACHER_STEPS_PER_EPOCH = 20
MIXUP_CONCENTRATION = 0.5
HAZARD_LOSS_WEIGHT = 3.0
SHORT_ACTION_EMPHASIS = 90.0
DECODING = HazardDecoding(peak_weight=0.4, rival_exponent=1.0)
LOWEST_MIN_SCORE = 0.025
CONFIDENCE_WINDOW_COUNT = 48


def compute_row_targets(
    targets: VideoTargets, class_count: int, row_count: int
) -> tuple[FloatArray, FloatArray]:
    """Return a window's targets, (5, class_count, row_count), and row weights.

    The five targets are the masses of: inside, start, end, at risk of a start, at risk of an end.
    The weights favor short actions, and are zero where the video was not reviewed.
    """
    rows, starts = np.arange(row_count), targets.spans[:, :1]  # (action_count, 1)
    ends = np.maximum(targets.spans[:, 1:], starts + 0.5)
    lengths = ends - starts
    inside = np.clip(np.minimum(rows + 1, ends) - np.maximum(rows, starts), 0, 1)
    distances = np.stack([rows - starts, ends - 1 - rows])  # From the start, and to the end.
    boundaries = np.clip(1 - np.abs(distances), 0, 1)  # Two adjacent rows share a boundary.
    # A seed is uniform in the action, so this fraction of seeds has the row on its path to a
    # boundary. Without it, an adjacent repeat would mask the boundary between the two.
    seed_fractions = np.clip((distances[::-1] + 1) / lengths, 0, 1)
    at_risk = np.clip(distances + 1, 0, 1) * seed_fractions
    stacked = np.vstack(
        [inside[None] / np.minimum(lengths, 1), boundaries * seed_fractions, at_risk]
    )
    masses = np.zeros((5, class_count, row_count), np.float32)
    for index, class_index in enumerate(targets.class_indices):
        masses[:, class_index] += stacked[:, index]
    is_near = (rows >= starts - 2) & (rows < ends + 2)
    weights = np.sqrt(1 + SHORT_ACTION_EMPHASIS * (is_near / (lengths + 4)).max(0, initial=0))
    return np.minimum(masses, 1), weights * targets.flag_supervised_rows(row_count)


class DefaultLocalizationTraining(LocalizationTraining):
    network: HazardNetwork

    def __init__(
        self, hyperparameters: DefaultLocalization, dataset: Dataset, device: Device
    ) -> None:
        labels, self._hyperparameters = dataset.labels.class_names, hyperparameters
        self.network = HazardNetwork(hyperparameters, dataset.width, len(labels)).to(str(device))
        self.prepare_targets(dataset, TEACHER_STEPS_PER_EPOCH * hyperparameters.epochs)
        self._sampler = WindowSampler(self.targets, hyperparameters.training_rows)

        rows_per_step = hyperparameters.batch * hyperparameters.training_rows
        self.schedule = Schedule(
            hyperparameters.epochs,
            max(self.supervised_row_count // rows_per_step, MIN_STEPS_PER_EPOCH),
            hyperparameters.learning_rate,
            compute_cosine_multiplier,
            hyperparameters.weight_decay,
            max_gradient_norm=1.0,
        )
        self.config = create_localization_config(
            hyperparameters,
            labels,
            context_rows=self.network.context_rows,
            default_boundary_distance=2 * self.long_action_rows,
            min_score=hyperparameters.min_score or 0.0,
            decoding=DECODING,
        )

    @classmethod
    def restore_network(cls, manifest: Manifest, trained_files: ModelFiles) -> HazardNetwork:
        hyperparameters = msgspec.convert(manifest.hyperparameters, DefaultLocalization)
        return HazardNetwork(hyperparameters, manifest.width, len(manifest.task.labels))

    def initialize_weights(self) -> None:
        self.network.mean.copy_(torch.from_numpy(self.mean))
        self.network.scale.copy_(torch.from_numpy(self.scale))

    def create_model(self) -> LocalizationModel:
        model = super().create_model()
        if self._hyperparameters.min_score is not None:
            return model
        # A model that is certain of its training actions has no use for weak segments, and with
        # more background a false positive is more likely.
        min_score = (0.32 + 0.33 * self.background_fraction) * self._measure_confidence(model) ** 5
        min_score = round(max(min_score, LOWEST_MIN_SCORE), 3)
        return replace(model, task=msgspec.structs.replace(self.config, min_score=min_score))

    def _measure_confidence(self, model: LocalizationModel) -> float:
        """Return the median of the best scores in training windows, one score per action."""
        rng, scores = np.random.default_rng(0), []
        for _ in range(CONFIDENCE_WINDOW_COUNT):
            video_index, start = self._sampler.sample_start(rng)
            targets, row_count = self.targets[video_index], self._sampler.row_count
            rows, window = read_resampled_window(targets, start, 1, row_count)
            segments = model.locate(rows, row_seconds=1)[: len(window.spans)]
            scores += [segment.score for segment in segments]
        return float(np.median(scores or [0]))

    def iterate_losses(self, rng: np.random.Generator, epoch: int) -> Iterator[Tensor]:
        for _ in range(self.schedule.steps_per_epoch):
            features, is_valid, masses, weights = map(
                self.network.to_tensor, self._sample_batch(rng)
            )
            features, masses, weights = self._apply_mixup(features, masses, weights, rng)
            logits = self.network(features, is_valid)
            boundaries, at_risk = masses[:, 1:3], masses[:, 3:]
            expected = torch.cat([masses[:, :1], boundaries / at_risk.clamp(min=1e-6)], 1)
            losses = binary_cross_entropy_with_logits(logits, expected, reduction="none")
            hazard_loss = HAZARD_LOSS_WEIGHT * (losses[:, 1:] * at_risk).sum((1, 2))
            yield ((losses[:, 0].sum(1) + hazard_loss) * weights).sum() / is_valid.sum()

    def _apply_mixup(
        self,
        features: Tensor,
        masses: Tensor,
        weights: Tensor,
        rng: np.random.Generator,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Blend up to half of another window into each, so that ambiguous rows score in between."""
        draws = rng.beta(MIXUP_CONCENTRATION, MIXUP_CONCENTRATION, (len(features), 1))
        fractions = self.network.to_tensor(np.minimum(draws, 1 - draws).astype(np.float32))
        fractions = fractions * (weights > 0) * (weights > 0).roll(1, 0)  # (batch, row_count)
        gains = (fractions.square() + (1 - fractions).square()).rsqrt()  # Keeps the variance.
        mixed = features.lerp_(features.roll(1, 0), fractions[..., None])
        return (
            mixed.lerp_(self.network.mean, 1 - gains[..., None]),
            masses.lerp(masses.roll(1, 0), fractions[:, None, None]),
            weights.lerp(weights.roll(1, 0), fractions),
        )

    def _sample_batch(self, rng: np.random.Generator) -> tuple[FloatArray, ...]:
        batch_size, window_size = self._hyperparameters.batch, self._sampler.row_count
        class_count = self.network.class_count
        features = np.zeros((batch_size, window_size, self.network.width), np.float32)
        masses = np.zeros((batch_size, 5, class_count, window_size), np.float32)
        is_valid, weights = np.zeros((2, batch_size, window_size), np.float32)
        for index in range(batch_size):
            stride = self._hyperparameters.stretch ** rng.uniform(-1, 1)
            video_index, start = self._sampler.sample_start(rng, stride)
            start += rng.uniform(-0.5, 0.5)
            rows, window = read_resampled_window(
                self.targets[video_index], start, stride, window_size
            )
            count = len(rows)
            features[index, :count], is_valid[index, :count] = rows, 1
            masses[index, ..., :count], weights[index, :count] = compute_row_targets(
                window, class_count, count
            )
        return features, is_valid, masses, weights

"""Trains the default grounding network on sentences."""

import math
from collections.abc import Iterator

import msgspec
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from tvdeploy.data.samples import Dataset
from tvdeploy.runtime.arrays import FloatArray
from tvdeploy.runtime.devices import Device
from tvdeploy.runtime.grounding.ranking import normalize_log_length
from tvdeploy.runtime.tasks import ExpectedIouRanking

from ..hyperparameters import DefaultGrounding
from ..schedules import Schedule, compute_cosine_multiplier
from ..statistics import compute_principal_axes
from .clips import Clip, build_clips
from .default_network import TemplateTreeNetwork, compute_residuals
from .grounding_training import GroundingTraining
from .matcher import normalize_l2
from .query_dataset import QueryBatch, cache_arrays, compute_cell_coverage, compute_gaussian_targets
from .templates import fit_templates
from .tree import compute_inside_probabilities, compute_leaf_log_probabilities

MIN_STEPS_PER_EPOCH = 30
TOKEN_DROPOUT = 0.1


class DefaultGroundingTraining(GroundingTraining):
    hyperparameter_class = DefaultGrounding
    network_class = TemplateTreeNetwork
    parent_decay = 0.5
    evidence_weight = 0.7
    network: TemplateTreeNetwork

    def __init__(self, hyperparameters: DefaultGrounding, dataset: Dataset, device: Device) -> None:
        super().__init__(hyperparameters, dataset, device)
        network, queries = self.network, self.queries
        row_counts = [clip.window.row_count for clip in queries.clips]
        self._row_range = min(row_counts), max(row_counts)
        log_lengths = [normalize_log_length(count, self._row_range) for count in row_counts]
        self._log_lengths = network.to_tensor(log_lengths).float()
        variances = self._fit_principal_axes()
        self._descriptors = cache_arrays(map(self._compute_descriptors, queries.clips))
        self._templates = fit_templates(network, queries, self._descriptors, variances)
        self.schedule = Schedule(
            hyperparameters.epochs,
            max(len(queries) // hyperparameters.batch, MIN_STEPS_PER_EPOCH),
            hyperparameters.learning_rate,
            compute_cosine_multiplier,
            hyperparameters.weight_decay,
        )

    @classmethod
    def resolve_hyperparameters(
        cls, hyperparameters: DefaultGrounding, dataset: Dataset
    ) -> DefaultGrounding:
        """Choose a grid on which 90% of moments span three cells, and the component count."""
        clips = build_clips(dataset)
        lengths = np.diff([clip.compute_fractions(a) for clip in clips for a in clip.annotations])
        max_row_count = max(clip.window.row_count for clip in clips)
        min_cell_count = min(3 / np.percentile(lengths, 10), max_row_count)
        cell_count = int(np.clip(2 ** math.ceil(math.log2(min_cell_count)), 32, 256))
        query_count = len(dataset.labels.annotations)
        component_count = 32 if query_count < 5_000 else 64 if query_count < 20_000 else 128
        return msgspec.structs.replace(
            hyperparameters,
            cells=hyperparameters.cells or cell_count,
            components=hyperparameters.components or component_count,
        )

    def create_ranking(self) -> ExpectedIouRanking:
        prior = self.network.compute_log_length_prior().tolist()
        base, slope = (tuple(round(value, 5) for value in values) for values in prior)
        return ExpectedIouRanking(
            prior_base=base, prior_slope=slope, training_row_range=self._row_range
        )

    def iterate_losses(self, rng: np.random.Generator, epoch: int) -> Iterator[Tensor]:
        network, settings, cell_count = self.network, self.hyperparameters, self.network.cell_count
        step_count = self.schedule.steps_per_epoch
        for batch in self.queries.sample_batches(
            self._descriptors, network.device, step_count, settings.batch, rng
        ):
            mask = batch.mask * (torch.rand_like(batch.mask) > TOKEN_DROPOUT)
            (video,) = network.encode_video(batch.videos)
            templates = self._templates[batch.query_indices]
            navigator_logits, decomposer_logits = network(video, batch.embeddings, mask, templates)
            # Targets have sub-cell centers, which lets the runtime refine the boundaries.
            centers = batch.spans - torch.tensor([0.0, 1.0], device=network.device)
            targets = compute_gaussian_targets(centers, 0.6, cell_count)
            log_probabilities = compute_leaf_log_probabilities(navigator_logits)
            coverage = compute_cell_coverage(batch.spans, cell_count)
            inside = compute_inside_probabilities(decomposer_logits, self.parent_decay)
            inside = inside.clamp(1e-5, 1 - 1e-5)
            yield (
                -(targets[:, None] * log_probabilities).sum((2, 3)).mean()
                + settings.inside_loss
                * binary_cross_entropy(inside, coverage[:, None].expand_as(inside))
                + self._compute_length_loss(
                    batch, log_probabilities.detach().exp().mean(1), targets
                )
            )

    def _fit_principal_axes(self) -> Tensor:
        """Set the network's projection, and return the variances along its axes."""
        network = self.network
        rows = compute_residuals(normalize_l2(self.queries.sample_grids())).flatten(0, 1).numpy()
        axes, variances = compute_principal_axes(rows, network.appearance_width)
        variances += 1e-3 * variances.max() + 1e-12
        axes /= variances**0.125  # A quarter of full whitening.
        scale = max((rows @ axes[:, : self.hyperparameters.components]).std(), 1e-3)
        network.residual_axes.copy_(torch.from_numpy(axes / scale))
        return network.to_tensor(variances)

    @torch.inference_mode()
    def _compute_descriptors(self, clip: Clip) -> FloatArray:
        log_length = np.array([normalize_log_length(clip.window.row_count, self._row_range)], "f4")
        inputs = map(self.network.to_tensor, (self.queries.read_grid(clip)[None], log_length))
        return self.network.compute_descriptors(*inputs)[0].cpu().numpy()

    def _compute_length_loss(
        self, batch: QueryBatch, probabilities: Tensor, targets: Tensor
    ) -> Tensor:
        """Fit the length prior, which corrects for predicting the start and end independently."""
        cells = torch.arange(self.network.cell_count, device=probabilities.device)
        last_cells = cells + cells[:, None]  # (length, first_cell)

        def marginalize_to_length(boundaries: Tensor) -> Tensor:
            ends = boundaries[:, 1, last_cells.clamp(max=len(cells) - 1)] * (
                last_cells < len(cells)
            )
            return (ends * boundaries[:, :1]).sum(2)

        base, slope = self.network.compute_log_length_prior()
        clip_indices = self.queries.clip_indices[batch.query_indices]
        log_prior = base + slope * self._log_lengths[clip_indices, None]
        target_lengths = marginalize_to_length(targets)
        expected = (target_lengths * log_prior).sum(1) / (target_lengths.sum(1) + 1e-9)
        normalizer = (marginalize_to_length(probabilities) * log_prior.exp()).sum(1) + 1e-9
        return (normalizer.log() - expected).mean()

"""Trains the Cascaded Prediction Network on sentences."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from tvdeploy.data.samples import Dataset
from tvdeploy.runtime.devices import Device
from tvdeploy.runtime.tasks import LikelihoodRanking

from ..hyperparameters import PaperGrounding
from ..schedules import Schedule, compute_inverse_sqrt_multiplier
from .grounding_training import GroundingTraining
from .paper_network import CascadedPredictionNetwork
from .query_dataset import cache_arrays, compute_cell_coverage, compute_gaussian_targets
from .tree import compute_inside_probabilities, compute_leaf_log_probabilities


class PaperGroundingTraining(GroundingTraining):
    hyperparameter_class = PaperGrounding
    network_class = CascadedPredictionNetwork
    parent_decay = 0.25
    network: CascadedPredictionNetwork

    def __init__(self, hyperparameters: PaperGrounding, dataset: Dataset, device: Device) -> None:
        super().__init__(hyperparameters, dataset, device)
        self._grids = cache_arrays(map(self.queries.read_grid, self.queries.clips))
        self.schedule = Schedule(
            hyperparameters.epochs,
            math.ceil(len(self.queries) / hyperparameters.batch),
            hyperparameters.learning_rate,
            compute_inverse_sqrt_multiplier,
            hyperparameters.weight_decay,
            max_gradient_norm=5.0,
        )

    def create_ranking(self) -> LikelihoodRanking:
        return LikelihoodRanking()

    def iterate_losses(self, rng: np.random.Generator, epoch: int) -> Iterator[Tensor]:
        network, settings, cell_count = self.network, self.hyperparameters, self.network.cell_count
        step_count = self.schedule.steps_per_epoch
        for batch in self.queries.sample_batches(
            self._grids, network.device, step_count, settings.batch, rng
        ):
            (video,) = network.encode_video(batch.videos)
            navigator_logits, decomposer_logits = network(video, batch.embeddings, batch.mask)
            first = batch.spans[:, 0].floor().clamp(max=cell_count - 1)
            last = torch.maximum(batch.spans[:, 1].ceil() - 1, first)
            deviation = 1 + (last + 1 - first)[:, None, None] / cell_count
            centers = torch.stack([first, last], 1)
            targets = compute_gaussian_targets(centers, deviation, cell_count)[:, None]
            log_probabilities = compute_leaf_log_probabilities(navigator_logits)
            divergence = (torch.xlogy(targets, targets) - targets * log_probabilities).sum((2, 3))
            inside = compute_inside_probabilities(decomposer_logits, self.parent_decay).mean(1)
            coverage = compute_cell_coverage(torch.stack([first, last + 1], 1), cell_count)
            yield divergence.mean() + settings.inside_loss * binary_cross_entropy(inside, coverage)

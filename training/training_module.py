"""The interface between a recipe and the trainer."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from tvdeploy.data.annotations import AnnotationSet
from tvdeploy.data.samples import Dataset
from tvdeploy.runtime.devices import Device
from tvdeploy.runtime.manifest import Manifest
from tvdeploy.runtime.model import Model
from tvdeploy.runtime.model_files import ModelFiles

from .network import Network
from .schedules import Schedule


class TrainingModule(ABC):
    """A recipe's network, data sampling and losses. The trainer owns everything else."""

    requires_clicks: ClassVar[bool] = False  # Whether segments must be converted to clicks.
    network: Network
    schedule: Schedule

    @abstractmethod
    def __init__(self, hyperparameters: Any, dataset: Dataset, device: Device) -> None: ...

    @classmethod
    def resolve_hyperparameters(cls, hyperparameters: Any, dataset: Dataset) -> Any:
        """Choose the data-dependent hyperparameters that determine the network's shape."""
        return hyperparameters

    @classmethod
    @abstractmethod
    def restore_network(cls, manifest: Manifest, trained_files: ModelFiles) -> Network:
        """Construct the network of a trained model, without loading its weights."""

    def initialize_weights(self) -> None:  # noqa: B027
        """Set the weights that precede the first epoch. A resumed run does not call this."""

    @abstractmethod
    def iterate_losses(self, rng: np.random.Generator, epoch: int) -> Iterator[Tensor]:
        """Yield the loss of each step of one epoch, counted from 1."""

    @abstractmethod
    def create_model(self) -> Model:
        """Return the network, as it is now, with its decoding configuration."""

    def get_segment_labels(self, labels: AnnotationSet) -> AnnotationSet:
        """Return the training labels, with each click replaced by its pseudo-segment."""
        return labels

    def save_files(self, directory: Path) -> None:  # noqa: B027
        """Write the files, other than the weights, that inference needs."""

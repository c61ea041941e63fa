"""The part of a training module that both grounding recipes share."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from tvdeploy.data.samples import Dataset
from tvdeploy.runtime.devices import Device
from tvdeploy.runtime.grounding.model import GroundingModel
from tvdeploy.runtime.grounding.vocabulary import load_vocabulary
from tvdeploy.runtime.manifest import Manifest
from tvdeploy.runtime.model_files import ModelFiles
from tvdeploy.runtime.tasks import ExpectedIouRanking, GroundingConfig, LikelihoodRanking

from ..network import Network
from ..training_module import TrainingModule
from .clips import build_clips, create_window_config
from .matcher_fitting import fit_matcher
from .query_dataset import QueryDataset
from .word_vectors import build_vocabulary, save_vocabulary


class GroundingTraining(TrainingModule):
    hyperparameter_class: ClassVar[type[Any]]
    network_class: ClassVar[type[Any]]
    parent_decay: ClassVar[float]
    evidence_weight: ClassVar[float] = 0.0

    def __init__(self, hyperparameters: Any, dataset: Dataset, device: Device) -> None:
        self.hyperparameters, self._width = hyperparameters, dataset.width
        self._vocabulary = build_vocabulary(
            hyperparameters.word_vectors, dataset.labels.class_names
        )
        self.queries = QueryDataset(
            build_clips(dataset), self._vocabulary, hyperparameters.cells, hyperparameters.max_words
        )
        network = self.network_class(
            hyperparameters, dataset.width, self._vocabulary.vectors.shape[1]
        )
        fit_matcher(network.ridge_matcher, self.queries)
        self.network = network.to(str(device))

    @classmethod
    def restore_network(cls, manifest: Manifest, trained_files: ModelFiles) -> Network:
        hyperparameters = msgspec.convert(manifest.hyperparameters, cls.hyperparameter_class)
        embedding_width = load_vocabulary(trained_files).vectors.shape[1]
        return cls.network_class(
            hyperparameters, manifest.width, embedding_width, "matcher" in manifest.task.graph_names
        )

    @abstractmethod
    def create_ranking(self) -> LikelihoodRanking | ExpectedIouRanking: ...

    def create_model(self) -> GroundingModel:
        config = GroundingConfig(
            cell_count=self.hyperparameters.cells,
            max_tokens=self.hyperparameters.max_words,
            nms_iou_threshold=self.hyperparameters.overlap,
            parent_decay=self.parent_decay,
            ranking=self.create_ranking(),
            windows=create_window_config(self.queries.clips),
            has_matcher=True,
            evidence_weight=self.evidence_weight,
            suppresses_nested=True,
        )
        return GroundingModel(
            task=config,
            runners=self.network.create_runners(),
            width=self._width,
            row_seconds=None,
            vocabulary=self._vocabulary,
            rejects_unknown_queries=False,
        )

    def save_files(self, directory: Path) -> None:
        save_vocabulary(self._vocabulary, directory)

"""What both localization recipes share: their targets, and the model that they produce."""

from dataclasses import replace

import numpy as np

from tvdeploy.data.annotations import AnnotationSet
from tvdeploy.data.samples import Dataset
from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.localization.model import LocalizationModel
from tvdeploy.runtime.tasks import LocalizationConfig

from ..statistics import compute_mean_and_scale, sample_rows
from ..training_module import TrainingModule
from .pseudo_labels import generate_pseudo_labels
from .targets import build_targets

LONG_ACTION_PERCENTILE = 98


class LocalizationTraining(TrainingModule):
    config: LocalizationConfig

    def prepare_targets(self, dataset: Dataset, teacher_step_count: int) -> None:
        """Expand the clicks to pseudo-segments, and compute the features' and spans' statistics."""
        if all(video.reviewed == [] for video in dataset.videos):
            raise InputError(
                f"{dataset.labels.path}: no part of any video is marked as reviewed, so there is "
                "no background to learn; mark the ranges in which every action is labeled"
            )
        rows, class_count = sample_rows(dataset), len(dataset.labels.class_names)
        self.width, (self.mean, self.scale) = dataset.width, compute_mean_and_scale(rows)
        self.targets = generate_pseudo_labels(
            build_targets(dataset), class_count, rows, teacher_step_count
        )
        lengths = np.concatenate([np.diff(targets.spans).ravel() for targets in self.targets])
        self.supervised_row_count = sum(
            int(t.flag_supervised_rows(t.video.row_count).sum()) for t in self.targets
        )
        self.background_fraction = max(1 - float(lengths.sum()) / self.supervised_row_count, 0)
        self.long_action_rows = float(np.percentile(lengths, LONG_ACTION_PERCENTILE))

    def create_model(self) -> LocalizationModel:
        runners = self.network.create_runners()
        return LocalizationModel(
            task=self.config, runners=runners, width=self.width, row_seconds=None
        )

    def get_segment_labels(self, labels: AnnotationSet) -> AnnotationSet:
        videos = {}
        for targets in self.targets:
            video, seconds = targets.video, (targets.spans * targets.video.row_seconds).tolist()
            annotations = [
                replace(annotation, start=start, end=end) if annotation.is_click else annotation
                for annotation, (start, end) in zip(video.annotations, seconds, strict=True)
            ]
            videos[video.name] = replace(labels.videos[video.name], annotations=annotations)
        return replace(labels, annotation_type="segments", videos=videos)

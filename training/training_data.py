"""Resolves a run's label files and feature directories, once, into data sets."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tvdeploy.data.annotations import AnnotationSet
from tvdeploy.data.compatibility import check_validation_labels
from tvdeploy.data.dataset import open_dataset
from tvdeploy.data.per_video import parse_per_video_value, resolve_number_or_path
from tvdeploy.data.reading import read_labels
from tvdeploy.data.reviewed_ranges import REVIEWED_LABEL
from tvdeploy.data.samples import Dataset
from tvdeploy.data.video_files import contains_videos, drop_missing_videos
from tvdeploy.runtime.errors import InputError, Parameter
from tvdeploy.runtime.feature_source import FeatureSource, read_feature_source
from tvdeploy.runtime.filesystem import StrPath
from tvdeploy.runtime.manifest import TrainingDataConfig
from tvdeploy.runtime.records import compute_digest

from .options import TrainingOptions


@dataclass(frozen=True)
class TrainingData:
    training: Dataset
    validation: Dataset | None
    source: FeatureSource | None  # For features that tvdeploy extracted.
    config: TrainingDataConfig  # With absolute paths, and the feature directories that were used.

    @property
    def fingerprint(self) -> list[Any]:
        """Identifies the data, independent of where its files are."""
        return [
            _summarize_dataset(self.training),
            self.validation and _summarize_dataset(self.validation),
        ]


def read_configured_labels(
    config: TrainingDataConfig, path: StrPath, subset: str | None, subset_parameter: str = "subset"
) -> AnnotationSet:
    labels = read_labels(path, subset, config.fps, config.label_field, subset_parameter)
    directories = [*map(Path, config.features)]
    return (
        drop_missing_videos(labels, directories) if config.skip_missing and directories else labels
    )


def read_label_sets(config: TrainingDataConfig) -> tuple[AnnotationSet, AnnotationSet | None]:
    """Return the training labels and any validation labels."""
    training = read_configured_labels(config, config.labels, config.subset)
    if not config.val:
        return training, None
    validation = read_configured_labels(config, config.val, config.val_subset, "val_subset")
    check_validation_labels(training, validation)
    return training, validation


def open_training_data(
    options: TrainingOptions,
    training_labels: AnnotationSet,
    validation_labels: AnnotationSet | None,
) -> TrainingData:
    """Open the features, extracting them first if the directory contains videos."""
    config = options.data
    label_sets = [labels for labels in (training_labels, validation_labels) if labels]
    directories = _resolve_feature_directories(options, label_sets)
    source = read_feature_source(directories[0]) if len(directories) == 1 else None
    row_seconds = _resolve_row_seconds(config.row_seconds, source, directories[0])
    get_row_seconds = parse_per_video_value(row_seconds, "row_seconds")
    training = open_dataset(training_labels, directories, get_row_seconds)
    validation = (
        open_dataset(validation_labels, directories, get_row_seconds) if validation_labels else None
    )
    if validation and validation.width != training.width:
        raise InputError(
            f"{validation.videos[0].paths[0]} has width {validation.width}, and the training "
            f"features have {training.width}"
        )
    resolved_config = replace(
        config,
        features=tuple(str(directory.resolve()) for directory in directories),
        row_seconds=row_seconds,
        labels=str(Path(config.labels).resolve()),
        val=config.val and str(Path(config.val).resolve()),
        fps=resolve_number_or_path(config.fps),
    )
    return TrainingData(training, validation, source, resolved_config)


def _resolve_feature_directories(
    options: TrainingOptions, label_sets: list[AnnotationSet]
) -> list[Path]:
    directories = [Path(name) for name in options.data.features]
    if not directories:
        raise InputError("pass ", Parameter("features"), ", a directory of features or of videos")
    if len(directories) > 1 or not contains_videos(directories[0]):
        for parameter in options.backbone_options.list_specified():
            raise InputError(
                parameter, f" is for a directory of videos, and {directories[0]} is not one"
            )
        return directories
    from tvdeploy.video.extraction import extract_labeled_videos

    row_seconds, backbone_options = options.data.row_seconds, options.backbone_options
    return [
        extract_labeled_videos(
            directories[0], label_sets, row_seconds, backbone_options, options.device
        )
    ]


def _resolve_row_seconds(
    row_seconds: float | str | None, source: FeatureSource | None, directory: Path
) -> float | str:
    if source is None:
        if row_seconds is None:
            raise InputError(
                *("pass ", Parameter("row_seconds")),
                ", the duration of one feature row: 0.64 for 16 frames at 25 frames per second",
            )
        return row_seconds
    if isinstance(row_seconds, str) or not math.isclose(
        row_seconds or source.row_seconds, source.row_seconds
    ):
        raise InputError(
            *(f"{directory} was extracted with ", Parameter("row_seconds", source.row_seconds)),
            f", not {row_seconds}; omit ",
            Parameter("row_seconds"),
        )
    return source.row_seconds


def _summarize_dataset(dataset: Dataset) -> list[Any]:
    summaries = []
    for video in dataset.videos:
        row_indices = sorted({(video.row_count - 1) * quartile // 4 for quartile in range(5)})
        rows_digest = compute_digest([video.read_rows(i, i + 1).tobytes() for i in row_indices])
        annotations = [
            (annotation.start, annotation.end, annotation.label) for annotation in video.annotations
        ]
        annotations += [(start, end, REVIEWED_LABEL) for start, end in video.reviewed or ()]
        summaries.append((video.name, video.row_count, video.row_seconds, rows_digest, annotations))
    return summaries

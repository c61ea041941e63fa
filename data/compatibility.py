"""Checks that labels and features are compatible with a model, or with each other."""

import logging
from collections.abc import Sequence
from pathlib import Path

from tvdeploy.runtime.errors import InputError, suggest_close_match
from tvdeploy.runtime.manifest import Manifest
from tvdeploy.runtime.tasks import TaskConfig

from .annotations import AnnotationSet, get_label_key

logger = logging.getLogger(__name__)


def check_task(task: TaskConfig, labels: AnnotationSet) -> None:
    if task.requires_queries != labels.has_sentences:
        raise InputError(
            f"{labels.path} contains {labels.annotation_type}, but this is a {task.task_name} model"
        )
    if task.labels:
        _check_known_labels(labels, task.labels)


def check_modality_order(directories: Sequence[Path], manifest: Manifest) -> None:
    """Reject modalities in another order, which have the right width and give wrong results."""
    expected = [Path(name).name for name in manifest.data.features] if manifest.data else []
    actual = [directory.resolve().name for directory in directories]
    if actual != expected and sorted(actual) == sorted(expected):
        raise InputError(f"pass the features in the order of training: {', '.join(expected)}")


def check_validation_labels(training: AnnotationSet, validation: AnnotationSet) -> None:
    if training.has_sentences != validation.has_sentences:
        raise InputError(
            f"{training.path} contains {training.annotation_type}, but {validation.path} contains "
            f"{validation.annotation_type}"
        )
    if not training.has_sentences:
        _check_known_labels(validation, training.class_names)
    if shared_names := [name for name in validation.videos if name in training.videos]:
        raise InputError(
            f"{validation.videos[shared_names[0]].source_location}: video {shared_names[0]!r} is "
            f"in both training and validation ({len(shared_names)} are); keep each in one"
        )


def _check_known_labels(labels: AnnotationSet, trained_labels: Sequence[str]) -> None:
    """Warn about labels that were not trained, which score zero, or raise if none was."""
    known_keys, class_names = set(map(get_label_key, trained_labels)), labels.class_names
    if unknown := [label for label in class_names if get_label_key(label) not in known_keys]:
        message = (
            f"{labels.path}: {len(unknown)} of its {len(class_names)} labels are not in training, "
            f"such as {unknown[0]!r}.{suggest_close_match(unknown[0], trained_labels)}"
        )
        if len(unknown) == len(class_names):
            raise InputError(message)
        logger.warning("%s", message)

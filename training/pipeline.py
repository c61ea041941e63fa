"""A training run, from files to a model directory."""

import logging
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from safetensors.torch import save

from tvdeploy.data.annotations import AnnotationSet
from tvdeploy.data.per_video import resolve_number_or_path
from tvdeploy.data.writing import format_label_csv
from tvdeploy.evaluation.metrics import Scores, compute_scores
from tvdeploy.evaluation.scoring import predict_dataset
from tvdeploy.runtime.devices import parse_device
from tvdeploy.runtime.errors import InputError, ModelError, Parameter
from tvdeploy.runtime.feature_statistics import FeatureStatistics
from tvdeploy.runtime.filesystem import (
    OneOrMorePaths,
    StrPath,
    to_path_list,
    write_bytes_atomically,
)
from tvdeploy.runtime.manifest import MANIFEST_FILE, WEIGHTS_FILE, Manifest, TrainingDataConfig
from tvdeploy.runtime.model_store import (
    commit_manifest,
    create_staging_directory,
    describe_artifact,
    lock_model_directory,
    read_manifest,
)
from tvdeploy.runtime.records import Record, compute_digest
from tvdeploy.runtime.video.config import BACKBONE_FILE
from tvdeploy.video.options import BackboneOptions, parse_roi

from .checkpoint import Checkpoint, copy_weights
from .devices import check_device, enable_determinism
from .options import OVERWRITE, RESUME, TrainingOptions
from .recipes import get_recipe
from .simulated_clicks import ClickDistribution, sample_clicks
from .statistics import sample_rows
from .trainer import fit_network, seed_epoch
from .training_data import TrainingData, open_training_data, read_label_sets
from .training_module import TrainingModule

logger = logging.getLogger(__name__)


def train(
    features: OneOrMorePaths,
    labels: StrPath,
    row_seconds: float | StrPath | None = None,
    *,
    model: StrPath = "model",
    subset: str | None = None,
    fps: float | StrPath | None = None,
    label_field: str | None = None,
    skip_missing: bool = False,
    val: StrPath | None = None,
    val_subset: str | None = None,
    recipe: str = "default",
    preset: str | None = None,
    set: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    simulate_clicks: ClickDistribution | None = None,
    backbone: str | None = None,
    roi: str | Sequence[float] | None = None,
    image_size: int | None = None,
    pseudo_labels: StrPath | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Manifest:
    """Train a model, and write its directory.

    Args:
        features: A directory of videos or of features, or a directory per modality.
        labels: A label file, or a directory of them. Sentences train grounding, and clicks or
            segments localization.
        row_seconds: The duration of one row, or a JSON file of it by video. A directory of videos,
            or one that `extract_features` wrote, does not need it.
        model: The model directory.
        subset: The subset of `labels` to train on.
        fps: The frame rate of labels in frames, or a JSON file of it by video.
        label_field: The column, tier or attribute that has the labels.
        skip_missing: Whether to leave out labeled videos that have no file, with a warning.
        val: Validation labels. The epoch that scores best on them is kept.
        val_subset: The subset of `val`, or else of `labels`, to validate on.
        recipe: `default` or `paper`.
        preset: A data set's published settings, for the `paper` recipe.
        set: Hyperparameter values by name.
        epochs: The number of epochs.
        seed: The random seed.
        device: `cpu`, `cuda` or `cuda:N`.
        simulate_clicks: `uniform` or `gaussian`, to train on one click per segment.
        backbone: As for `extract_features`.
        roi: As for `extract_features`.
        image_size: As for `extract_features`.
        pseudo_labels: A new CSV file for the segments that the clicks were expanded to.
        resume: Whether to continue an unfinished run.
        overwrite: Whether to replace an existing model, once the new one is complete.

    Returns:
        The new model's manifest.

    Raises:
        InputError: An argument, the labels or the features are invalid.
        ModelError: The directory is locked, or has a model or run that would be lost.
        UnavailableError: A package or the device is missing.
    """
    validation_path = val or (labels if val_subset else None)
    data_config = TrainingDataConfig(
        features=tuple(map(os.fspath, to_path_list(features))),
        row_seconds=resolve_number_or_path(row_seconds),
        labels=os.fspath(labels),
        subset=subset,
        val=os.fspath(validation_path) if validation_path else None,
        val_subset=val_subset,
        fps=resolve_number_or_path(fps),
        label_field=label_field,
        skip_missing=skip_missing,
    )
    options = TrainingOptions(
        data=data_config,
        backbone_options=BackboneOptions(
            backbone=backbone, roi=parse_roi(roi), image_size=image_size
        ),
        model_directory=Path(model),
        recipe_name=recipe,
        preset=preset,
        overrides={**(set or {}), **({} if epochs is None else {"epochs": epochs})},
        seed=seed,
        device=parse_device(device),
        click_distribution=simulate_clicks,
        pseudo_label_path=Path(pseudo_labels) if pseudo_labels else None,
        resume=resume,
        overwrite=overwrite,
    )
    return _run_training(options)


def _run_training(options: TrainingOptions) -> Manifest:
    check_device(options.device)
    directory, checkpoint = options.model_directory, Checkpoint(options.model_directory)
    _check_no_existing_model(options, checkpoint)
    labels, validation_labels = read_label_sets(options.data)
    if options.click_distribution and "segments" not in labels.annotation_type:
        raise InputError(
            Parameter("simulate_clicks"),
            f" needs segments, but {labels.path} contains {labels.annotation_type}",
        )
    _check_pseudo_label_path(options, labels)
    recipe = get_recipe(
        "grounding" if labels.has_sentences else "localization", options.recipe_name
    )
    hyperparameters = recipe.parse_hyperparameters(options.preset, options.overrides)
    training_class = recipe.import_training_class()

    data = open_training_data(options, labels, validation_labels)
    needs_clicks = options.click_distribution or training_class.requires_clicks
    if needs_clicks and "segments" in labels.annotation_type:
        distribution = options.click_distribution or "uniform"
        logger.info("converting the segments to %s clicks", distribution)
        clicks = sample_clicks(data.training, distribution, seed_epoch(options.seed, 0))
        data = replace(data, training=clicks)
    hyperparameters = training_class.resolve_hyperparameters(hyperparameters, data.training)
    run_digest = compute_digest([recipe.name, hyperparameters, options.seed, *data.fingerprint])

    with lock_model_directory(directory), enable_determinism(options.device):
        _check_no_existing_model(options, checkpoint)  # Again, now that other writers are excluded.
        if options.resume and (finished := _find_finished_run(directory, checkpoint, run_digest)):
            return finished
        labels = data.training.labels
        logger.info(
            "training %s (%s) on %s in %d videos",
            *(recipe.task_name, recipe.name, labels.describe_counts(), len(labels.videos)),
        )
        if not options.resume or checkpoint.run_digest is None:
            checkpoint.start_run(run_digest)
        seed_epoch(options.seed, 0)
        module = training_class(hyperparameters, data.training, options.device)
        if (path := options.pseudo_label_path) and not path.exists():
            table = format_label_csv(module.get_segment_labels(labels))
            write_bytes_atomically(path, table.encode())
            logger.info("wrote the pseudo-segments to %s", path)

        def run_validation() -> Scores:
            assert data.validation
            predictions = predict_dataset(module.create_model(), data.validation)
            return compute_scores(data.validation.labels, predictions)

        fit_network(module, options.seed, checkpoint, run_validation if data.validation else None)
        manifest = _save_model(module, data, hyperparameters, run_digest, options)
        checkpoint.delete_files()
    logger.info("saved %s", directory)
    return manifest


def _save_model(
    module: TrainingModule,
    data: TrainingData,
    hyperparameters: Record,
    run_digest: str,
    options: TrainingOptions,
) -> Manifest:
    staging_directory = create_staging_directory(options.model_directory, "trained")
    (staging_directory / WEIGHTS_FILE).write_bytes(save(copy_weights(module.network)))
    module.save_files(staging_directory)
    if data.source:
        shutil.copyfile(
            Path(data.config.features[0], BACKBONE_FILE), staging_directory / BACKBONE_FILE
        )
    row_seconds = data.config.row_seconds
    manifest = Manifest(
        task=module.create_model().task,
        recipe=options.recipe_name,  # type: ignore[arg-type]
        hyperparameters=msgspec.to_builtins(hyperparameters),
        width=data.training.width,
        row_seconds=None if isinstance(row_seconds, str) else row_seconds,
        trained=describe_artifact(staging_directory),
        run_digest=run_digest,
        data=data.config,
        statistics=FeatureStatistics.measure_rows(sample_rows(data.training)),
        backbone=data.source.backbone if data.source else None,
    )
    commit_manifest(options.model_directory, manifest)
    return manifest


def _check_no_existing_model(options: TrainingOptions, checkpoint: Checkpoint) -> None:
    directory = options.model_directory
    if options.resume or options.overwrite:
        return
    if checkpoint.has_state:
        raise ModelError(f"{directory} has an unfinished run; pass ", RESUME, " or ", OVERWRITE)
    if (directory / MANIFEST_FILE).exists():
        raise ModelError(
            f"{directory} already has a model; pass ",
            OVERWRITE,
            ", or another ",
            Parameter("model"),
        )


def _check_pseudo_label_path(options: TrainingOptions, labels: AnnotationSet) -> None:
    """Reject an existing file even with `overwrite`, because it may contain corrections."""
    path, parameter = options.pseudo_label_path, Parameter("pseudo_labels")
    if path is None:
        return
    if labels.has_sentences:
        raise InputError(parameter, f" needs clicks, but {labels.path} contains sentences")
    if path.suffix.lower() != ".csv":
        raise InputError(parameter, f" must be a .csv file, not {path}")
    if not path.parent.is_dir():
        raise InputError(parameter, f": the directory {path.parent} does not exist")
    if path.exists() and not options.resume:
        raise InputError(f"{path} already exists; delete it, or pass another ", parameter)


def _find_finished_run(directory: Path, checkpoint: Checkpoint, run_digest: str) -> Manifest | None:
    """Return the manifest if the run to resume has finished, and raise for a different run."""
    if checkpoint.run_digest not in (None, run_digest):
        raise ModelError(
            f"{directory}: the unfinished run had other data or options; pass the same ones, or ",
            OVERWRITE,
        )
    if checkpoint.run_digest or not (directory / MANIFEST_FILE).exists():
        return None
    manifest = read_manifest(directory)
    if manifest.run_digest != run_digest:
        raise ModelError(
            f"{directory} has no run to resume, and has another model; pass ", OVERWRITE
        )
    logger.info("%s is already trained", directory)
    return manifest

"""Scores a model, or a file of predictions, against a label file."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tvdeploy.data.annotations import AnnotationSet, get_label_key
from tvdeploy.data.compatibility import check_modality_order, check_task
from tvdeploy.data.dataset import open_dataset
from tvdeploy.data.per_video import parse_per_video_value
from tvdeploy.data.predictions import Predictions, read_predictions
from tvdeploy.data.reading import read_labels
from tvdeploy.data.reviewed_ranges import drop_unreviewed_predictions
from tvdeploy.data.samples import Dataset
from tvdeploy.data.video_files import (
    contains_videos,
    find_labeled_files,
)
from tvdeploy.data.video_names import NameMatcher
from tvdeploy.runtime import Segment
from tvdeploy.runtime.errors import InputError, Parameter, suggest_close_match
from tvdeploy.runtime.filesystem import OneOrMorePaths, StrPath, to_path_list
from tvdeploy.runtime.input_files import VIDEO_SUFFIXES
from tvdeploy.runtime.loading import LoadOptions
from tvdeploy.runtime.manifest import Engine, Precision
from tvdeploy.runtime.model import DEFAULT_OPTIONS, InferenceOptions, Model
from tvdeploy.runtime.model_store import read_manifest
from tvdeploy.runtime.progress import track_progress
from tvdeploy.runtime.segments import sort_by_score

from .error_analysis import compute_label_totals, list_detection_errors
from .metrics import Scores, compute_scores
from .options import EvaluationOptions, parse_iou_thresholds

logger = logging.getLogger(__name__)


class _ModelInput(NamedTuple):
    name: str
    paths: tuple[Path, ...]
    row_seconds: float


def evaluate(
    truth: StrPath,
    *,
    features: OneOrMorePaths | None = None,
    predictions: StrPath | None = None,
    model: StrPath = "model",
    subset: str | None = None,
    fps: float | StrPath | None = None,
    label_field: str | None = None,
    iou: Sequence[float] | str | None = None,
    row_seconds: float | StrPath | None = None,
    min_score: float | None = None,
    top: int | None = None,
    engine: Engine | None = None,
    precision: Precision | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> Scores:
    """Score a model on `features`, or score the file `predictions`.

    Args:
        truth: The label file.
        features: A directory of videos or of features, or a directory per modality.
        predictions: A file of predictions, instead of `features`.
        model: The model directory.
        subset: The subset of `truth` to use.
        fps: The frame rate of labels in frames, or a JSON file of it by video.
        label_field: The column, tier or attribute of `truth` that has the labels.
        iou: The IoU thresholds, as numbers, `0.3,0.5` or `first:step:last`.
        row_seconds: The duration of one row, or a JSON file of it by video.
        min_score: The lowest score to keep.
        top: The maximum number of segments per video, or per query.
        engine: As for `load`.
        precision: As for `load`.
        device: As for `load`.
        threads: As for `load`.

    Returns:
        The metrics, overall and per class. Against segments, also each label's count and duration
        totals, and the misses, false positives and confusions.

    Raises:
        TvdeployError: An input is invalid, or the model cannot be loaded.
    """
    options = EvaluationOptions(
        features=features,
        predictions=predictions,
        load_options=LoadOptions(Path(model), engine, precision, device, threads),
        row_seconds=row_seconds,
        min_score=min_score,
        top=top,
        iou_thresholds=parse_iou_thresholds(iou),
    )
    labels = read_labels(truth, subset, fps, label_field)
    if predictions:
        segments = _read_predictions(labels, options)
    else:
        labels, segments = _run_model(labels, options)
    scores = compute_scores(labels, segments, options.iou_thresholds)
    if labels.annotation_type != "segments":
        return scores
    segments = drop_unreviewed_predictions(labels, segments)
    totals = compute_label_totals(labels, segments)
    return replace(scores, totals=totals, errors=list_detection_errors(labels, segments))


def predict_dataset(model: Model, dataset: Dataset) -> Predictions:
    return _predict_inputs(model, dataset.labels, _list_inputs(dataset), DEFAULT_OPTIONS)


def _run_model(
    labels: AnnotationSet, options: EvaluationOptions
) -> tuple[AnnotationSet, Predictions]:
    """Return the labels that lie within their features, and the model's predictions."""
    model = options.load_options.load_model()
    logger.info("using %s", model.description)
    check_task(model.task, labels)
    row_seconds = options.row_seconds
    row_seconds = model.resolve_row_seconds(DEFAULT_OPTIONS) if row_seconds is None else row_seconds
    get_row_seconds = parse_per_video_value(row_seconds, "row_seconds")
    directories = to_path_list(options.features or ())
    if contains_videos(directories[0]):
        paths = find_labeled_files(labels, directories[0], VIDEO_SUFFIXES)
        inputs = [_ModelInput(name, (path,), get_row_seconds(name)) for name, path in paths.items()]
    else:
        check_modality_order(directories, read_manifest(options.load_options.model))
        dataset = open_dataset(labels, directories, get_row_seconds)
        labels, inputs = dataset.labels, _list_inputs(dataset)
    selection = InferenceOptions(min_score=options.min_score, top=options.top)
    return labels, _predict_inputs(model, labels, track_progress(inputs, "video"), selection)


def _list_inputs(dataset: Dataset) -> list[_ModelInput]:
    return [_ModelInput(video.name, video.paths, video.row_seconds) for video in dataset.videos]


def _predict_inputs(
    model: Model, labels: AnnotationSet, inputs: Iterable[_ModelInput], options: InferenceOptions
) -> Predictions:
    return {
        name: model.predict_segments(
            paths, labels.list_queries(name), replace(options, row_seconds=row_seconds)
        )
        for name, paths, row_seconds in inputs
    }


def _read_predictions(labels: AnnotationSet, options: EvaluationOptions) -> Predictions:
    """Read the file, and apply `min_score` and `top` as a model would."""
    path = Path(options.predictions or "")
    predictions = read_predictions(path)
    true_names = {
        match: name for name, match in NameMatcher(predictions).match_names(labels.videos).items()
    }
    predictions = {true_names.get(name, name): segments for name, segments in predictions.items()}
    _check_names(labels, predictions, path)
    if options.min_score is None and options.top is None:
        return predictions
    selected: Predictions = {}
    for name, segments in predictions.items():
        groups: dict[str, list[Segment]] = {}
        for segment in sort_by_score(segments):
            if options.min_score is None or segment.score >= options.min_score:
                groups.setdefault(segment.label if labels.has_sentences else "", []).append(segment)
        selected[name] = [segment for group in groups.values() for segment in group[: options.top]]
    return selected


def _check_names(labels: AnnotationSet, predictions: Predictions, path: Path) -> None:
    """Report the video names and labels that do not match, which would silently score zero."""
    unknown_videos = [name for name in predictions if name not in labels.videos]
    if unknown_videos and len(unknown_videos) == len(predictions):
        raise InputError(
            f"{path}: none of its videos, such as {unknown_videos[0]!r}, is in {labels.path}",
            "; check ",
            Parameter("subset"),
            f".{suggest_close_match(unknown_videos[0], labels.videos)}",
        )
    if unknown_videos and not labels.has_sentences:
        logger.warning(
            "%d predicted videos are not in the truth and count as false positives, such as %r",
            *(len(unknown_videos), unknown_videos[0]),
        )
    if missing := [name for name in labels.videos if name not in predictions]:
        logger.warning("%d true videos have no predictions, such as %r", len(missing), missing[0])
    known_keys = set(map(get_label_key, labels.class_names))
    predicted_labels = {segment.label for segments in predictions.values() for segment in segments}
    if unknown := sorted(
        label for label in predicted_labels if get_label_key(label) not in known_keys
    ):
        logger.warning(
            "%d predicted labels are not in the truth, such as %r", len(unknown), unknown[0]
        )

"""The inputs of an accuracy check: feature files for the network, and frames for the backbone."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from tvdeploy.data.annotations import AnnotationSet
from tvdeploy.data.predictions import Predictions
from tvdeploy.data.samples import Dataset
from tvdeploy.data.video_index import find_source_videos
from tvdeploy.evaluation.agreement import compute_agreement
from tvdeploy.evaluation.metrics import compute_scores
from tvdeploy.runtime.model import InferenceOptions, Model
from tvdeploy.runtime.video.preprocessing import InputImage

from .calibration_data import Example

MAX_EXAMPLE_ROWS = 8192
MAX_EXAMPLE_QUERIES = 16
MAX_COMPARED_ROWS = 100_000
MAX_COMPARED_QUERIES = 1000
MAX_COMPARED_PIXELS = 768 * 112**2  # Bounds the memory and the time of one pass of the backbone.
logger = logging.getLogger(__name__)

type Predict = Callable[[Model], Predictions]


@dataclass(frozen=True)
class Metric:
    """Scores a model, in points."""

    name: str
    fp32_score: float
    compute_score: Callable[[Model], float]


@dataclass(frozen=True)
class DecodedVideo:
    name: str
    images: list[InputImage]
    queries: list[str] | None


def create_label_metric(
    fp32_model: Model, labels: AnnotationSet, predict: Predict, max_drop: float
) -> Metric | None:
    """Return the labels' primary metric, or None if fp32 scores too low for a drop to show."""
    scores = compute_scores(labels, predict(fp32_model))
    name, fp32_score = scores.primary_metric, scores.primary_score
    if fp32_score <= min(max_drop, 1):
        logger.warning(
            "fp32 has %s %.2f on these labels, so predictions are compared instead",
            name,
            fp32_score,
        )
        return None
    return Metric(
        name, fp32_score, lambda model: compute_scores(labels, predict(model)).primary_score
    )


def create_agreement_metric(fp32_model: Model, predict: Predict) -> Metric:
    """Return the agreement with fp32. `predict` must return every candidate."""
    expected, min_score = predict(fp32_model), fp32_model.default_min_score
    return Metric(
        "agreement", 100.0, lambda model: compute_agreement(expected, predict(model), min_score)
    )


def select_all_candidates(model: Model) -> InferenceOptions:
    return InferenceOptions(row_seconds=model.row_seconds or 1.0, min_score=0.0)


def predict_examples(
    model: Model,
    examples: Sequence[Example],
    max_row_count: int = MAX_COMPARED_ROWS,
    max_query_count: int = MAX_COMPARED_QUERIES,
) -> Predictions:
    """Return every candidate of the first examples, up to a total of rows or of queries."""
    predictions: Predictions = {}
    row_count = query_count = 0
    for example in examples:
        rows = example.read_rows(MAX_EXAMPLE_ROWS)
        queries = example.queries and example.queries[:MAX_EXAMPLE_QUERIES]
        predictions[str(example.paths)] = model.predict_segments(
            rows, queries, select_all_candidates(model)
        )
        row_count, query_count = row_count + len(rows), query_count + len(queries or ())
        if query_count >= max_query_count if queries else row_count >= max_row_count:
            break
    return predictions


def predict_videos(
    model: Model, videos: Iterable[DecodedVideo], options: InferenceOptions
) -> Predictions:
    assert model.extractor
    return {
        video.name: model.predict_segments(
            np.stack(list(model.extractor.embed_images(video.images))), video.queries, options
        )
        for video in videos
    }


def decode_examples(model: Model, examples: Sequence[Example]) -> list[DecodedVideo]:
    """Decode the start of each example's source video, within `MAX_COMPARED_PIXELS`."""
    sources = [(example.paths[0].name, example.paths[0], example.queries) for example in examples]
    return [video for video, _ in _decode_videos(model, sources, min_video_count=4)]


def decode_validation_set(
    model: Model, dataset: Dataset
) -> tuple[AnnotationSet, list[DecodedVideo]]:
    """Decode whole validation videos, up to `MAX_COMPARED_PIXELS`, with their labels."""
    sources = [
        (video.name, video.paths[0], dataset.labels.list_queries(video.name))
        for video in dataset.videos
    ]
    videos = [video for video, is_complete in _decode_videos(model, sources, 1) if is_complete]
    labels = {video.name: dataset.labels.videos[video.name] for video in videos}
    return replace(dataset.labels, videos=labels), videos


def _decode_videos(
    model: Model, sources: Sequence[tuple[str, Path, list[str] | None]], min_video_count: int
) -> Iterator[tuple[DecodedVideo, bool]]:
    """Yield each available video, and whether it is complete, until the budget is spent."""
    assert model.extractor and model.row_seconds
    budget = max(MAX_COMPARED_PIXELS // model.extractor.backbone.preprocessing.image_size**2, 32)
    max_image_count = budget // min(min_video_count, len(sources))
    video_paths = find_source_videos([feature_path for _, feature_path, _ in sources])
    for name, feature_path, queries in sources:
        if feature_path not in video_paths or budget <= 0:
            continue
        images = model.extractor.read_images(video_paths[feature_path], model.row_seconds)
        with closing(images):
            video = DecodedVideo(name, list(islice(images, min(budget, max_image_count))), queries)
            yield video, next(images, None) is None
        budget -= len(video.images)

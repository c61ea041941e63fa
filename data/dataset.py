"""Joins labels with feature files, and checks that their widths and time scales agree."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tvdeploy.runtime.errors import InputError, Parameter
from tvdeploy.runtime.feature_files import open_feature_files
from tvdeploy.runtime.input_files import FEATURE_SUFFIXES

from .annotations import Annotation, AnnotationSet
from .feature_layout import check_durations, check_widths, format_row_seconds
from .per_video import PerVideoValue
from .samples import Dataset, VideoSample
from .video_files import find_labeled_files
from .video_index import find_source_videos

MAX_PAST_END_FRACTION = 0.01  # THUMOS14 has 0.16%.
logger = logging.getLogger(__name__)


def open_dataset(
    labels: AnnotationSet, directories: Sequence[Path], get_row_seconds: PerVideoValue
) -> Dataset:
    """Open the labeled videos' features, with a directory per modality.

    Videos and annotations are sorted, so the order of a label file's rows changes nothing. The
    result's labels exclude any annotations that lie past the end of their features.

    Raises:
        InputError: A file is missing or invalid, or the labels do not fit the features.
    """
    modalities = [find_labeled_files(labels, path, FEATURE_SUFFIXES) for path in directories]
    videos = []
    for name, video in sorted(labels.videos.items()):
        paths = tuple(paths_by_name[name] for paths_by_name in modalities)
        row_count, width = open_feature_files(paths).shape
        annotations = sorted(
            video.annotations,
            key=lambda annotation: (annotation.start, annotation.end, annotation.label),
        )
        videos.append(
            VideoSample(
                name, paths, row_count, width, get_row_seconds(name), annotations, video.reviewed
            )
        )
    find_source_videos([video.paths[0] for video in videos])  # Rejects stale features.
    dataset = Dataset(labels, videos)
    check_widths(videos)
    check_durations(dataset)
    dataset = _drop_annotations_past_end(dataset)
    _check_annotation_coverage(dataset)
    return dataset


def _get_fixed_length_advice(dataset: Dataset) -> str:
    if len(dataset.videos) < 3 or len({video.row_count for video in dataset.videos}) > 1:
        return ""
    return " If the features were rescaled to one length, pass a JSON file of the value by video."


def _find_latest_annotation(videos: list[VideoSample]) -> tuple[VideoSample, Annotation]:
    """Return the annotation that ends latest, as a fraction of its video."""
    pairs = ((video, annotation) for video in videos for annotation in video.annotations)
    return max(pairs, key=lambda pair: pair[1].end / pair[0].duration)


def _is_past_end(video: VideoSample, annotation: Annotation, labels: AnnotationSet) -> bool:
    margin, duration = (
        2 * video.row_seconds,
        max(video.duration, labels.videos[video.name].duration or 0),
    )
    max_start, max_end = 1.02 * duration + margin, 1.5 * duration + margin
    return annotation.start > max_start or annotation.end > max_end


def _drop_annotations_past_end(dataset: Dataset) -> Dataset:
    """Drop a few annotations that lie past their video's end. Many indicate a wrong time unit."""
    labels = dataset.labels
    dropped = [
        (video, annotation)
        for video in dataset.videos
        for annotation in video.annotations
        if _is_past_end(video, annotation, labels)
    ]
    if not dropped:
        return dataset
    video, annotation = dropped[0]
    if len(dropped) > MAX_PAST_END_FRACTION * len(labels.annotations):
        latest_video, latest = _find_latest_annotation(dataset.videos)
        raise InputError(
            f"{annotation.source_location}: {annotation.end:g} s is past the end of "
            f"{video.name!r}, whose {video.row_count} rows of {video.row_seconds:g} s "
            f"cover {video.duration:g} s. That applies to {len(dropped)} of "
            f"{len(labels.annotations)} labels; ",
            format_row_seconds(latest.end / latest_video.row_count),
            " or more would fit.",
            _get_fixed_length_advice(dataset),
            " If the times are frame numbers, pass ",
            Parameter("fps"),
        )
    logger.warning(
        "skipped %d labels that are past their video's end (first: %s)",
        *(len(dropped), annotation.source_location),
    )
    videos, labeled_videos = [], dict(labels.videos)
    for video in dataset.videos:
        retained = [span for span in video.annotations if not _is_past_end(video, span, labels)]
        videos.append(replace(video, annotations=retained))
        labeled_videos[video.name] = replace(labels.videos[video.name], annotations=retained)
    return Dataset(replace(labels, videos=labeled_videos), videos)


def _check_annotation_coverage(dataset: Dataset) -> None:
    """Detect a wrong time unit: annotations that are all early, with a p-value below 1e-6."""
    labels = dataset.labels
    if any(video.duration or video.reviewed is not None for video in labels.videos.values()):
        return
    video, annotation = _find_latest_annotation(dataset.videos)
    fraction, count = annotation.end / video.duration, len(labels.annotations)
    if fraction < 0.75 and count * math.log(max(fraction, 0.01)) < math.log(1e-6):
        raise InputError(
            f"{labels.path}: all {count} labels are in the first {fraction:.0%} of their videos; ",
            format_row_seconds(annotation.end / video.row_count),
            *(
                " or a little more would fit.",
                _get_fixed_length_advice(dataset),
                " Check ",
                Parameter("fps"),
            ),
            " too. If the labels are correct, state each video's length in a `video_duration` "
            "column or a `duration` field",
        )

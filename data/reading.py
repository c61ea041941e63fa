"""The entry point for label files: detect the format, select the subset, and validate."""

import logging
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

from tvdeploy.runtime.errors import InputError, Parameter
from tvdeploy.runtime.filesystem import StrPath
from tvdeploy.runtime.limits import MAX_LABELS

from .annotations import AnnotationSet, get_label_key
from .label_sources import read_label_source
from .reviewed_ranges import extract_reviewed_ranges
from .times import TIME_DECIMALS

logger = logging.getLogger(__name__)


def read_labels(
    path: StrPath,
    subset: str | None = None,
    fps: float | StrPath | None = None,
    label_field: str | None = None,
    subset_parameter: str = "subset",
) -> AnnotationSet:
    """Read clicks, segments or sentences in any supported format.

    Args:
        path: The label file, or a directory of them.
        subset: The subset to keep. It is required if the file has several.
        fps: The frame rate of labels in frames, or a JSON file of it by video.
        label_field: The column, tier or attribute that has the labels.
        subset_parameter: The name of the caller's `subset` parameter, for error messages.

    Returns:
        At least one annotation, with times in seconds.

    Raises:
        InputError: The file is unreadable, ambiguous or invalid.
    """
    labels = read_label_source(Path(path), fps, label_field)
    labels = _validate_labels(select_subset(labels, subset, subset_parameter))
    if not labels.annotations:
        raise InputError(f"{labels.path} contains no {labels.annotation_type}")
    return labels


def read_all_labels(
    path: Path, fps: float | StrPath | None = None, label_field: str | None = None
) -> AnnotationSet:
    """Like `read_labels`, for every subset. The result may have no annotations."""
    return _validate_labels(read_label_source(path, fps, label_field))


def _validate_labels(labels: AnnotationSet) -> AnnotationSet:
    for video in labels.videos.values():
        video.annotations = [
            replace(
                span, start=round(span.start, TIME_DECIMALS), end=round(span.end, TIME_DECIMALS)
            )
            for span in video.annotations
        ]
        extract_reviewed_ranges(video)
    if labels.has_sentences:
        _clip_spans(labels)
    else:
        _check_segments(labels)
        _merge_spellings(labels)
        labels = _resolve_annotation_type(labels)
    return labels


def select_subset(
    labels: AnnotationSet, subset: str | None, parameter_name: str = "subset"
) -> AnnotationSet:
    parameter = Parameter(parameter_name)
    subset_names = sorted({video.subset or "" for video in labels.videos.values()})
    listing = ", ".join(map(repr, subset_names[:20]))
    if subset is None:
        if len(subset_names) > 1:
            raise InputError(
                f"{labels.path} has the subsets {listing}; choose one with ", parameter
            )
        return labels
    videos = {
        name: video
        for name, video in labels.videos.items()
        if (video.subset or "").casefold() == subset.casefold()
    }
    if not videos:
        problem = f"{labels.path} has no subset {subset!r}; it has "
        if any(subset_names):
            raise InputError(problem + listing)
        raise InputError(problem + "none, so remove ", parameter)
    if unassigned := [video for video in labels.videos.values() if not video.subset]:
        logger.warning(
            "ignored %d videos that have no subset (first: %s)",
            *(len(unassigned), unassigned[0].source_location),
        )
    return replace(labels, videos=videos)


def _clip_spans(labels: AnnotationSet) -> None:
    """Clip spans to their video, and drop empty ones. Public grounding data sets have both."""
    skipped = []
    for video in labels.videos.values():
        duration, retained = video.duration or math.inf, []
        for annotation in video.annotations:
            if annotation.start >= min(annotation.end, duration):
                skipped.append(annotation)
            else:
                retained.append(replace(annotation, end=min(annotation.end, duration)))
        video.annotations = retained
    if skipped:
        logger.warning(
            "skipped %d spans that are reversed, empty or after their video's end (first: %s)",
            *(len(skipped), skipped[0].source_location),
        )


def _check_segments(labels: AnnotationSet) -> None:
    for annotation in labels.annotations:
        if annotation.end < annotation.start:
            raise InputError(
                f"{annotation.source_location}: the segment ends at {annotation.end:g}, before "
                f"its start at {annotation.start:g}; correct it or remove it"
            )
    if (class_count := len(labels.class_names)) > MAX_LABELS:
        raise InputError(
            f"{labels.path}: {class_count:,} different labels exceed the limit of {MAX_LABELS:,}; "
            "if they are sentences, name their column `sentence`"
        )


def _resolve_annotation_type(labels: AnnotationSet) -> AnnotationSet:
    """Derive the type from the annotations, because any format can give a point as a span."""
    click_count = sum(annotation.is_click for annotation in labels.annotations)
    if 0 < click_count < len(labels.annotations):
        return replace(labels, annotation_type="clicks and segments")
    if not labels.annotations:
        return labels
    return replace(labels, annotation_type="clicks" if click_count else "segments")


def _merge_spellings(labels: AnnotationSet) -> None:
    """Replace labels that differ only in case or spacing with their most frequent spelling."""
    spellings_by_key: dict[str, str] = {}
    canonical_labels = {
        label: spellings_by_key.setdefault(get_label_key(label), label)
        for label, _ in Counter(annotation.label for annotation in labels.annotations).most_common()
    }
    if len(spellings_by_key) == len(canonical_labels):
        return
    for label, canonical_label in canonical_labels.items():
        if label != canonical_label:
            logger.warning("%s: read the label %r as %r", labels.path, label, canonical_label)
    for video in labels.videos.values():
        video.annotations = [
            replace(annotation, label=canonical_labels[annotation.label])
            for annotation in video.annotations
        ]

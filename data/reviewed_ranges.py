"""The parts of a video that were reviewed. Only there does the lack of a label mean background."""

from collections.abc import Iterable

from tvdeploy.runtime.errors import InputError

from .annotations import AnnotatedVideo, AnnotationSet, Range, get_label_key
from .predictions import Predictions

REVIEWED_LABEL = "(reviewed)"  # A table's rows with this label are ranges, and no actions.


def merge_ranges(ranges: Iterable[Range]) -> list[Range]:
    """Return the union, as sorted ranges that are disjoint and not empty."""
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        elif end > start:
            merged.append((start, end))
    return merged


def subtract_ranges(ranges: list[Range], removed: Iterable[Range]) -> list[Range]:
    for first, last in removed:
        parts = (part for s, e in ranges for part in ((s, min(e, first)), (max(s, last), e)))
        ranges = merge_ranges(parts)
    return ranges


def extract_reviewed_ranges(video: AnnotatedVideo) -> None:
    """Move the annotations that are ranges to `video.reviewed`."""
    spans = [span for span in video.annotations if _is_range(span.label)]
    for span in spans:
        if span.end < span.start:
            raise InputError(f"{span.source_location}: the reviewed range ends before its start")
    if spans:
        video.reviewed = merge_ranges((span.start, span.end) for span in spans)
        video.annotations = [span for span in video.annotations if not _is_range(span.label)]


def drop_unreviewed_predictions(truth: AnnotationSet, predictions: Predictions) -> Predictions:
    """Keep the segments whose center was reviewed, or that overlap an action of their label."""
    kept = dict(predictions)
    for name, video in truth.videos.items():
        if video.reviewed is not None and name in kept and not truth.has_sentences:
            kept[name] = [
                segment
                for segment in kept[name]
                if any(
                    start <= (segment.start + segment.end) / 2 <= end
                    for start, end in video.reviewed
                )
                or any(
                    span.start <= segment.end and segment.start <= span.end
                    for span in video.annotations
                    if span.label == segment.label
                )
            ]
    return kept


def _is_range(label: str) -> bool:
    return label.startswith("(") and get_label_key(label) == REVIEWED_LABEL

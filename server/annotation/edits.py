"""The edits that the page sends. Repeating one changes nothing, so a client can retry."""

import unicodedata
from dataclasses import replace
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from tvdeploy.data.annotations import (
    AnnotatedVideo,
    Annotation,
    AnnotationSet,
    get_label_key,
    normalize_text,
)
from tvdeploy.data.reviewed_ranges import REVIEWED_LABEL, merge_ranges, subtract_ranges
from tvdeploy.data.times import MAX_SECONDS
from tvdeploy.data.video_names import normalize_video_name


def _normalize_label(text: str) -> str:
    label = normalize_text(text)
    has_control_character = any(unicodedata.category(char) in ("Cc", "Cs") for char in label)
    if has_control_character or get_label_key(label) in ("", REVIEWED_LABEL):
        raise ValueError(f"a label must be printable text other than {REVIEWED_LABEL}")
    return label


Label = Annotated[str, Field(max_length=200), AfterValidator(_normalize_label)]
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]


class Span(BaseModel):
    start: Seconds
    end: Seconds
    label: Label

    @model_validator(mode="after")
    def check_order(self) -> Self:
        if self.end < self.start:
            raise ValueError("end must not precede start")
        return self

    def create_annotation(self) -> Annotation:
        return Annotation(self.start, self.end, self.label)


class Edit(BaseModel):
    file: str  # The label file that the page shows.


class VideoEdit(Edit):
    video: Annotated[str, AfterValidator(normalize_video_name), Field(min_length=1)]
    duration: Annotated[Seconds, Field(gt=0)]
    add: list[Span] = []
    remove: list[Span] = []
    review: list[tuple[Seconds, Seconds]] = []
    unreview: list[tuple[Seconds, Seconds]] = []

    def apply_to(self, labels: AnnotationSet, name: str) -> None:
        """Edit the video that `labels` calls `name`. One that it lacks starts as unreviewed."""
        subset = get_training_subset(labels)
        video = labels.videos.setdefault(name, AnnotatedVideo(subset=subset, reviewed=[]))
        removed = {span.create_annotation() for span in self.remove}
        kept = [annotation for annotation in video.annotations if annotation not in removed]
        added = dict.fromkeys(span.create_annotation() for span in self.add)
        kept += [annotation for annotation in added if annotation not in kept]
        video.annotations = sorted(kept, key=lambda annotation: annotation.start)
        video.duration = video.duration or self.duration
        if video.reviewed is not None or self.unreview:
            reviewed = [(0.0, self.duration)] if video.reviewed is None else video.reviewed
            video.reviewed = merge_ranges([*subtract_ranges(reviewed, self.unreview), *self.review])
            if not (video.annotations or video.reviewed) and video.subset == subset:
                del labels.videos[name]


class Renaming(Edit):
    old: str
    new: Label

    def apply_to(self, labels: AnnotationSet) -> None:
        for video in labels.videos.values():
            video.annotations = [
                replace(span, label=self.new) if span.label == self.old else span
                for span in video.annotations
            ]


def get_training_subset(labels: AnnotationSet) -> str | None:
    """Return the subset that new videos join, and that the page trains on."""
    subsets = {video.subset for video in labels.videos.values()}
    if len(subsets) <= 1:
        return next(iter(subsets), None)
    return min(
        (name for name in subsets if name and name.casefold().startswith("train")), default="train"
    )

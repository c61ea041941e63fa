"""The contents of a label file, independent of its format."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

AnnotationType = Literal["clicks", "segments", "clicks and segments", "sentences"]
type Range = tuple[float, float]  # A start and an end, in seconds.


@dataclass(frozen=True, slots=True)
class Annotation:
    """A click (start equals end), a segment or a sentence's span, in seconds."""

    start: float
    end: float
    label: str
    source_location: str = field(default="", compare=False)  # The file and line, for messages.
    alternative_spans: tuple[tuple[float, float], ...] = ()  # Further ground-truth spans.

    @property
    def is_click(self) -> bool:
        return self.start == self.end


@dataclass
class AnnotatedVideo:
    source_location: str = field(default="", compare=False)
    annotations: list[Annotation] = field(default_factory=list)
    duration: float | None = None
    subset: str | None = None
    reviewed: list[Range] | None = None  # None if the whole video was.


@dataclass(frozen=True)
class AnnotationSet:
    path: Path = field(compare=False)
    annotation_type: AnnotationType
    videos: dict[str, AnnotatedVideo]

    @property
    def annotations(self) -> list[Annotation]:
        return [annotation for video in self.videos.values() for annotation in video.annotations]

    @property
    def class_names(self) -> list[str]:
        return sorted({annotation.label for annotation in self.annotations})

    @property
    def has_sentences(self) -> bool:
        return self.annotation_type == "sentences"

    def describe_counts(self) -> str:
        """Return text such as `12 clicks` or `9 clicks and 3 segments`."""
        count = len(self.annotations)
        if self.annotation_type != "clicks and segments":
            return f"{count} {self.annotation_type}"
        click_count = sum(annotation.is_click for annotation in self.annotations)
        return f"{click_count} clicks and {count - click_count} segments"

    def list_queries(self, video_name: str) -> list[str] | None:
        """Return a video's sentences, or None for clicks and segments."""
        annotations = self.videos[video_name].annotations
        return [annotation.label for annotation in annotations] if self.has_sentences else None


def normalize_text(text: str) -> str:
    """Apply NFC, strip NUL and zero-width characters, and collapse whitespace."""
    return " ".join(unicodedata.normalize("NFC", text).strip("\0\u200b\ufeff").split())


def get_label_key(label: str) -> str:
    """Return a key that is equal for spellings that differ only in case or spacing."""
    return "".join(unicodedata.normalize("NFKC", normalize_text(label)).casefold().split())

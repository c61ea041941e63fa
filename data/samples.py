"""The records of a data set: labeled videos with their feature files."""

from dataclasses import dataclass
from pathlib import Path

from tvdeploy.runtime.arrays import FloatArray
from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.feature_files import open_feature_files
from tvdeploy.runtime.features import Features, read_rows

from .annotations import Annotation, AnnotationSet, Range


@dataclass(frozen=True)
class VideoSample:
    """One labeled video. Its feature files are opened for each read, and not kept in memory."""

    name: str
    paths: tuple[Path, ...]  # One per modality.
    row_count: int
    width: int
    row_seconds: float
    annotations: list[Annotation]
    reviewed: list[Range] | None = None

    @property
    def duration(self) -> float:
        return self.row_count * self.row_seconds

    def open_features(self) -> Features:
        return open_feature_files(self.paths)

    def read_rows(self, start: int, stop: int) -> FloatArray:
        try:
            return read_rows(self.open_features(), start, stop)
        except InputError as error:
            raise error.add_context(" or ".join(map(str, self.paths))) from None


@dataclass(frozen=True)
class Dataset:
    labels: AnnotationSet
    videos: list[VideoSample]

    @property
    def width(self) -> int:
        return self.videos[0].width

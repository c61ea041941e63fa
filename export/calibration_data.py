"""The real data on which an export is verified and calibrated."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from tvdeploy.data.annotations import AnnotationSet
from tvdeploy.data.compatibility import check_modality_order, check_task
from tvdeploy.data.dataset import open_dataset
from tvdeploy.data.per_video import parse_per_video_value, resolve_number_or_path
from tvdeploy.data.samples import Dataset
from tvdeploy.data.video_files import contains_videos, index_directory, match_files
from tvdeploy.runtime.arrays import FloatArray
from tvdeploy.runtime.errors import InputError, Parameter
from tvdeploy.runtime.feature_files import open_feature_files
from tvdeploy.runtime.feature_source import check_feature_source
from tvdeploy.runtime.features import check_width, read_rows
from tvdeploy.runtime.filesystem import StrPath, to_path_list
from tvdeploy.runtime.input_files import FEATURE_SUFFIXES
from tvdeploy.runtime.manifest import Manifest, TrainingDataConfig
from tvdeploy.training.training_data import read_configured_labels
from tvdeploy.video.feature_directory import get_default_feature_directory

from .options import ExportOptions

MAX_EXAMPLE_COUNT = 256
logger = logging.getLogger(__name__)
NO_RECORDED_DATA = TrainingDataConfig(features=(), row_seconds=None, labels="")


@dataclass(frozen=True)
class Example:
    """One video's feature files, and for grounding its sentences."""

    paths: tuple[Path, ...]
    width: int
    queries: list[str] | None

    def read_rows(self, max_row_count: int) -> FloatArray:
        features = open_feature_files(self.paths)
        try:
            check_width(features, self.width)
            return read_rows(features, 0, max_row_count)
        except InputError as error:
            raise error.add_context(self.paths[0]) from None


class CalibrationData:
    """The data that `train` recorded, overridden by the options. Files are opened on demand."""

    def __init__(self, manifest: Manifest, options: ExportOptions) -> None:
        self._manifest, self._options = manifest, options
        self._recorded = manifest.data or NO_RECORDED_DATA

    @cached_property
    def feature_directories(self) -> list[Path]:
        manifest, recorded = self._manifest, self._recorded
        directories = to_path_list(self._options.features or recorded.features)
        if not self._options.features and not (directories and all(map(Path.is_dir, directories))):
            raise InputError(
                "an export is checked on real features, and the training features "
                f"({', '.join(recorded.features)}) are not here; pass ",
                Parameter("features"),
            )
        if contains_videos(directories[0]):
            directories = [get_default_feature_directory(directories[0])]
        check_modality_order(directories, manifest)
        if manifest.row_seconds:
            check_feature_source(directories[0], manifest.backbone, manifest.row_seconds)
        return directories

    def open_validation_set(self) -> Dataset | None:
        labels = self._read_validation_labels()
        if labels is None:
            return None
        check_task(self._manifest.task, labels)
        row_seconds = (
            self._options.row_seconds or self._manifest.row_seconds or self._recorded.row_seconds
        )
        get_row_seconds = parse_per_video_value(row_seconds or 0, "row_seconds")
        return open_dataset(labels, self.feature_directories, get_row_seconds)

    def list_examples(self) -> list[Example]:
        """Return the labeled training videos if they are present, or else all feature files."""
        labels_by_video = self._read_labels_by_video()
        requires_queries = self._manifest.task.requires_queries
        if requires_queries and not labels_by_video:
            raise InputError(
                "a grounding export is checked on real sentences, and the training labels are not "
                "here or name other videos; pass ",
                Parameter("val"),
            )
        directories = self.feature_directories
        names = list(labels_by_video or index_directory(directories[0], FEATURE_SUFFIXES))
        modalities = [match_files(names, directory, FEATURE_SUFFIXES) for directory in directories]
        names = [name for name in names if all(name in paths for paths in modalities)]
        if not names:
            raise InputError(f"{self.feature_directories[0]} contains no feature files")
        return [
            Example(
                tuple(paths[name] for paths in modalities),
                self._manifest.width,
                labels_by_video[name] if requires_queries else None,
            )
            for name in names[:: len(names) // MAX_EXAMPLE_COUNT + 1]
        ]

    def _read_validation_labels(self) -> AnnotationSet | None:
        options, recorded = self._options, self._recorded
        if options.val or options.val_subset:
            path = options.val or recorded.val or recorded.labels
            return self._read_labels(path, options.val_subset, is_recorded=not options.val)
        if not recorded.val:
            return None
        if Path(recorded.val).exists():
            labels = self._read_labels(recorded.val, recorded.val_subset, is_recorded=True)
            present = match_files(labels.videos, self.feature_directories[0], FEATURE_SUFFIXES)
            if not options.features or len(present) == len(labels.videos):
                return labels
        if not options.features:
            raise InputError(
                f"the validation labels {recorded.val} are not here; pass ", Parameter("val")
            )
        logger.warning("the validation set is not here, so predictions are compared with fp32's")
        return None

    def _read_labels_by_video(self) -> dict[str, list[str]]:
        """Return the labels of the first label file that lists any video that has features."""
        options, recorded = self._options, self._recorded
        sources = [(options.val, options.val_subset, False)] if options.val else []
        if recorded.labels and Path(recorded.labels).exists():
            sources.insert(0, (recorded.labels, recorded.subset, True))
        for source in sources:
            videos = self._read_labels(*source).videos
            present_names = match_files(videos, self.feature_directories[0], FEATURE_SUFFIXES)
            labels_by_video = {
                name: [annotation.label for annotation in videos[name].annotations]
                for name in sorted(present_names)
                if videos[name].annotations
            }
            if labels_by_video:
                return labels_by_video
        return {}

    def _read_labels(self, path: StrPath, subset: str | None, is_recorded: bool) -> AnnotationSet:
        """Read labels. Those that `train` recorded default to the options that it had."""
        defaults = self._recorded if is_recorded else NO_RECORDED_DATA
        config = replace(
            defaults,
            features=tuple(map(str, self.feature_directories)),
            fps=resolve_number_or_path(self._options.fps) or defaults.fps,
            label_field=self._options.label_field or defaults.label_field,
        )
        return read_configured_labels(config, path, subset, "val_subset")

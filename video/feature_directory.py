"""A feature directory's backbone, settings, and index of source videos."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path

import msgspec

from tvdeploy.data.video_index import describe_video, read_video_index, write_video_index
from tvdeploy.runtime.dependencies import require_extra
from tvdeploy.runtime.errors import InputError, Parameter
from tvdeploy.runtime.feature_source import (
    SOURCE_FILE,
    FeatureSource,
    describe_backbone,
    read_feature_source,
)
from tvdeploy.runtime.filesystem import write_bytes_atomically
from tvdeploy.runtime.input_files import FEATURE_SUFFIXES, list_input_files
from tvdeploy.runtime.video.config import BACKBONE_FILE

from .options import DEFAULT_ROW_SECONDS, BackboneOptions, get_recorded_name

logger = logging.getLogger(__name__)


def get_default_feature_directory(video_directory: Path) -> Path:
    """Return the directory in which `train` caches the features of `video_directory`."""
    resolved = video_directory.resolve()
    return resolved.with_name(f"{resolved.name}-features")


def open_feature_directory(
    directory: Path, row_seconds: float | None, options: BackboneOptions
) -> FeatureSource:
    """Return the directory's settings. For a new one, convert the backbone and record them.

    Raises:
        InputError: The directory has features from other settings, or from another extractor.
    """
    source = read_feature_source(directory)
    if source is None:
        return _initialize_directory(directory, row_seconds or DEFAULT_ROW_SECONDS, options)
    preprocessing = source.backbone.preprocessing
    is_conflicting = {
        "row_seconds": row_seconds and not math.isclose(row_seconds, source.row_seconds),
        "backbone": options.backbone
        and get_recorded_name(options.backbone) != source.backbone.name,
        "roi": options.roi and options.roi != preprocessing.roi,
        "image_size": options.image_size and options.image_size != preprocessing.image_size,
    }
    for name in filter(is_conflicting.get, is_conflicting):
        raise InputError(
            f"{directory} has features of {describe_backbone(source.backbone)}, at "
            f"{source.row_seconds:g} seconds per row, which conflicts with ",
            Parameter(name),
            "; keep those settings, or remove or rename that directory",
        )
    if not preprocessing.supports_gpu:
        logger.warning(
            "%s is from release 0.1.0, and keeps its center crop; remove or rename it to use the "
            "whole frame",
            directory,
        )
    return source


def claim_feature_files(
    directory: Path, video_paths: Mapping[Path, Path]
) -> dict[Path, InputError]:
    """Record the video of each feature file, and delete the file if it is stale.

    Returns:
        An error for each feature file that is not claimed, as it belongs to another video.
    """
    index, errors = read_video_index(directory), {}
    updated = dict(index)
    for feature_path, video_path in video_paths.items():
        try:
            video = describe_video(video_path)
        except OSError as error:
            errors[feature_path] = InputError(
                f"{video_path}: {error.strerror.lower() if error.strerror else error}"
            )
            continue
        recorded = index.get(feature_path, video)
        if (
            feature_path.exists()
            and recorded.digest != video.digest
            and recorded.path != video.path
        ):
            errors[feature_path] = InputError(
                f"{feature_path} has the features of {recorded.path}, not of {video_path}; pass a "
                "directory that contains both videos, or choose another output"
            )
            continue
        updated[feature_path] = video
        # A feature file has its video's modification time, so an older replacement is noticed too.
        if feature_path.exists() and (
            recorded.digest != video.digest
            or abs(feature_path.stat().st_mtime - video_path.stat().st_mtime) >= 0.01
        ):
            feature_path.unlink()
    if updated != index:
        write_video_index(directory, updated)
    return errors


def _initialize_directory(
    directory: Path, row_seconds: float, options: BackboneOptions
) -> FeatureSource:
    if list_input_files(directory, FEATURE_SUFFIXES):
        raise InputError(
            f"{directory} contains features from another extractor; choose a new directory"
        )
    with require_extra("backbone"):
        from .conversion import convert_backbone

        backbone, graph = convert_backbone(options)
    source = FeatureSource(backbone=backbone, row_seconds=row_seconds)
    write_bytes_atomically(directory / BACKBONE_FILE, graph)
    write_bytes_atomically(
        directory / SOURCE_FILE, msgspec.json.format(msgspec.json.encode(source))
    )
    return source

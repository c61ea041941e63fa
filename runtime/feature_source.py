"""The record in a feature directory of the backbone and row duration that produced it."""

import math
from pathlib import Path
from typing import Any

import msgspec

from .errors import InputError, ModelError, Parameter
from .manifest import FORMAT_VERSION
from .migration import MIGRATION_ERRORS, migrate_feature_source
from .model_store import check_format_version
from .records import PositiveFloat, Record
from .video.config import Backbone

SOURCE_FILE = "tvdeploy-features.json"


class FeatureSource(Record, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    backbone: Backbone
    row_seconds: PositiveFloat


def find_feature_directory(feature_path: Path) -> Path:
    """Return the nearest directory above a feature file that has a record, or else its own."""
    parents = feature_path.absolute().parents
    return next((parent for parent in parents if (parent / SOURCE_FILE).is_file()), parents[0])


def read_feature_source(directory: Path) -> FeatureSource | None:
    """Return the directory's record, or None for features from another extractor."""
    path = directory / SOURCE_FILE
    if not path.is_file():
        return None
    try:
        body = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        if check_format_version(body, path) == 1:
            body = migrate_feature_source(body)
        return msgspec.convert(body, FeatureSource)
    except ModelError:
        raise
    except (msgspec.DecodeError, RecursionError, *MIGRATION_ERRORS) as error:
        raise InputError(
            f"{path} is corrupted ({error}); run `tvdeploy features` into a new directory"
        ) from None


def check_feature_source(directory: Path, backbone: Backbone | None, row_seconds: float) -> None:
    """Raise `InputError` if the directory's record disagrees with the model's settings."""
    source = read_feature_source(directory)
    if source is None:
        return
    if backbone is not None and source.backbone != backbone:
        raise InputError(
            f"{directory}: these features come from another backbone or preprocessing "
            f"({describe_backbone(source.backbone)}) than the model's "
            f"({describe_backbone(backbone)}); pass the videos instead"
        )
    if not math.isclose(source.row_seconds, row_seconds):
        raise InputError(
            f"{directory}: these features have {source.row_seconds:g} seconds per row, not "
            f"{row_seconds:g}; extract them again, or pass ",
            Parameter("row_seconds", source.row_seconds),
        )


def describe_backbone(backbone: Backbone) -> str:
    return f"{backbone.name} on {backbone.preprocessing.describe_input()}"

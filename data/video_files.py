"""Matches the videos that a label file names to files in a directory."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from tvdeploy.runtime.errors import InputError, Parameter, suggest_close_match
from tvdeploy.runtime.feature_files import CONVERSION_ADVICE
from tvdeploy.runtime.input_files import (
    FEATURE_SUFFIXES,
    VIDEO_SUFFIXES,
    is_feature_file,
    list_input_files,
    walk_files,
)

from .annotations import AnnotationSet
from .video_names import NameMatcher, normalize_video_name

logger = logging.getLogger(__name__)


def contains_videos(directory: Path) -> bool:
    """Return whether the directory's shallowest input files are all videos."""
    paths = walk_files(directory, FEATURE_SUFFIXES + VIDEO_SUFFIXES)
    min_depth = min((len(path.parts) for path in paths), default=0)
    return bool(paths) and not any(
        is_feature_file(path) for path in paths if len(path.parts) == min_depth
    )


def index_directory(directory: Path, suffixes: Sequence[str]) -> dict[str, Path]:
    """Return a directory's files by video name, normalized as in a label file."""
    paths: dict[str, Path] = {}
    for stem, path in list_input_files(directory, suffixes).items():
        if paths.setdefault(name := normalize_video_name(stem), path) != path:
            raise InputError(f"{paths[name]} and {path} are both video {name!r}; rename one")
    return paths


def match_files(
    names: Collection[str], directory: Path, suffixes: Sequence[str]
) -> dict[str, Path]:
    """Return the file of each video that has one."""
    paths = index_directory(directory, suffixes)
    return {name: paths[match] for name, match in NameMatcher(paths).match_names(names).items()}


def find_labeled_files(
    labels: AnnotationSet, directory: Path, suffixes: Sequence[str]
) -> dict[str, Path]:
    """Return the file of each labeled video, and raise `InputError` if one has none."""
    paths = match_files(labels.videos, directory, suffixes)
    if missing_names := [name for name in labels.videos if name not in paths]:
        name, other_count = missing_names[0], len(missing_names) - 1
        for path in walk_files(directory, [*CONVERSION_ADVICE]):
            if path.stem == name.rpartition("/")[2]:
                raise InputError(f"{path}: {CONVERSION_ADVICE[path.suffix.lower()]}")
        others = f" ({other_count} more are missing)" if other_count else ""
        suggestion = suggest_close_match(name, index_directory(directory, suffixes))
        advice = (
            (" train leaves such videos out with ", Parameter("skip_missing", True))
            if paths
            else ()
        )
        archives = [] if paths else walk_files(directory, (".h5", ".hdf5", ".pt", ".pkl"))[:1]
        raise InputError(
            f"{labels.videos[name].source_location}: video {name!r} has no file such as "
            f"{directory / name}{suffixes[0]}{others}.{suggestion}",
            *advice,
            *(
                f" There is {path}, but {CONVERSION_ADVICE[path.suffix.lower()]}"
                for path in archives
            ),
        )
    return {name: paths[name] for name in labels.videos}


def drop_missing_videos(labels: AnnotationSet, directories: Sequence[Path]) -> AnnotationSet:
    """Keep the videos that have a file in every directory. If none has, keep all."""
    suffixes = VIDEO_SUFFIXES if contains_videos(directories[0]) else FEATURE_SUFFIXES
    names: Collection[str] = labels.videos
    for directory in directories:
        names = match_files(names, directory, suffixes)
    present = replace(labels, videos={name: labels.videos[name] for name in names})
    if not present.annotations:
        return labels
    if missing := [name for name in labels.videos if name not in names]:
        logger.warning(
            "skipped %d of %d videos, which have no file (first: %r)",
            len(missing),
            len(labels.videos),
            missing[0],
        )
    return present

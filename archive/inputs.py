"""Expands the files and directories that a batch job is given."""

import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.feature_files import CONVERSION_ADVICE
from tvdeploy.runtime.filesystem import OneOrMorePaths, to_path_list
from tvdeploy.runtime.input_files import (
    FEATURE_SUFFIXES,
    VIDEO_SUFFIXES,
    index_by_video_name,
    walk_files,
)
from tvdeploy.runtime.manifest import Manifest
from tvdeploy.runtime.records import compute_digest


class Fingerprint(NamedTuple):
    """Identifies an input, so that a resumed run can tell whether it has changed."""

    path_digest: str
    state: str  # Sizes, modification times and the row duration.


class VideoInput(NamedTuple):
    paths: tuple[Path, ...]  # One per modality.
    row_seconds: float | None

    def __str__(self) -> str:
        return os.fspath(self.paths[0])

    def compute_fingerprint(self) -> Fingerprint | None:
        """Return None if a file does not exist."""
        if not all(path.exists() for path in self.paths):
            return None
        states = [f"{stat.st_size}:{stat.st_mtime:.3f}" for stat in map(Path.stat, self.paths)]
        path_digest = compute_digest(str(self.paths[0].resolve()))[:8]
        return Fingerprint(path_digest, " ".join([*states, str(self.row_seconds or "")]).strip())


def expand_inputs(inputs: OneOrMorePaths, suffixes: Sequence[str]) -> dict[str, Path]:
    """Return files by video name. A directory expands to its files with one of `suffixes`."""
    paths: list[tuple[Path, Path]] = []
    for path in to_path_list(inputs):
        if not path.is_dir():
            paths.append((path, path.parent))
        elif expanded := walk_files(path, suffixes):
            paths += [(file, path) for file in expanded]
        else:
            others = (
                walk_files(path, [*CONVERSION_ADVICE])[:1]
                if FEATURE_SUFFIXES[0] in suffixes
                else []
            )
            raise InputError(
                f"{path} contains no {', '.join(suffixes[:4])} files",
                *(
                    f". There is {file}, but {CONVERSION_ADVICE[file.suffix.lower()]}"
                    for file in others
                ),
            )
    if not paths:
        raise InputError("no input was specified")
    return index_by_video_name(paths)


def group_modalities(inputs: OneOrMorePaths, manifest: Manifest) -> dict[str, tuple[Path, ...]]:
    """Return each video's files. A model with several modalities can take an input for each."""
    suffixes = FEATURE_SUFFIXES + (VIDEO_SUFFIXES if manifest.backbone else ())
    paths = to_path_list(inputs)
    if len(paths) == len(manifest.data.features if manifest.data else ()) > 1:
        modalities = [expand_inputs(path, suffixes) for path in paths]
        if any(modalities[0].keys() & other.keys() for other in modalities[1:]):
            from tvdeploy.data.compatibility import check_modality_order

            directories = [path if path.is_dir() else path.parent for path in paths]
            check_modality_order(directories, manifest)
            return {
                name: tuple(
                    files.get(name, directory / f"{name}.npy")
                    for files, directory in zip(modalities, directories, strict=True)
                )
                for name in chain(*modalities)
            }
    return {name: (path,) for name, path in expand_inputs(paths, suffixes).items()}

"""Access to the files of a model's artifacts, verified against the manifest's checksums."""

import hashlib
import mmap
import os
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .errors import CorruptModelError, ModelError
from .filesystem import compute_file_sha256
from .manifest import MANIFEST_FILE, WEIGHTS_FILE, Artifact, Manifest


class PinnedFile:
    """An open file descriptor, which stays readable after a `chdir` or the file's deletion."""

    def __init__(self, path: Path, sha256: str) -> None:
        self._path, self._sha256 = path, sha256
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def read_bytes(self) -> bytes:
        """Return the verified content, or raise `CorruptModelError`."""
        content = b""
        if os.fstat(self._descriptor).st_size:
            # Unlike `read`, a mapping does not use the file offset, which forked processes share.
            with mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ) as mapping:
                content = mapping[:]
        _check_sha256(self._path, hashlib.sha256(content).hexdigest(), self._sha256)
        return content


@dataclass(frozen=True)
class ModelFiles:
    """The files of some artifacts, by name. The first artifact that lists a name provides it."""

    artifacts: tuple[tuple[Path, Artifact], ...]  # Each with its parent directory.

    @classmethod
    def from_artifacts(cls, parent_directory: Path, *artifacts: Artifact) -> Self:
        return cls(tuple((parent_directory, artifact) for artifact in artifacts))

    def __contains__(self, name: str) -> bool:
        return any(name in artifact.files for _, artifact in self.artifacts)

    def __or__(self, fallback: ModelFiles) -> ModelFiles:
        return ModelFiles(self.artifacts + fallback.artifacts)

    def pin_file(self, name: str) -> PinnedFile:
        return PinnedFile(*self._resolve_file(name))

    def read_bytes(self, name: str) -> bytes:
        return self.pin_file(name).read_bytes()

    def verify_path(self, name: str) -> Path:
        """Return the path of a file after verifying its checksum."""
        path, sha256 = self._resolve_file(name)
        _check_sha256(path, compute_file_sha256(path), sha256)
        return path

    def _resolve_file(self, name: str) -> tuple[Path, str]:
        for parent_directory, artifact in self.artifacts:
            if name not in artifact.files:
                continue
            path = parent_directory / artifact.directory / name
            if not path.resolve().is_relative_to(parent_directory.resolve()):
                raise ModelError(
                    f"{path} links to a file outside the model directory; copy the file itself"
                )
            if not path.is_file():
                raise ModelError(f"{path} is missing; copy the model directory again")
            return path, artifact.files[name]
        manifest_path = self.artifacts[-1][0] / MANIFEST_FILE
        raise CorruptModelError.for_file(manifest_path, f"it does not list {name}")


def get_trained_files(model_directory: Path, manifest: Manifest) -> ModelFiles:
    return ModelFiles.from_artifacts(model_directory, manifest.trained)


def check_weights(model_directory: Path, manifest: Manifest) -> None:
    """Verify the weights if they exist. Inference does not read them, so they may be deleted."""
    if (model_directory / manifest.trained.directory / WEIGHTS_FILE).exists():
        get_trained_files(model_directory, manifest).verify_path(WEIGHTS_FILE)


def _check_sha256(path: Path, actual: str, expected: str) -> None:
    if actual != expected:
        raise CorruptModelError.for_file(path, "its SHA-256 is not the one in the manifest")

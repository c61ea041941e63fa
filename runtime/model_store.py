"""Reads and atomically updates a model directory.

Artifacts are immutable. A new one is built in a staging directory and renamed to a unique name, so
replacing the manifest is the single step that commits a change.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from .errors import CorruptModelError, ModelError, Parameter
from .filesystem import compute_file_sha256, lock_directory, sync_file, write_bytes_atomically
from .limits import MAX_MANIFEST_BYTES
from .manifest import FORMAT_VERSION, MANIFEST_FILE, Artifact, Manifest
from .migration import MIGRATION_ERRORS, migrate_manifest
from .records import compute_digest

STAGING_DIRECTORY = ".staging"
ARTIFACT_NAME = re.compile(r"(trained|(onnx|trt)-(fp32|fp16|int8))-[0-9a-f]{8}")


def read_manifest(model_directory: Path) -> Manifest:
    """Read and validate the manifest, migrating an earlier format.

    Raises:
        ModelError: The manifest is missing, is corrupted, or has a newer format.
    """
    path = model_directory / MANIFEST_FILE
    if not path.is_file():
        raise ModelError(
            f"{model_directory}: no model here ({MANIFEST_FILE} is missing); run `tvdeploy train`, "
            "or specify the directory with ",
            Parameter("model"),
        )
    if path.is_symlink() or path.stat().st_size > MAX_MANIFEST_BYTES:
        raise CorruptModelError.for_file(path, "it is a symlink, or too large")
    try:
        body = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        version = check_format_version(body, path)
        if body.pop("checksum", None) != compute_digest(body):
            raise CorruptModelError.for_file(path, "its checksum differs")
        return msgspec.convert(migrate_manifest(body) if version == 1 else body, Manifest)
    except ModelError:
        raise
    except (msgspec.DecodeError, RecursionError, *MIGRATION_ERRORS) as error:
        raise CorruptModelError.for_file(path, str(error)) from None


def check_format_version(body: dict[str, Any], path: Path) -> int:
    """Return a stored record's format version, and raise `ModelError` if it is too new."""
    version = body.get("format_version", 1)
    if version > FORMAT_VERSION:
        raise ModelError(
            f"{path}: format version {version} is newer than this tvdeploy reads "
            f"({FORMAT_VERSION}); upgrade tvdeploy"
        )
    return version


@contextmanager
def lock_model_directory(model_directory: Path) -> Iterator[None]:
    """Exclude other writers, and delete whatever is still staged when the block exits."""
    with lock_directory(model_directory):
        try:
            yield
        finally:
            shutil.rmtree(model_directory / STAGING_DIRECTORY, ignore_errors=True)


def create_staging_directory(model_directory: Path, artifact_name: str) -> Path:
    """Create an empty directory to build an artifact in. The caller must have the lock."""
    directory = model_directory / STAGING_DIRECTORY / f"{artifact_name}-{os.urandom(4).hex()}"
    directory.mkdir(parents=True)
    return directory


def describe_artifact(staging_directory: Path) -> Artifact:
    files = {path.name: compute_file_sha256(path) for path in sorted(staging_directory.iterdir())}
    return Artifact(directory=staging_directory.name, files=files)


def commit_manifest(model_directory: Path, manifest: Manifest) -> None:
    """Move the manifest's staged artifacts into the directory, write it, and delete the others."""
    names = {manifest.trained.directory, *(entry.artifact.directory for entry in manifest.exports)}
    for name in names:
        staging_directory = model_directory / STAGING_DIRECTORY / name
        if staging_directory.is_dir():
            for path in staging_directory.iterdir():
                sync_file(path)
            staging_directory.rename(model_directory / name)
    body = msgspec.json.decode(msgspec.json.encode(manifest))
    content = msgspec.json.format(msgspec.json.encode({**body, "checksum": compute_digest(body)}))
    write_bytes_atomically(model_directory / MANIFEST_FILE, content + b"\n")
    for path in model_directory.iterdir():
        if ARTIFACT_NAME.fullmatch(path.name) and path.name not in names:
            shutil.rmtree(path, ignore_errors=True)

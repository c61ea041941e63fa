"""Atomic file writes, directory locks and file checksums."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import ModelError

StrPath = str | os.PathLike[str]
OneOrMorePaths = StrPath | Iterable[StrPath]
LOCK_FILE = ".lock"
GENERATOR_NAME = "tvdeploy timeline"  # Marks plots and reports as outputs that may be replaced.


def to_path_list(paths: OneOrMorePaths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def compute_file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block raises no exception."""
    temporary_path = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        yield temporary_path
        sync_file(temporary_path)
        if path.exists():
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def write_bytes_atomically(path: Path, content: bytes) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_output_file(path: Path, content: bytes) -> None:
    """Write to a user-specified path. A symlink, pipe or device is written to, not replaced."""
    if path.is_symlink() or (path.exists() and not path.is_file()):
        path.write_bytes(content)
    else:
        write_bytes_atomically(path, content)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, lock it against other writers, and delete stale temporary files.

    Raises:
        ModelError: Another process or thread has the lock.
    """
    import filelock

    directory.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(directory / LOCK_FILE)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise ModelError(
            f"{directory}: another tvdeploy command holds its lock; wait for it to finish"
        ) from None
    try:
        for stale_path in directory.glob(".*.partial"):
            stale_path.unlink()
        yield
    finally:
        lock.release()

"""Applies each edit to the label file as it is now, so that no other writer's edit is lost."""

import codecs
import copy
import re
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from tvdeploy.data.annotations import AnnotationSet
from tvdeploy.data.label_sources import get_edited_copy_path
from tvdeploy.data.reading import read_all_labels
from tvdeploy.data.writing import format_label_csv
from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.filesystem import write_bytes_atomically

# A table with any other column has content that a rewrite would lose.
OWN_HEADER_PATTERN = re.compile(rb"video,(start,end|time),label(,video_duration)?(,subset)?")


class LabelStore:
    """Thread-safe. Edits go to `path`: `source` if it is our own table, and else a CSV copy."""

    def __init__(
        self, source: Path, fps: str | None = None, label_field: str | None = None
    ) -> None:
        self.source = self.path = source.resolve()
        self._source_options, self._lock = (fps, label_field), threading.RLock()
        self._revision, self._labels = "", AnnotationSet(source, "segments", {})
        if not self.source.parent.is_dir():
            raise InputError(f"{source}: its directory does not exist")
        if not (source.exists() or source.suffix.lower() == ".csv"):
            raise InputError(f"{source} does not exist; a new label file must end in .csv")
        if (copy_path := get_edited_copy_path(self.source)).exists():
            self.path = copy_path
            if source.exists() and source.stat().st_mtime > copy_path.stat().st_mtime:
                raise InputError(
                    f"{source} changed after its labels were copied to {copy_path.name}; pass "
                    "that copy to continue it, or remove it to start again"
                )
        elif not _is_own_table(self.source) or (fps and _has_frame_numbers(self.source, fps)):
            self.path = copy_path
        self.read_labels()

    def read_labels(self) -> tuple[AnnotationSet, str]:
        """Return the labels, which must not be modified, and text that changes when they do."""
        with self._lock:
            path = self.path if self.path.exists() else self.source
            if (revision := _get_revision(path)) != self._revision:
                self._labels, self._revision = self._read_file(path), revision
            return self._labels, self._revision

    def _read_file(self, path: Path) -> AnnotationSet:
        if _is_empty(path):
            if self._labels.videos:  # An editor may be in the middle of saving it.
                raise InputError(f"{path} is now empty or missing; restore it, or restart")
            return AnnotationSet(path, "segments", {})
        labels = read_all_labels(path, *(None, None) if path == self.path else self._source_options)
        if labels.has_sentences:
            raise InputError(f"{path} contains sentences; annotate edits clicks and segments")
        return labels

    def edit_labels(self, apply_edit: Callable[[AnnotationSet], None]) -> None:
        """Save an edit. It may assign the videos' fields, but not modify their lists."""
        with self._lock, FileLock(self.path.with_name(f".{self.path.name}.lock")):
            labels, path = self.read_labels()[0], self.path
            if not _is_own_table(path):
                raise InputError(f"{path} has columns that saving would lose; remove them")
            labels = replace(
                labels, videos={name: copy.copy(video) for name, video in labels.videos.items()}
            )
            apply_edit(labels)
            write_bytes_atomically(path, format_label_csv(labels).encode())
            self._labels, self._revision = labels, _get_revision(path)


def _is_own_table(path: Path) -> bool:
    if not path.exists():
        return True
    if path.is_dir() or path.suffix.lower() != ".csv":
        return False
    with path.open("rb") as file:
        line = file.readline(200).removeprefix(codecs.BOM_UTF8)
    header = b",".join(cell.strip(b'" \r\n') for cell in re.split(rb"[,;\t]", line))
    return not line or bool(OWN_HEADER_PATTERN.fullmatch(header))


def _is_empty(path: Path) -> bool:
    return not path.exists() or (path.is_file() and not path.stat().st_size)


def _has_frame_numbers(path: Path, fps: str) -> bool:
    return not _is_empty(path) and read_all_labels(path, fps) != read_all_labels(path)


def _get_revision(path: Path) -> str:
    status = path.stat() if path.exists() else None
    return f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}" if status else "new"

"""Finds video and feature files, and derives video names from their paths."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from .errors import InputError
from .manifest import MANIFEST_FILE

FEATURE_SUFFIXES = (".npy", ".npz")
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg"),
    *(".ts", ".mts", ".m2ts", ".wmv", ".asf", ".flv", ".3gp", ".ogv"),
    *(".mxf", ".vob", ".dv", ".y4m", ".m2v", ".h264", ".264", ".h265", ".265", ".hevc"),
)


def is_feature_file(path: Path) -> bool:
    return path.suffix.lower() in FEATURE_SUFFIXES


def walk_files(directory: Path, suffixes: Sequence[str]) -> list[Path]:
    """Return the files with one of `suffixes` at any depth, except hidden ones and a model's."""
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory")

    def raise_error(error: OSError) -> None:
        raise error

    paths = []
    for parent, subdirectories, names in directory.walk(on_error=raise_error, follow_symlinks=True):
        resolved = parent.resolve()
        is_cycle = parent != directory and any(
            resolved == ancestor.resolve() for ancestor in parent.parents
        )
        if is_cycle or (
            MANIFEST_FILE in names and any(n.startswith("trained-") for n in subdirectories)
        ):
            subdirectories.clear()
            continue
        subdirectories[:] = [
            name for name in subdirectories if not name.startswith((".", "__MACOSX"))
        ]
        paths += [
            parent / name
            for name in names
            if not name.startswith(".") and Path(name).suffix.lower() in suffixes
        ]
    return sorted(paths)


def list_input_files(directory: Path, suffixes: Sequence[str]) -> dict[str, Path]:
    """Return the result of `walk_files`, keyed by video name."""
    return index_by_video_name((path, directory) for path in walk_files(directory, suffixes))


def index_by_video_name(paths: Iterable[tuple[Path, Path]]) -> dict[str, Path]:
    """Key each path by its name relative to the directory paired with it. Names must differ."""
    import unicodedata

    paths_by_name: dict[str, Path] = {}
    for path, directory in paths:
        stem = (path.relative_to(directory).parent / path.stem).as_posix()
        name = strip_media_suffixes(unicodedata.normalize("NFC", stem))
        if paths_by_name.setdefault(name, path) != path:
            other = paths_by_name[name]
            advice = ", or pass a directory that contains both" * (other.parent != path.parent)
            raise InputError(f"{other} and {path} are both video {name!r}; rename one{advice}")
    return paths_by_name


def strip_media_suffixes(name: str) -> str:
    """Remove video and feature file extensions from a video's name."""
    stem, dot, suffix = name.rpartition(".")
    extension = f"{dot}{suffix}".lower()
    # A numeric extension such as .264 is as likely to be part of a name, as in `take_12.264`.
    has_media_suffix = extension in FEATURE_SUFFIXES + VIDEO_SUFFIXES and not suffix.isdigit()
    return strip_media_suffixes(stem) if stem and has_media_suffix and len(name) < 300 else name

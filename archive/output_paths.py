"""Checks, before any work starts, that no output would overwrite a protected file."""

import re
from collections.abc import Iterable
from pathlib import Path

from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.filesystem import GENERATOR_NAME, StrPath
from tvdeploy.runtime.input_files import FEATURE_SUFFIXES, VIDEO_SUFFIXES
from tvdeploy.runtime.manifest import MANIFEST_FILE
from tvdeploy.runtime.model_store import read_manifest

SIGNATURE_BYTES = 1 << 14  # At each end of a file. A PDF has its metadata near the end.
OUTPUT_PATTERN = re.compile(
    rb"""
    \{"version":\ "tvdeploy" | \{"results":\ \{(?:\}|"[^\n]*?":\ \[(?:\]|\{"segment"))
    | \{"video":\ "[^\n]*?",\ "segments":\ \[
    | video,start,end,label,score\n | video\ +start\ +end\ +label\ +score\n
    | video\ +label\ +count\ +total\ +mean\n | WEBVTT\n\nNOTE\ tvdeploy\n
    | \{"(?:primary_metric|metrics)":\  | \ +(?:mAP@|R1@|recall\ )
    """,
    re.VERBOSE,
)


def check_output_paths(
    outputs: Iterable[StrPath | None],
    inputs: Iterable[StrPath | None],
    model_directory: Path,
    resumed: StrPath | None = None,
) -> None:
    """Reject unsafe outputs. The content of `resumed` is left to its writer to check."""
    output_paths = [Path(output) for output in outputs if output]
    if len({path.resolve() for path in output_paths}) < len(output_paths):
        raise InputError("two outputs name one file; choose a different path for each")
    input_paths = [Path(name) for name in inputs if name]
    for path in output_paths:
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"{path}: not a file in a directory that exists")
        if _is_any_file(path, input_paths):
            raise InputError(f"{path} is an input too; choose another path")
        if path.suffix.lower() in FEATURE_SUFFIXES + VIDEO_SUFFIXES:
            raise InputError(f"{path} is named like features or a video; choose another path")
        if _is_any_file(path, _list_protected_paths(model_directory)):
            raise InputError(f"{path} belongs to the model or its labels; choose another path")
        if path.is_file() and path != Path(resumed or "") and not _is_earlier_output(path):
            raise InputError(
                f"{path} exists, and is not an output of tvdeploy; choose another path"
            )


def _is_earlier_output(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(SIGNATURE_BYTES)
        file.seek(max(path.stat().st_size - SIGNATURE_BYTES, 0))
        return bool(
            not head or OUTPUT_PATTERN.match(head) or GENERATOR_NAME.encode() in head + file.read()
        )


def _is_any_file(path: Path, candidates: Iterable[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in candidates)


def _list_protected_paths(model_directory: Path) -> list[Path]:
    if not (model_directory / MANIFEST_FILE).exists():
        return []
    data = read_manifest(model_directory).data
    label_paths = [Path(name) for name in (data.labels, data.val) if name] if data else []
    return [model_directory / MANIFEST_FILE, *model_directory.glob("*/*"), *label_paths]

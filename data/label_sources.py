"""Opens a label file, a workbook or a directory of them, and merges what each part contains."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.filesystem import StrPath
from tvdeploy.runtime.input_files import walk_files

from .annotations import AnnotatedVideo, AnnotationSet
from .formats import FORMATS
from .formats.label_file import LabelFile
from .text_files import read_text
from .video_names import shorten_absolute_names
from .workbooks import read_sheets

LABEL_SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    ".json",
    ".jsonl",
    ".xlsx",
    ".boris",
    ".eaf",
    ".xml",
    ".srt",
    ".vtt",
)
UNREADABLE_WORKBOOK_SUFFIXES = (".xls", ".ods", ".numbers")


def get_edited_copy_path(source: Path) -> Path:
    """Return the file in which `annotate` saves its edits of another tool's labels."""
    return source.with_name(f"{source.name}.tvdeploy.csv")


def read_label_source(
    path: Path, fps: float | StrPath | None, label_field: str | None
) -> AnnotationSet:
    parts = []
    for file in _iterate_files(path, fps, label_field):
        if not file.head:
            raise InputError(f"{file.path} is empty")
        parts.append(
            next(format for format in FORMATS if format.matches_file(file)).read_file(file)
        )
    if not parts:
        raise InputError(f"{path} contains no labels")
    names = shorten_absolute_names({name: None for part in parts for name in part.videos})
    videos: dict[str, AnnotatedVideo] = {}
    for part in parts:
        if part.has_sentences != parts[0].has_sentences:
            raise InputError(
                f"only one of {parts[0].path} and {part.path} contains sentences; keep one kind"
            )
        for name, video in part.videos.items():
            _merge_video(videos.setdefault(names[name], video), video, names[name])
    return AnnotationSet(path, parts[0].annotation_type, videos)


def _iterate_files(
    path: Path, fps: float | StrPath | None, label_field: str | None
) -> Iterator[LabelFile]:
    paths = [path]
    if is_directory := path.is_dir():
        suffixes = LABEL_SUFFIXES + UNREADABLE_WORKBOOK_SUFFIXES
        paths = [file for file in walk_files(path, suffixes) if _is_label_file(file, fps)]
    for file_path in paths:
        stem = file_path.relative_to(path).with_suffix("").as_posix() if is_directory else None
        file, suffix = LabelFile(file_path, "", fps, label_field, stem), file_path.suffix.lower()
        if suffix in UNREADABLE_WORKBOOK_SUFFIXES:
            raise InputError(
                f'{file_path}: this workbook cannot be read; save it as .xlsx or "CSV UTF-8"'
            )
        if suffix != ".xlsx":
            yield replace(file, text=read_text(file_path))
            continue
        for title, text in (sheets := read_sheets(file_path)).items():
            sheet_path = Path(f"{file_path}, sheet {title!r}") if len(sheets) > 1 else file_path
            yield replace(file, path=sheet_path, text=text)


def _is_label_file(path: Path, fps: float | StrPath | None) -> bool:
    """Exclude a spreadsheet's lock file, a README, the frame rates, and an edited copy's source."""
    if get_edited_copy_path(path).exists():
        return False
    is_fps_file = isinstance(fps, str | Path) and path.resolve() == Path(fps).resolve()
    return not (path.name.startswith("~$") or path.stem.lower() == "readme" or is_fps_file)


def _merge_video(merged: AnnotatedVideo, video: AnnotatedVideo, name: str) -> None:
    """Add the annotations that `merged` lacks, so that two copies of one export count once."""
    if merged is video:
        return
    if merged.subset != video.subset:
        raise InputError(
            f"{video.source_location}: video {name!r} is in two subsets; keep it in one"
        )
    merged.annotations += (Counter(video.annotations) - Counter(merged.annotations)).elements()
    merged.duration = merged.duration or video.duration

"""A feature directory's record of the video that each feature file came from."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tvdeploy.runtime.errors import InputError
from tvdeploy.runtime.feature_source import find_feature_directory
from tvdeploy.runtime.filesystem import write_bytes_atomically

VIDEO_INDEX_FILE = "tvdeploy-videos.json"  # By the feature file's relative path.
DIGEST_BLOCK_COUNT, DIGEST_BLOCK_BYTES = 8, 4096


class SourceVideo(NamedTuple):
    path: str
    digest: str  # Of its size, and of evenly spaced blocks.


def describe_video(path: Path) -> SourceVideo:
    digest = hashlib.sha256(str(size := path.stat().st_size).encode())
    with path.open("rb") as file:
        for index in range(DIGEST_BLOCK_COUNT):
            file.seek(max(size - DIGEST_BLOCK_BYTES, 0) * index // (DIGEST_BLOCK_COUNT - 1))
            digest.update(file.read(DIGEST_BLOCK_BYTES))
    return SourceVideo(str(path.resolve()), digest.hexdigest()[:16])


def read_video_index(directory: Path) -> dict[Path, SourceVideo]:
    try:  # With `json`, because msgspec rejects the surrogates of file names that are not UTF-8.
        index = json.loads((directory / VIDEO_INDEX_FILE).read_bytes())
        return {directory / name: SourceVideo(*map(str, fields)) for name, fields in index.items()}
    except FileNotFoundError, ValueError, AttributeError, TypeError:
        return {}  # The next extraction writes it again.


def write_video_index(directory: Path, index: Mapping[Path, SourceVideo]) -> None:
    body = {path.relative_to(directory).as_posix(): video for path, video in index.items()}
    write_bytes_atomically(directory / VIDEO_INDEX_FILE, json.dumps(body, indent=1).encode())


def find_source_videos(feature_paths: Sequence[Path]) -> dict[Path, Path]:
    """Return the recorded video of each feature file, if it still exists.

    Raises:
        InputError: A video has changed since its features were extracted.
    """
    index, videos = read_video_index(find_feature_directory(feature_paths[0])), {}
    for path in feature_paths:
        if (source := index.get(path.absolute())) and Path(source.path).is_file():
            if describe_video(Path(source.path)).digest != source.digest:
                raise InputError(
                    f"{source.path} has changed since {path} was extracted from it; run "
                    "`tvdeploy features` again"
                )
            videos[path] = Path(source.path)
    return videos

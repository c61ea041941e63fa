"""The videos of one directory, and how a browser can play each."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path

from fastapi import HTTPException

from tvdeploy.data.video_files import index_directory
from tvdeploy.runtime.dependencies import import_optional
from tvdeploy.runtime.input_files import VIDEO_SUFFIXES
from tvdeploy.runtime.video.decoding import CONTAINER_OPTIONS, count_video_rows, read_frame_rate

from .transcoding import count_chunk_frames

# A browser that lacks one of these codecs requests transcoding.
PLAYABLE_CODECS = {
    ".mp4": ("h264", "hevc", "vp9", "av1"),
    ".m4v": ("h264", "hevc"),
    ".mov": ("h264", "hevc"),
    ".webm": ("vp8", "vp9", "av1"),
}
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Media:
    fps: float
    duration: float
    chunk_seconds: float | None  # None if the browser plays the file itself.


class MediaLibrary:
    def __init__(self, directory: Path) -> None:
        root, paths = directory.resolve(), index_directory(directory, VIDEO_SUFFIXES)
        self.paths: dict[str, Path] = {}
        for name, path in paths.items():
            if not path.resolve().is_relative_to(root):
                logger.warning("left out %s, which links outside %s", path, directory)
            elif name.encode(errors="replace").decode() != name:
                logger.warning("left out %r; rename it, as its name is not UTF-8", str(path))
            else:
                self.paths[name] = path
        self._root = root

    def get_path(self, name: str) -> Path:
        path = self.paths.get(name)
        if not (path and path.is_file() and path.resolve().is_relative_to(self._root)):
            raise HTTPException(HTTPStatus.NOT_FOUND, f"the directory has no video {name[:80]!r}")
        return path


def inspect_video(path: Path, forces_transcoding: bool) -> Media:
    return _inspect_version(path, path.stat().st_mtime_ns, forces_transcoding)


@lru_cache(4096)
def _inspect_version(path: Path, _modification_time: int, forces_transcoding: bool) -> Media:
    fps = read_frame_rate(path)
    is_playable, duration = _probe_container(path, fps)
    is_playable &= not forces_transcoding
    if not (is_playable and duration):
        duration = float(count_video_rows(path, float(1 / fps)) / fps)
    chunk_seconds = None if is_playable else float(count_chunk_frames(fps) / fps)
    return Media(float(fps), round(duration, 3), chunk_seconds)


def _probe_container(path: Path, fps: Fraction) -> tuple[bool, float | None]:
    """Return whether a browser shows the frames at training's times, and any reliable duration."""
    av = import_optional("av", "video")
    with (
        suppress(av.FFmpegError, OSError, ValueError),  # Decoding reports the cause.
        path.open("rb") as file,
        av.open(file, container_options=CONTAINER_OPTIONS) as container,
    ):
        (stream,) = container.streams.video
        if (
            (context := stream.codec_context)
            and context.codec.canonical_name in PLAYABLE_CODECS.get(path.suffix.lower(), ())
            and context.pix_fmt in ("yuv420p", "yuvj420p")
            and container.start_time == stream.start_time == 0
        ):
            # With a variable frame rate, the header's duration can precede the last frame.
            duration = (stream.duration or 0) * stream.time_base
            return True, float(duration) if abs(duration * fps - stream.frames) <= 1 else None
    return False, None

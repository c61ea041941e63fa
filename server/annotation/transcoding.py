"""Chunks and thumbnails of any video, on demand, from the frames that training reads."""

import base64
import io
import threading
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from functools import partial
from itertools import islice, repeat
from pathlib import Path

from PIL import Image

from tvdeploy.runtime.arrays import Array
from tvdeploy.runtime.video.decoding import read_frame_rate, sample_frames
from tvdeploy.runtime.video.encoding import Mp4Writer, fit_even_size
from tvdeploy.runtime.video.rendering import FrameRenderer

CHUNK_SECONDS = 2
MAX_CHUNK_SIDE, MAX_THUMBNAIL_SIDE = 960, 160


def count_chunk_frames(fps: Fraction) -> int:
    return round(CHUNK_SECONDS * fps)


class ChunkTranscoder:
    """Keeps its decoder open for the next chunk, because any other is demuxed from the start."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next_key: tuple[Path, int] | None = None
        self._images: Iterator[Array] = iter(())

    def transcode_chunk(self, path: Path, index: int) -> bytes:
        """Return a fragmented MP4 file whose times start at 0."""
        fps, buffer = read_frame_rate(path), io.BytesIO()
        frame_count = count_chunk_frames(fps)
        with (
            self._lock,
            closing(Mp4Writer(buffer, fps, True, preset="ultrafast", crf="24")) as writer,
        ):
            if self._next_key != (path, index):
                self._images = _render_rows(
                    path, float(1 / fps), index * frame_count, MAX_CHUNK_SIDE
                )
            self._next_key = None  # An error exhausts the iterator.
            for image in islice(self._images, frame_count):
                writer.write_image(image)
            self._next_key = path, index + 1
        return buffer.getvalue()


def create_thumbnails(path: Path, step_seconds: float, first_index: int, count: int) -> list[str]:
    """Return a data URL of the frame at the midpoint of each step."""
    urls = []
    for image in islice(_render_rows(path, step_seconds, first_index, MAX_THUMBNAIL_SIDE), count):
        Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG")
        urls.append(f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}")
    return urls


def _render_rows(path: Path, row_seconds: float, start_row: int, max_side: int) -> Iterator[Array]:
    renderer = FrameRenderer(partial(fit_even_size, max_side))
    for sampled in sample_frames(path, row_seconds, start_row=start_row):
        yield from repeat(renderer.render(sampled), sampled.row_count)

"""Cuts each segment of a video into its own file."""

import math
import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from fractions import Fraction
from functools import partial
from pathlib import Path

from tvdeploy.runtime import Segment
from tvdeploy.runtime.filesystem import replace_atomically
from tvdeploy.runtime.video.decoding import read_frame_rate, sample_frames
from tvdeploy.runtime.video.encoding import Mp4Writer, fit_even_size
from tvdeploy.runtime.video.rendering import FrameRenderer

MAX_SIDE = 4096
MAX_NAME_BYTES = 80  # Of each of the video's name and the label.


def write_clips(
    video_path: Path, video_name: str, segments: Sequence[Segment], directory: Path
) -> None:
    """Encode the segments in one pass over the video, on the time base of the predictions."""
    if not segments:
        return
    *parents, stem = map(_sanitize_name, video_name.split("/"))
    (directory := directory.joinpath(*parents)).mkdir(parents=True, exist_ok=True)
    fps, renderer = read_frame_rate(video_path), FrameRenderer(partial(fit_even_size, MAX_SIDE))
    ranges: dict[Path, range] = {}  # Of frame indices.
    for segment in segments:
        name = f"{stem}_{segment.start:09.2f}-{segment.end:09.2f}_{_sanitize_name(segment.label)}"
        first = math.floor(segment.start * fps)
        path = directory / f"{name}.mp4"
        path = directory / f"{name}_{len(ranges)}.mp4" if path in ranges else path
        ranges[path] = range(first, max(math.ceil(segment.end * fps), first + 1))

    writers: dict[Path, tuple[Mp4Writer, ExitStack]] = {}
    with ExitStack() as stack:
        stop = 0
        for sampled in stack.enter_context(closing(sample_frames(video_path, float(1 / fps)))):
            start, stop, image = stop, stop + sampled.row_count, None
            for path, frames in list(ranges.items()):
                if (count := min(stop, frames.stop) - max(start, frames.start)) <= 0:
                    continue
                if path not in writers:
                    writers[path] = _open_writer(path, fps, stack)
                image = renderer.render(sampled) if image is None else image
                writers[path][0].write_image(image, count)
                if stop >= frames.stop:
                    writers.pop(path)[1].close()
                    del ranges[path]
            if not ranges:
                break


def _open_writer(path: Path, fps: Fraction, parent_stack: ExitStack) -> tuple[Mp4Writer, ExitStack]:
    """Return a writer, and the stack that finishes its file when closed."""
    stack = parent_stack.enter_context(ExitStack())
    file = stack.enter_context(stack.enter_context(replace_atomically(path)).open("wb"))
    return stack.enter_context(closing(Mp4Writer(file, fps, crf="20"))), stack


def _sanitize_name(text: str) -> str:
    """Keep letters, digits and single underscores, which are safe in any file system and shell."""
    name = re.sub(r"[^\w-]+", "_", text).strip("_-")
    return name.encode(errors="ignore")[:MAX_NAME_BYTES].decode(errors="ignore") or "_"

"""Decoding of the frames that are displayed at the midpoints of a video's rows."""

import heapq
import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

from ..dependencies import import_optional
from ..errors import InputError
from ..limits import MAX_ROWS
from .demuxing import DecodingError, Demuxer
from .selection import select_packets
from .truncation import check_duration, check_file_size

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer
    from av.video.codeccontext import VideoCodecContext
    from av.video.stream import VideoStream

# With a file object and no permitted protocol, no name or playlist can open another resource.
CONTAINER_OPTIONS = {"protocol_whitelist": "none"}
DEFAULT_FRAME_RATE, MAX_FRAME_RATE = 25, 60
MAX_FRAME_THREADS = 16  # FFmpeg warns against more.


@dataclass(frozen=True)
class SampledFrame:
    """A decoded frame and the number of consecutive rows at whose midpoints it is displayed."""

    frame: VideoFrame  # in host memory
    row_count: int
    sample_aspect_ratio: float = 1.0
    is_gpu_decoded: bool = False
    stop_row: int = 0  # In a file, the index that follows its last row.


def sample_frames(
    path: Path,
    row_seconds: float,
    *,
    start_row: int = 0,
    thread_count: int | None = None,
    gpu_index: int | None = None,
) -> Generator[SampledFrame]:
    """Decode, for each row k, the frame displayed `(k + 0.5) * row_seconds` into the file.

    Args:
        path: The video file. Closing the generator closes it.
        row_seconds: The duration of a row.
        start_row: The first row to return. Past the end, the result is the last frame with no rows.
        thread_count: The number of software decoding threads. None lets FFmpeg choose.
        gpu_index: The CUDA device on which to try NVDEC first. None decodes in software.

    Returns:
        The sampled frames in presentation order. A video has at least one row.

    Raises:
        InputError: The file is unreadable, corrupt, truncated, longer than `MAX_ROWS` rows, or
            has no video stream.
    """
    av = import_optional("av", "video")
    # A failed attempt is resumed by the next, so only a full software decode rejects a stream.
    attempts: list[tuple[int | None, bool]] = [(None, True), (None, False)]
    if gpu_index is not None:
        attempts.insert(0, (gpu_index, True))
    next_row = start_row
    for device_index, allows_skipping in attempts:
        samples = _sample_file(
            path, row_seconds, next_row, thread_count, device_index, allows_skipping
        )
        try:
            with closing(samples):
                for sample in samples:
                    next_row += sample.row_count
                    if sample.row_count or next_row == start_row:
                        yield sample
            return
        except InputError:
            raise
        except (av.FFmpegError, OSError, RuntimeError, ValueError) as error:
            reason = getattr(error, "strerror", None) or str(error)
    raise InputError(f"{path} cannot be read as a video ({reason}); it may be corrupt or truncated")


def count_started_rows(seconds: float, row_seconds: float) -> int:
    """Return the number of rows whose midpoint is before `seconds`."""
    return math.ceil(seconds / row_seconds - 0.5 - 1e-6)


def count_video_rows(path: Path, row_seconds: float) -> int:
    """Return the number of rows that `sample_frames` gives, with as little decoding as possible."""
    (last,) = sample_frames(path, row_seconds, start_row=MAX_ROWS)
    return last.stop_row


def count_frame_pixels(path: Path) -> int:
    """Return the stored frame size that the header states, or 0 if the file is unreadable."""
    return _read_header(path, lambda stream: stream.cctx.width * stream.cctx.height, 0)


def read_frame_rate(path: Path) -> Fraction:
    """Return the header's frame rate, within a range that suits playback."""
    rate = _read_header(path, lambda stream: stream.guessed_rate, None) or DEFAULT_FRAME_RATE
    return min(
        max(Fraction(float(rate)).limit_denominator(1001), Fraction(1)), Fraction(MAX_FRAME_RATE)
    )


def _read_header[Value](
    path: Path, get_value: Callable[[VideoStream], Value], default: Value
) -> Value:
    av = import_optional("av", "video")
    try:
        with (
            path.open("rb") as file,
            av.open(file, container_options=CONTAINER_OPTIONS) as container,
        ):
            return get_value(find_video_stream(path, container))
    except av.FFmpegError, OSError, ValueError:
        return default  # `sample_frames` reports the cause.


def _sample_file(
    path: Path,
    row_seconds: float,
    start_row: int,
    thread_count: int | None,
    gpu_index: int | None,
    allows_skipping: bool,
) -> Generator[SampledFrame]:
    av = import_optional("av", "video")
    hwaccel = None
    if gpu_index is not None:
        hwaccel = av.codec.hwaccel.HWAccel(
            "cuda",
            device=str(gpu_index),
            allow_software_fallback=False,  # the next attempt falls back, with all threads
            is_hw_owned=True,  # frames that are not sampled stay on the device
            # FFmpeg rejects a primary context that an inference library has already activated.
            options={"primary_ctx": "0"},
        )
    with (
        path.open("rb") as file,
        av.open(file, container_options=CONTAINER_OPTIONS, hwaccel=hwaccel) as container,
    ):
        check_file_size(path, container)
        stream = find_video_stream(path, container)
        context = stream.codec_context
        context.thread_type = "AUTO"
        context.thread_count = 1 if context.is_hwaccel else _count_frame_threads(thread_count)
        demuxer = Demuxer(container, stream)

        def count_rows(pts: int) -> int:
            count = count_started_rows(demuxer.get_seconds(pts), row_seconds)
            if count > MAX_ROWS:
                raise InputError(f"{path} exceeds the limit of {MAX_ROWS:,} rows")
            return count

        if allows_skipping and demuxer.has_exact_pts:
            skipped_count = start_row
            frames = _decode_selected_frames(
                demuxer, context, lambda pts: count_rows(pts) - skipped_count
            )
        else:
            frames = _decode_all_frames(demuxer, context)
        previous, previous_pts, aspect_ratio = None, 0, 1.0
        for frame, pts, next_aspect_ratio in _attach_aspect_ratios(frames, stream):
            if frame.is_corrupt:
                raise DecodingError(f"corrupt frame near {max(demuxer.get_seconds(pts), 0):.1f} s")
            if previous is not None and (end_row := count_rows(pts)) > start_row:
                yield _create_sample(previous, start_row, end_row, aspect_ratio)
                start_row = end_row
            previous, previous_pts, aspect_ratio = frame, pts, next_aspect_ratio
        if previous is None:
            raise DecodingError("no frames")
        end_pts = previous_pts + (previous.duration or demuxer.frame_duration)
        end_pts = max(end_pts, demuxer.repeat_end_pts or end_pts)
        video_end = float(end_pts * stream.time_base)
        check_duration(path, stream, container, video_end, demuxer.file_end_seconds)
        yield _create_sample(previous, start_row, max(count_rows(end_pts), 1), aspect_ratio)


def _count_frame_threads(thread_count: int | None) -> int:
    """Oversubscribe the cores, because a frame thread that gets a skipped packet is idle."""
    if thread_count is None:
        return 0
    return 1 if thread_count == 1 else min(3 * thread_count, MAX_FRAME_THREADS)


def find_video_stream(path: Path | str, container: InputContainer) -> VideoStream:
    flags = import_optional("av", "video").stream.Disposition
    excluded = flags.attached_pic | flags.timed_thumbnails
    streams = [stream for stream in container.streams.video if not stream.disposition & excluded]
    if not streams:
        raise InputError(f"{path} has no video stream; it may contain only audio")
    stream = max(streams, key=lambda stream: bool(stream.disposition & flags.default))
    if stream.codec_context is None:
        raise InputError(f"{path} uses a video codec for which FFmpeg has no decoder")
    return stream


def _create_sample(
    frame: VideoFrame, start_row: int, stop_row: int, aspect_ratio: float
) -> SampledFrame:
    is_gpu_decoded = frame.format.name == "cuda"
    # Without arguments, reformat only downloads the pixels and copies the tags and side data.
    host_frame = frame.reformat() if is_gpu_decoded else frame
    row_count = max(stop_row - start_row, 0)
    return SampledFrame(host_frame, row_count, aspect_ratio, is_gpu_decoded, stop_row)


def _attach_aspect_ratios(
    frames: Iterator[tuple[VideoFrame, int]], stream: VideoStream
) -> Iterator[tuple[VideoFrame, int, float]]:
    """Add each frame's sample aspect ratio: the container's if it overrides the codec's."""
    context, ratio = stream.codec_context, stream.sample_aspect_ratio
    follows_codec = float(ratio or 1) == float(context.sample_aspect_ratio or 1)
    for frame, pts in frames:
        # PyAV exposes no ratio per frame, and the decoder's can belong to a later resolution.
        if follows_codec and (frame.width, frame.height) == (context.width, context.height):
            ratio = context.sample_aspect_ratio
        yield frame, pts, float(ratio or 1)


def _decode_selected_frames(
    demuxer: Demuxer, context: VideoCodecContext, count_rows: Callable[[int], int]
) -> Iterator[tuple[VideoFrame, int]]:
    """Decode the sampled frames and their references, and verify that none is missing."""
    expected_pts: list[int] = []  # a heap
    keyframe_pts: set[int] = set()  # a container can flag a keyframe incorrectly

    def decode_packets() -> Iterator[VideoFrame]:
        for selected in select_packets(demuxer.read_packets(), context, count_rows):
            if selected.resets_decoder:
                yield from context.decode(None)
                context.flush_buffers()
            if selected.is_sampled:
                heapq.heappush(expected_pts, selected.pts)
            if selected.dependencies.is_entry_point and not selected.packet.is_discard:
                keyframe_pts.add(selected.pts)
            is_optional = selected.dependencies.allows_nonref_skip and not selected.is_required
            context.skip_frame = "NONREF" if is_optional else "DEFAULT"
            yield from context.decode(selected.packet)
        yield from context.decode(None)

    previous_pts = -math.inf
    for frame in decode_packets():
        pts = frame.pts
        if pts is None or pts < previous_pts or (expected_pts and expected_pts[0] < pts):
            raise DecodingError(f"unexpected frame with pts {pts}")
        if pts in keyframe_pts and not frame.key_frame:
            raise DecodingError(f"the frame with pts {pts} is not a keyframe")
        keyframe_pts.discard(pts)
        if expected_pts and expected_pts[0] == pts:
            heapq.heappop(expected_pts)
        previous_pts = pts
        yield frame, pts
    if expected_pts:
        raise DecodingError(f"no frame with pts {expected_pts[0]}")


def _decode_all_frames(
    demuxer: Demuxer, context: VideoCodecContext
) -> Iterator[tuple[VideoFrame, int]]:
    """Decode every packet, and restore the timestamps that the container does not give."""
    unused_pts: list[int] = []  # a heap

    def decode_packets() -> Iterator[VideoFrame]:
        packet_count = 0
        for packet in demuxer.read_packets():
            packet.dts = packet_count
            if not (demuxer.has_reordered_pts or packet.is_discard or packet.pts is None):
                heapq.heappush(unused_pts, packet.pts)
                packet_count += 1
            yield from context.decode(packet)
        yield from context.decode(None)

    used_count, next_pts = 0, 0
    for frame in decode_packets():
        pts = frame.pts if demuxer.has_reordered_pts else None
        # frame.dts is the index of the packet that made the decoder output the frame, so it also
        # counts the packets that contained no frame.
        target_count = max(used_count, (frame.dts or 0) - context.reorder_depth) + 1
        while unused_pts and used_count < target_count:
            pts, used_count = heapq.heappop(unused_pts), used_count + 1
        pts = next_pts if pts is None else pts
        next_pts = pts + (frame.duration or demuxer.frame_duration)
        yield frame, pts

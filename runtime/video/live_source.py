"""Reads a camera, an RTSP or HTTP stream or a pipe, and keeps up with it."""

import io
import math
import re
import time
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any, NamedTuple

from ..dependencies import import_optional
from ..errors import InputError
from .decoding import CONTAINER_OPTIONS, SampledFrame, find_video_stream

TIMEOUT_SECONDS = 5
MAX_LAG_SECONDS = 1.0  # From here on, frames are dropped. At three times that, so are packets.
IDLE_READ_SECONDS = 0.015  # A read that takes longer has waited for the source.
CAMERA_PATTERN = re.compile(r"(?:/dev/video)?(\d+)")
# No playlist format is listed and no redirect is followed, since those name other sources.
HTTP_OPTIONS = {
    "protocol_whitelist": "http,https,tcp,tls",
    "format_whitelist": "mpegts,mpjpeg,mjpeg,flv,matroska,mov,avi,ogg,nut,h264,hevc",
    "max_redirects": "0",
}
TLS_OPTIONS = {"tls_verify": "1"}
RTSP_OPTIONS = {
    "protocol_whitelist": "rtsp,rtsps,rtp,tcp,tls",
    "rtsp_transport": "tcp",
}
OPTIONS_BY_SCHEME = {
    "http": HTTP_OPTIONS,
    "https": HTTP_OPTIONS | TLS_OPTIONS,
    "rtsp": RTSP_OPTIONS,
    "rtsps": RTSP_OPTIONS | TLS_OPTIONS,
}
FORMATS_WITHOUT_TIMESTAMPS = ("mpjpeg", "mjpeg")


class LiveFrame(NamedTuple):
    frame: SampledFrame
    seconds: float  # On the source's clock.
    is_late: bool  # Whether the consumer has fallen behind, and should drop it.


class LiveSource:
    """One named source. `read_frames` opens a new connection each time."""

    def __init__(self, address: str) -> None:
        scheme, separator, _ = address.partition("://")
        self._address, self._scheme = address, scheme.lower() if separator else None
        self._camera = CAMERA_PATTERN.fullmatch(address)
        if self._scheme and self._scheme not in OPTIONS_BY_SCHEME:
            raise InputError("a source must be a camera, an rtsp:// or http:// URL, a file or -")
        self.can_reconnect = bool(self._scheme or self._camera)

    def __str__(self) -> str:
        """Return the address without its password or query."""
        return re.sub(r"(?<=://).*@|\?.*", "", self._address) if self._scheme else self._address

    def read_frames(self) -> Generator[LiveFrame]:
        """Yield frames until the source ends.

        Raises:
            InputError: The source cannot be opened, or has failed.
        """
        av = import_optional("av", "video")
        try:
            with ExitStack() as stack:
                container = stack.enter_context(self._open_container(av, stack))
                is_recording = not self._camera and (container.size or 0) > 0
                yield from self._decode_frames(av, container, is_recording)
                self.can_reconnect &= not is_recording
        except (av.FFmpegError, OSError) as error:
            raise InputError(f"cannot read {self} ({error.strerror})") from None

    def _open_container(self, av: Any, stack: ExitStack) -> Any:
        options = {"analyzeduration": "500000"}  # Microseconds.
        if self._camera:
            return av.open(f"/dev/video{self._camera[1]}", format="v4l2")
        if self._scheme:
            options |= OPTIONS_BY_SCHEME[self._scheme]
            return av.open(self._address, container_options=options, timeout=TIMEOUT_SECONDS)
        is_stdin = self._address == "-"
        # Unbuffered, so that a read returns what has arrived.
        file = stack.enter_context(
            io.FileIO(0 if is_stdin else self._address, closefd=not is_stdin)
        )
        return av.open(file, container_options=options | CONTAINER_OPTIONS)

    def _decode_frames(self, av: Any, container: Any, is_recording: bool) -> Generator[LiveFrame]:
        stream = find_video_stream(str(self), container)
        uses_arrival_time = not is_recording and container.format.name in FORMATS_WITHOUT_TIMESTAMPS
        aspect_ratio, frame_seconds = (
            float(stream.sample_aspect_ratio or 1),
            1 / float(stream.guessed_rate or 25),
        )
        # The smallest difference between the clocks is that of a frame that did not wait.
        min_offset, seconds, needs_keyframe = math.inf, -frame_seconds, False
        read_start = time.monotonic()
        for packet in container.demux(stream):
            if time.monotonic() - read_start > IDLE_READ_SECONDS:
                min_offset = math.inf
            needs_keyframe &= not packet.is_keyframe
            try:
                frames = [] if needs_keyframe else packet.decode()
            except av.InvalidDataError:
                if is_recording:
                    raise
                frames = []  # A live stream can start, or lose data, between keyframes.
            for frame in frames:
                seconds = seconds + frame_seconds if frame.time is None else frame.time
                seconds = time.monotonic() if uses_arrival_time else seconds
                min_offset = min(min_offset, offset := time.monotonic() - seconds)
                lag = 0 if is_recording else offset - min_offset
                needs_keyframe = lag > 3 * MAX_LAG_SECONDS
                yield LiveFrame(
                    SampledFrame(frame, 1, aspect_ratio), seconds, lag > MAX_LAG_SECONDS
                )
            read_start = time.monotonic()

"""Demuxing of one video stream into packets with continuous timestamps."""

from collections.abc import Iterator
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from av import Packet
    from av.container import InputContainer
    from av.video.stream import VideoStream

type VideoPacket = Packet[VideoStream]

AVFMT_NOTIMESTAMPS = 0x80
DTS_ONLY_FORMATS = ("avi", "asf")  # FFmpeg guesses their pts, incorrectly with B-frames
CONCATENABLE_FORMATS = ("mpegts", "mpeg")
PROBE_PACKET_COUNT = 64
MAX_BACKWARD_JUMP_SECONDS = 1.0
MAX_FORWARD_JUMP_SECONDS = 10.0  # the default of FFmpeg's dts_delta_threshold
MAX_SPLICE_PACKET_COUNT = 2


class DecodingError(ValueError):
    """A packet or a frame is corrupt or missing."""


class Demuxer:
    """Reads a video stream and rewrites each `pts` to one continuous clock.

    Attributes:
        has_reordered_pts: Whether the container gives the presentation order of B-frames.
        has_exact_pts: Whether each `pts` is known to belong to the frame in its own packet. If
            not, the n-th decoded frame has the n-th smallest `pts`.
        frame_duration: The nominal duration of a frame, in the stream's time base.
        repeat_end_pts: The end of the last empty packet, which repeats the previous frame.
        file_end_seconds: The largest end timestamp read so far in any stream.
    """

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self._container, self._stream = container, stream
        self._format_name = container.format.name
        self._time_base = float(stream.time_base)
        self._start_seconds = (container.start_time or 0) / 1e6
        self._is_raw = bool(container.format.flags & AVFMT_NOTIMESTAMPS)
        rate = (self._is_raw and stream.codec_context.framerate) or stream.guessed_rate or 25
        self.frame_duration = max(round(1 / float(rate) / self._time_base), 1)
        self.repeat_end_pts: int | None = None
        self.file_end_seconds = 0.0

        reorder_depth = stream.codec_context.reorder_depth
        packets = self._demux_packets()
        head = list(islice(packets, PROBE_PACKET_COUNT if reorder_depth else 1))
        timestamps = [packet.pts for packet in head if packet.pts is not None]
        has_container_pts = not self._is_raw and self._format_name not in DTS_ONLY_FORMATS
        self._uses_pts = has_container_pts and len(timestamps) == len(head)
        self.has_reordered_pts = self._uses_pts and any(
            previous > current for previous, current in pairwise(timestamps)
        )
        self.has_exact_pts = self.has_reordered_pts or not reorder_depth
        self._dts_delay = 0
        if head and head[0].dts is not None:
            if not has_container_pts:
                self._start_seconds = min(self._start_seconds, head[0].dts * self._time_base)
            elif head[0].pts is not None:
                self._dts_delay = head[0].pts - head[0].dts
        self._packets = chain(head, packets)

    def get_seconds(self, pts: int) -> float:
        """Convert a timestamp.

        Args:
            pts: A timestamp in the stream's time base.

        Returns:
            Seconds from the start of the file.
        """
        return pts * self._time_base - self._start_seconds

    def read_packets(self) -> Iterator[VideoPacket]:
        """Read the stream once.

        Returns:
            The non-empty packets in decoding order. `pts` can be None only if
            `has_reordered_pts` is true.

        Raises:
            DecodingError: The container marks a packet as corrupt.
        """
        offset, end_pts, previous_dts = 0, None, None
        for packet in self._packets:
            if self._is_raw:
                packet.pts = packet.dts = None
            duration = packet.duration = packet.duration or self.frame_duration
            pts, dts = packet.pts, packet.dts
            if not self._uses_pts:
                pts = None if dts is None else dts + self._dts_delay
            if pts is None and not self.has_reordered_pts:
                pts = (end_pts or 0) - offset
            if pts is not None and not packet.is_discard:
                if dts is None:
                    dts = None if previous_dts is None else previous_dts + duration
                elif previous_dts is not None and self._is_clock_reset(packet, dts - previous_dts):
                    offset = (end_pts or 0) - pts
                previous_dts, packet_end = dts, pts + offset + duration
                end_pts = packet_end if end_pts is None else max(end_pts, packet_end)
            packet.pts = None if pts is None else pts + offset
            if packet.size:
                yield packet
            else:
                self.repeat_end_pts = end_pts

    def _is_clock_reset(self, packet: VideoPacket, dts_jump: int) -> bool:
        seconds = dts_jump * self._time_base
        if self._format_name not in CONCATENABLE_FORMATS:
            return packet.is_keyframe and seconds < -MAX_BACKWARD_JUMP_SECONDS
        if seconds > MAX_FORWARD_JUMP_SECONDS:
            return dts_jump > 2 * self.frame_duration
        return seconds < (0 if packet.is_keyframe else -MAX_BACKWARD_JUMP_SECONDS)

    def _demux_packets(self) -> Iterator[VideoPacket]:
        # Concatenation breaks the MPEG-TS continuity counter, which marks an intact packet just
        # before the next file's first keyframe as corrupt.
        splice_limit = MAX_SPLICE_PACKET_COUNT if self._format_name == "mpegts" else 0
        suspect_count = 0  # packets since the first corrupt one that no keyframe has followed
        for packet in self._container.demux():
            timestamp = packet.dts if packet.pts is None else packet.pts
            if timestamp is not None:
                end = (timestamp + (packet.duration or 0)) * float(packet.time_base)
                self.file_end_seconds = max(self.file_end_seconds, end)
            elif not packet.size:  # PyAV's flush packet
                continue
            if packet.stream_index != self._stream.index:
                continue
            if splice_limit and packet.is_keyframe:
                suspect_count = 0
            elif suspect_count or packet.is_corrupt:
                suspect_count += 1
            if suspect_count > splice_limit:
                break
            yield packet  # type: ignore[misc]
        if suspect_count:
            raise DecodingError(
                f"corrupt packet near {self.file_end_seconds - self._start_seconds:.1f} s"
            )

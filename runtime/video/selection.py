"""Selection of the packets that must be decoded to obtain the sampled frames."""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .demuxing import DecodingError, VideoPacket
from .packet_dependencies import Dependencies, PacketClassifier

if TYPE_CHECKING:
    from av.video.codeccontext import VideoCodecContext

MAX_REORDER_DEPTH = 16  # the limit of H.264 and HEVC
MAX_LOOKAHEAD_PACKETS = 256
MAX_DEFERRED_PACKETS = 2048
MAX_DEFERRED_BYTES = 64 << 20


@dataclass
class SelectedPacket:
    """A packet and the way to decode it."""

    packet: VideoPacket
    pts: int
    dependencies: Dependencies
    is_sampled: bool | None = None  # None until the next frame in presentation order is known
    is_required: bool = False  # it must be decoded, whether or not it is sampled
    resets_decoder: bool = False


def select_packets(
    packets: Iterable[VideoPacket], context: VideoCodecContext, count_rows: Callable[[int], int]
) -> Iterator[SelectedPacket]:
    """Drop the packets on which no sampled frame depends.

    Args:
        packets: Packets in decoding order, each with the `pts` of its own frame.
        context: The decoder of `packets`.
        count_rows: Gives the number of row midpoints before a `pts`.

    Returns:
        The packets to decode, in decoding order.

    Raises:
        DecodingError: The timestamps do not determine which frames are sampled.
    """
    deferred: list[SelectedPacket] = []  # decoded only if a required packet depends on them
    deferred_bytes = 0
    entry_pts = None  # frames displayed before this entry point lack their references
    for selected, lookahead in _mark_sampled_packets(packets, context, count_rows):
        deferred.append(selected)
        deferred_bytes += selected.packet.size
        is_full = len(deferred) > MAX_DEFERRED_PACKETS or deferred_bytes > MAX_DEFERRED_BYTES
        if not (selected.is_required or is_full):
            continue
        # In an open GOP, frames that follow a keyframe but are displayed before it depend on the
        # previous GOP, so decoding cannot resume at that keyframe if one of them is required.
        first_pts = min([selected.pts, *(other.pts for other in lookahead if other.is_required)])
        entry_indices = [
            index
            for index, other in enumerate(deferred)
            if other.dependencies.is_entry_point and other.pts <= first_pts
        ]
        start = max(entry_indices, default=0)
        for index, other in enumerate(deferred[start:]):
            if start and not index:
                entry_pts, other.resets_decoder = other.pts, other.dependencies.requires_reset
            elif other.dependencies.is_entry_point:
                entry_pts = None
            if entry_pts is None or other.pts >= entry_pts or other.is_required:
                yield other
        deferred, deferred_bytes = [], 0


def _mark_sampled_packets(
    packets: Iterable[VideoPacket], context: VideoCodecContext, count_rows: Callable[[int], int]
) -> Iterator[tuple[SelectedPacket, deque[SelectedPacket]]]:
    """Yield each packet and those read after it, once all frames displayed up to it are marked."""
    classifier = PacketClassifier(context)
    reorder_depth = 0 if context.codec.intra_only else MAX_REORDER_DEPTH
    lookahead: deque[SelectedPacket] = deque()  # in decoding order
    unmarked: list[tuple[int, int, SelectedPacket]] = []  # a heap in presentation order
    keyframe_pts, marked_pts, row_count = None, None, 0

    def mark_next_frame() -> None:
        nonlocal marked_pts, row_count
        marked_pts, _, selected = heapq.heappop(unmarked)
        # The last frame is always decoded, because it gives the end time.
        end_row = count_rows(unmarked[0][0]) if unmarked else row_count + 1
        selected.is_sampled = end_row > row_count
        selected.is_required |= selected.is_sampled
        row_count = max(row_count, end_row)

    for index, packet in enumerate(packets):
        if packet.pts is None or len(lookahead) > MAX_LOOKAHEAD_PACKETS:
            raise DecodingError(f"packet {index} has no usable pts")
        selected = SelectedPacket(packet, packet.pts, classifier.classify_packet(packet))
        if keyframe_pts is None and packet.is_keyframe:
            keyframe_pts, selected.is_required = selected.pts, True
        # The decoder decides whether the frames before the first keyframe are displayed.
        is_leading = keyframe_pts is None or selected.pts < keyframe_pts
        selected.is_required |= (
            is_leading or packet.is_corrupt or selected.dependencies.changes_parameters
        )
        lookahead.append(selected)
        if is_leading or packet.is_discard:
            selected.is_sampled = False
        elif marked_pts is not None and selected.pts <= marked_pts:
            raise DecodingError(f"packet {index} exceeds the reorder depth {reorder_depth}")
        else:
            heapq.heappush(unmarked, (selected.pts, index, selected))
        if len(unmarked) > reorder_depth + 1:
            mark_next_frame()
        while len(lookahead) > 1 and lookahead[0].is_sampled is not None:
            yield lookahead.popleft(), lookahead
    while unmarked:
        mark_next_frame()
    if lookahead:
        lookahead[-1].is_required = True  # only the decoder can detect that it is incomplete
    while lookahead:
        yield lookahead.popleft(), lookahead

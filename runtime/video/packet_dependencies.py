"""Classification of packets by the dependencies between their frames."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from .demuxing import VideoPacket

if TYPE_CHECKING:
    from av.video.codeccontext import VideoCodecContext

# In these codecs no decoder state from before a keyframe affects the frames displayed after it.
KEYFRAME_CODECS = ("mpeg1video", "mpeg2video", "mpeg4", "vp8", "vp9", "av1")
NONREF_CODECS = ("mpeg1video", "mpeg2video")
AV_FIELD_PROGRESSIVE = 1
START_CODE = re.compile(b"\0\0\1")
H264_SLICES, H264_IDR, H264_PARAMETER_SETS = range(1, 6), 5, (7, 8)
HEVC_SLICES, HEVC_IRAP, HEVC_CRA, HEVC_PARAMETER_SETS = range(32), range(16, 22), 21, (32, 33, 34)


@dataclass(frozen=True)
class Dependencies:
    """How a packet relates to the other packets of its stream."""

    is_entry_point: bool = False  # no frame displayed from here on depends on an earlier packet
    requires_reset: bool = False  # decoding can resume here only after a decoder reset
    changes_parameters: bool = False  # packets after the next entry point can depend on it
    allows_nonref_skip: bool = False  # skip_frame=NONREF cannot change another frame


class PacketClassifier:
    """Finds the `Dependencies` of each packet of one stream, in decoding order."""

    def __init__(self, context: VideoCodecContext) -> None:
        self._codec_name = context.codec.canonical_name
        self._trusts_keyframes = context.codec.intra_only or self._codec_name in KEYFRAME_CODECS
        self._is_interlaced = context.field_order > AV_FIELD_PROGRESSIVE
        self._parameter_sets: list[bytes] = []
        self._max_temporal_id = 0
        # An avcC or hvcC record gives the size of NAL length prefixes; Annex B has start codes.
        extradata, index = context.extradata or b"", 4 if self._codec_name == "h264" else 21
        is_record = len(extradata) > index and not extradata.startswith((b"\0\0\0", b"\0\0\1"))
        self._prefix_size = (extradata[index] & 3) + 1 if is_record else 0

    def classify_packet(self, packet: VideoPacket) -> Dependencies:
        """Classify the next packet.

        Args:
            packet: A non-empty packet.

        Returns:
            Its dependencies. The defaults, which permit no skipping, apply to unknown codecs.
        """
        has_parameters = packet.has_sidedata("new_extradata") or packet.has_sidedata("palette")
        if self._codec_name not in ("h264", "hevc"):
            return Dependencies(
                is_entry_point=packet.is_keyframe and self._trusts_keyframes,
                changes_parameters=has_parameters,
                allows_nonref_skip=self._codec_name in NONREF_CODECS,
            )
        is_h264 = self._codec_name == "h264"
        parameter_sets, slice_type, temporal_id = [], None, 0
        for unit in self._split_nal_units(memoryview(packet)):
            if len(unit) < 2:
                continue
            unit_type = unit[0] & 31 if is_h264 else unit[0] >> 1 & 63
            if unit_type in (H264_SLICES if is_h264 else HEVC_SLICES):
                slice_type, temporal_id = unit_type, 0 if is_h264 else (unit[1] & 7) - 1
                break
            if unit_type in (H264_PARAMETER_SETS if is_h264 else HEVC_PARAMETER_SETS):
                parameter_sets.append(bytes(unit))
        if parameter_sets and parameter_sets != self._parameter_sets:
            self._parameter_sets, has_parameters = parameter_sets, True
        self._max_temporal_id = max(self._max_temporal_id, temporal_id)
        return Dependencies(
            # Other H.264 keyframes are recovery points, which can depend on earlier frames.
            is_entry_point=slice_type == H264_IDR if is_h264 else slice_type in HEVC_IRAP,
            requires_reset=slice_type == HEVC_CRA,
            changes_parameters=has_parameters,
            # A higher HEVC sub-layer can reference a picture that FFmpeg treats as non-reference,
            # and the two fields of an interlaced frame can be separate packets.
            allows_nonref_skip=temporal_id == self._max_temporal_id and not self._is_interlaced,
        )

    def _split_nal_units(self, data: memoryview) -> Iterator[memoryview]:
        if self._prefix_size:
            end = 0
            while (start := end + self._prefix_size) < len(data):
                end = start + int.from_bytes(data[end:start])
                yield data[start:end]
        else:
            starts = [match.end() for match in START_CODE.finditer(data)]
            for start, next_start in pairwise([*starts, len(data) + 3]):
                yield data[start : next_start - 3]

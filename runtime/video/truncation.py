"""Detection of truncated files from the size and duration that their containers declare."""

import math
import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from ..errors import InputError

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.video.stream import VideoStream

DURATION_TOLERANCE_SECONDS = 1.0
HEADER_BYTES = 1024
MP4_FORMAT = "mov,mp4,m4a,3gp,3g2,mj2"
ASF_FILE_PROPERTIES_GUID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


def check_file_size(path: Path, container: InputContainer) -> None:
    """Check that the file has as many bytes as its container declares.

    Args:
        path: The file.
        container: The container opened from `path`.

    Raises:
        InputError: The file is smaller.
    """
    size, declared_size = path.stat().st_size, _read_declared_size(path, container)
    if size < declared_size:
        raise InputError(f"{path} is truncated: it has {size:,} of {declared_size:,} bytes")


def check_duration(
    path: Path, stream: VideoStream, container: InputContainer, video_end: float, file_end: float
) -> None:
    """Check that the packets reach the duration that the container declares.

    Args:
        path: The file.
        stream: The video stream that was read.
        container: The container of `stream`.
        video_end: The end timestamp of `stream`, in seconds.
        file_end: The largest end timestamp of any stream, in seconds.

    Raises:
        InputError: The packets end earlier.
    """
    if container.duration_estimation_method != "stream":
        return  # FFmpeg derived the duration from the packets or the bit rate.
    if container.format.name in (MP4_FORMAT, "mxf"):  # these declare a duration per stream
        end, duration = video_end, float((stream.duration or 0) * stream.time_base)
    else:
        end, duration = file_end, (container.duration or 0) / 1e6
        if _read_declared_size(path, container):
            if not _has_zero_suffix(path):
                return  # The size is exact; the duration can include time after the last packet.
        elif container.format.name == "avi":
            return  # An AVI header that was never finalized has a placeholder duration.
    if duration > end + max(DURATION_TOLERANCE_SECONDS, 2 / float(stream.guessed_rate or 25)):
        raise InputError(f"{path} is truncated: it ends at {end:.1f} s of {duration:.1f} s")


def _has_zero_suffix(path: Path) -> bool:
    """Detect an incomplete download into a preallocated file, whose size is correct."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - HEADER_BYTES, 0))
        return not any(file.read())


def _read_declared_size(path: Path, container: InputContainer) -> int:
    """Return the minimum file size in bytes, or 0 if the container declares none."""
    if (read_size := SIZE_READERS.get(container.format.name)) is None:
        return 0
    with path.open("rb") as file:
        return read_size(file)


def _read_mp4_size(file: BinaryIO) -> int:
    offset = declared_size = 0
    file_size = os.fstat(file.fileno()).st_size
    while offset + 8 <= file_size:
        file.seek(offset)
        size, box_type, large_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        size = large_size if size == 1 else size
        if size < 8:  # size 0 extends the box to the end of the file
            break
        offset += size
        if box_type in (b"mdat", b"moof", b"moov"):  # vendor trailers are not valid boxes
            declared_size = offset
    return declared_size


def _read_avi_size(file: BinaryIO) -> int:
    offset = 0
    while (header := file.read(8)).startswith(b"RIFF"):  # OpenDML adds one chunk per gigabyte
        size = int.from_bytes(header[4:], "little")
        if size in (0, 0xFFFFFFFF):  # written to a pipe
            return 0
        offset = file.seek(offset + 8 + size)
    return offset


def _read_matroska_size(file: BinaryIO) -> int:
    end = 0
    for _ in ("EBML header", "Segment"):
        file.seek(end + 4)  # both element IDs have 4 bytes
        data = file.read(8)
        length = 9 - int.from_bytes(data[:1]).bit_length()
        mask = (1 << 7 * length) - 1
        size = int.from_bytes(data[:length]) & mask
        if size == mask:  # unknown size: a live recording
            return 0
        end += 4 + length + size
    return end


def _read_asf_size(file: BinaryIO) -> int:
    header_size = int.from_bytes(file.read(24)[16:], "little")
    properties = file.read(min(header_size, 1 << 24)).partition(ASF_FILE_PROPERTIES_GUID)[2]
    is_broadcast = int.from_bytes(properties[72:76], "little") & 1
    return 0 if is_broadcast else int.from_bytes(properties[24:32], "little")


def _read_flv_size(file: BinaryIO) -> int:
    tag_size = int.from_bytes(file.read(24)[14:17])  # the first tag is onMetaData
    value = file.read(tag_size).partition(b"\0\x08filesize\0")[2]
    (size,) = struct.unpack(">d", value[:8].ljust(8, b"\0"))
    return int(size) if math.isfinite(size) else 0


def _read_mxf_size(file: BinaryIO) -> int:
    header = file.read(HEADER_BYTES)
    if not header.startswith(b"\x06\x0e\x2b\x34"):  # a run-in precedes the header partition
        return 0
    value_offset = 17 + (header[16] & 0x7F if header[16] & 0x80 else 0)
    return int.from_bytes(header[value_offset + 24 : value_offset + 32])  # the footer's offset


SIZE_READERS: dict[str, Callable[[BinaryIO], int]] = {
    MP4_FORMAT: _read_mp4_size,
    "asf": _read_asf_size,
    "avi": _read_avi_size,
    "flv": _read_flv_size,
    "matroska,webm": _read_matroska_size,
    "mxf": _read_mxf_size,
}

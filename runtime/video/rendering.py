"""Conversion of decoded frames to small RGB images, as a player displays them."""

import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..arrays import Array
from ..dependencies import import_optional
from ..errors import InputError
from .decoding import SampledFrame
from .tone_mapping import HLG_TRANSFER, PQ_TRANSFER, tone_map_image

if TYPE_CHECKING:
    from av import VideoFrame
    from av.filter import Graph

SCALE_FLAGS = "bilinear+accurate_rnd+full_chroma_int+full_chroma_inp+bitexact"
SUPPORTED_MATRICES = (1, 4, 5, 6, 7, 9)  # the YUV values of AVColorSpace that swscale converts
UNSPECIFIED_MATRIX = 2
CHROMA_ALIGNMENT = 4  # the largest subsampling factor
# From this downscaling factor, a chroma offset of one source pixel is negligible in the output.
MIN_DIRECT_CROP_FACTOR = 8


class Orientation(NamedTuple):
    """The operations, in order, that turn a stored frame into the displayed frame."""

    transpose: bool = False
    hflip: bool = False
    vflip: bool = False


class FrameRenderer:
    """Crops, scales, orients and converts the frames of one video.

    Args:
        choose_size: Maps the displayed width and height of the region to the output's.
        roi: The region's x, y, width and height, in fractions of the displayed frame.
    """

    def __init__(
        self,
        choose_size: Callable[[float, float], tuple[int, int]],
        roi: tuple[float, float, float, float] = (0, 0, 1, 1),
    ) -> None:
        self._choose_size, self._roi = choose_size, roi
        self._graph: Graph | None = None
        self._graph_key: tuple[object, ...] = ()

    def render(self, sampled: SampledFrame) -> Array:
        """Render one frame.

        Args:
            sampled: A frame from `sample_frames`.

        Returns:
            Contiguous uint8 RGB with shape (height, width, 3) that owns its memory.

        Raises:
            InputError: FFmpeg cannot convert the frame.
        """
        frame = sampled.frame
        orientation = _read_orientation(frame)
        is_hdr = frame.color_trc in (PQ_TRANSFER, HLG_TRANSFER)
        key = (frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range)
        graph_key = (*key, sampled.sample_aspect_ratio, orientation, is_hdr)
        try:
            if self._graph is None or graph_key != self._graph_key:
                self._graph = self._build_graph(sampled, orientation, is_hdr)
                self._graph_key = graph_key
            self._graph.vpush(frame)
            image = self._graph.vpull().to_ndarray()
        except import_optional("av", "video").FFmpegError as error:
            raise InputError(
                f"cannot convert a {frame.width}x{frame.height} {frame.format.name} frame to RGB "
                f"({error.strerror})"
            ) from None
        if is_hdr:
            image = tone_map_image(image, frame.color_trc, frame.color_primaries)
        return image.copy()

    def _build_graph(self, sampled: SampledFrame, orientation: Orientation, is_hdr: bool) -> Graph:
        frame = sampled.frame
        roi_x, roi_y, roi_width, roi_height = self._roi
        spans = [(roi_x, roi_width, orientation.hflip), (roi_y, roi_height, orientation.vflip)]
        order = -1 if orientation.transpose else 1  # converts between displayed and stored axes
        horizontal_span, vertical_span = spans[::order]
        x, width = _locate_span(*horizontal_span, frame.width)
        y, height = _locate_span(*vertical_span, frame.height)
        region_size = (width * sampled.sample_aspect_ratio, float(height))
        output_width, output_height = self._choose_size(*region_size[::order])[::order]
        factor = min(width / output_width, height / output_height)

        matrix = frame.colorspace if frame.colorspace in SUPPORTED_MATRICES else UNSPECIFIED_MATRIX
        source = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}"
        filters = [
            ("buffer", f"{source}:time_base=1:colorspace={matrix}:range={frame.color_range}"),
            # swscale rejects some values of tags that do not affect this conversion.
            ("setparams", f"colorspace={matrix}:color_primaries=unknown:color_trc=unknown"),
            *_list_crop_filters(frame, x, y, width, height, factor),
            ("scale", f"{output_width}:{output_height}:flags={SCALE_FLAGS}:threads=1"),
            ("format", "rgb48le" if is_hdr else "rgb24"),
            *((name, None) for name, is_applied in orientation._asdict().items() if is_applied),
            ("buffersink", None),
        ]
        graph = import_optional("av", "video").filter.Graph()
        graph.threads = 1
        graph.link_nodes(*(graph.add(name, arguments) for name, arguments in filters)).configure()
        return graph


def _read_orientation(frame: VideoFrame) -> Orientation:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return Orientation()
    # The matrix maps the stored position (x, y) to (a * x + c * y, b * x + d * y).
    a, b, _, c, d = struct.unpack_from("5i", matrix)
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)


def _locate_span(start: float, length: float, is_flipped: bool, size: int) -> tuple[int, int]:
    """Convert a displayed span in fractions to a stored offset and length of at least 1 pixel."""
    first = min(round(start * size), size - 1)
    end = min(max(round((start + length) * size), first + 1), size)
    return size - end if is_flipped else first, end - first


def _list_crop_filters(
    frame: VideoFrame, x: int, y: int, width: int, height: int, downscale_factor: float
) -> list[tuple[str, str]]:
    """List the filters that crop at any pixel without shifting chroma against luma."""
    if (width, height) == (frame.width, frame.height):
        return []
    is_subsampled = frame.format.chroma_width(CHROMA_ALIGNMENT) < CHROMA_ALIGNMENT
    is_subsampled |= frame.format.chroma_height(CHROMA_ALIGNMENT) < CHROMA_ALIGNMENT
    if not is_subsampled or (frame.format.is_planar and downscale_factor >= MIN_DIRECT_CROP_FACTOR):
        return [("crop", f"{width}:{height}:{x}:{y}:exact=1")]
    # Upsample the chroma of an aligned region with a margin, then crop the remainder.
    left, right = _align_span(x, width, frame.width)
    top, bottom = _align_span(y, height, frame.height)
    return [
        ("crop", f"{right - left}:{bottom - top}:{left}:{top}:exact=1"),
        ("scale", f"flags={SCALE_FLAGS}:threads=1"),
        ("format", "yuv444p16le" if frame.format.components[0].bits > 8 else "yuv444p"),
        ("crop", f"{width}:{height}:{x - left}:{y - top}"),
    ]


def _align_span(offset: int, length: int, size: int) -> tuple[int, int]:
    start = (offset // CHROMA_ALIGNMENT - 1) * CHROMA_ALIGNMENT
    end = ((offset + length) // CHROMA_ALIGNMENT + 2) * CHROMA_ALIGNMENT
    return max(start, 0), min(end, size)

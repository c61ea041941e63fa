"""Writes H.264 in MP4, which every player and browser opens."""

from fractions import Fraction
from typing import IO

from ..arrays import Array
from ..dependencies import import_optional


def fit_even_size(max_side: int, width: float, height: float) -> tuple[int, int]:
    """Return a size of at most `max_side`. H.264 with subsampled chroma needs even sides."""
    scale = min(max_side / max(width, height), 1)
    return max(round(width * scale / 2), 1) * 2, max(round(height * scale / 2), 1) * 2


class Mp4Writer:
    """Encodes silent video at a constant rate. `close` must follow the last image."""

    def __init__(
        self, file: IO[bytes], fps: Fraction, is_fragmented: bool = False, **encoder_options: str
    ) -> None:
        self._av, self._fps, self._frame_count = import_optional("av", "video"), fps, 0
        options = (
            {"movflags": "frag_keyframe+empty_moov+default_base_moof"} if is_fragmented else {}
        )
        self._container = self._av.open(file, "w", format="mp4", container_options=options)
        self._stream = self._container.add_stream(
            "libx264", fps, {"preset": "veryfast", **encoder_options}
        )

    def write_image(self, image: Array, repeat_count: int = 1) -> None:
        if not self._frame_count:
            context = self._stream.codec_context
            context.height, context.width = image.shape[:2]
            context.colorspace = self._av.video.reformatter.Colorspace.ITU601  # As PyAV converts.
        for _ in range(repeat_count):
            frame = self._av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = self._frame_count, 1 / self._fps
            self._container.mux(self._stream.encode(frame))
            self._frame_count += 1

    def close(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()

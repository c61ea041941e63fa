"""Generated H.264 videos, for benchmarks that were given none."""

from pathlib import Path

import numpy as np

from tvdeploy.runtime.dependencies import import_optional

FRAME_RATE = 30
PAN_PIXELS_PER_FRAME = 2


def write_panning_video(path: Path, height: int, seconds: float) -> Path:
    """Write a 16:9 pan across a random texture. No frame is still."""
    av = import_optional("av", "video")
    width, frame_count = height * 16 // 9, round(seconds * FRAME_RATE)
    noise = np.random.default_rng(height).integers(256, size=(72, 192, 3), dtype=np.uint8)
    texture = av.VideoFrame.from_ndarray(noise, "rgb24").to_ndarray(
        width=width + PAN_PIXELS_PER_FRAME * frame_count, height=height, interpolation="BICUBIC"
    )
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FRAME_RATE, options={"preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = width, height
        for left in range(0, PAN_PIXELS_PER_FRAME * frame_count, PAN_PIXELS_PER_FRAME):
            pixels = np.ascontiguousarray(texture[:, left : left + width])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path

"""Synthetic videos whose frames display their own index."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np

from tvdeploy.runtime.video.decoding import sample_frames

BIT_COUNT = 8
X265_OPTIONS = "log-level=none:pools=none:frame-threads=1"


def create_images(count, width=64, height=48):
    """Return RGB images with the index in binary above a moving texture."""
    texture = np.random.default_rng(0).integers(256, size=(height // 4, width // 4, 3))
    texture = texture.repeat(4, axis=0).repeat(4, axis=1).astype(np.uint8)
    images = np.stack([np.roll(texture, index, axis=1) for index in range(count)])
    bits = np.arange(count)[:, None] >> np.arange(BIT_COUNT) & 1
    images[:, :8] = (100 + 50 * bits).repeat(width // BIT_COUNT, axis=1)[:, None, :, None]
    return images


def read_index(frame):
    strip = frame.to_ndarray(format="rgb24")[2:6].reshape(4, BIT_COUNT, -1)
    return int((strip.mean(axis=(0, 2)) > 125) @ (1 << np.arange(BIT_COUNT)))


def sample_rows(path, row_seconds, **options):
    samples = sample_frames(path, row_seconds, **options)
    return [sample.frame for sample in samples for _ in range(sample.row_count)]


def sample_indices(path, row_seconds, **options):
    return [read_index(frame) for frame in sample_rows(path, row_seconds, **options)]


def find_displayed_indices(times, row_seconds, row_count):
    midpoints = (np.arange(row_count) + 0.5) * row_seconds
    return np.maximum(np.searchsorted(times, midpoints + 1e-7) - 1, 0).tolist()


def write_video(path, images, *arguments, **options):
    """Call `encode_video` on its own thread.

    As root, SVT-AV1 sets its caller's policy to SCHED_FIFO. Later subprocesses would inherit it,
    and a browser's spinning threads would then starve every other process.
    """
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(encode_video, path, images, *arguments, **options).result()


def encode_video(
    path, images, times=None, codec="libx264", options=None, container_options=None, prepare=None
):
    """Encode `images` at `times` in seconds, 25 per second by default."""
    times = np.arange(len(images)) / 25 if times is None else times
    time_base = Fraction(1, 25 if codec == "mpeg2video" else 1000)
    with av.open(path, "w", container_options=container_options) as container:
        stream = container.add_stream(codec, 25, options=options)
        context = stream.codec_context
        stream.time_base = context.time_base = time_base
        context.height, context.width = images[0].shape[:2]
        context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        context.thread_count = 1
        if prepare:
            prepare(stream)
        for image, time in zip(images, times, strict=True):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = round(time / time_base), time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def truncate_file(path, fraction):
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    return path

"""Runs the backbone in batches on worker threads, while the calling thread decodes."""

import tempfile
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import batched, groupby, repeat
from pathlib import Path

import numpy as np

from ..arrays import Array, FloatArray
from ..backends.runner import Runner
from ..devices import CPU, Device, get_cpu_count
from ..errors import InputError
from ..feature_files import map_npy, write_npy
from ..limits import MAX_ROWS
from .config import Backbone, get_gpu_batch_size
from .decoding import count_frame_pixels
from .preprocessing import InputImage, read_input_images

CPU_BATCH_PIXELS = 4 * 112**2  # Enough tokens for efficient matrix products on one core.
CHUNK_ROW_COUNT = 256
# One NVDEC engine is about as fast as a few CPU cores, and opening it costs more than decoding a
# small video does.
NVDEC_MAX_CPU_COUNT = 4
NVDEC_MIN_PIXELS = 1280 * 720


@dataclass(frozen=True)
class FeatureExtractor:
    """Thread-safe. `runner` executes the backbone's graph on `device`."""

    runner: Runner
    backbone: Backbone
    device: Device = CPU
    thread_count: int | None = None
    max_row_count: int = MAX_ROWS

    @property
    def batch_size(self) -> int:
        image_size = self.backbone.preprocessing.image_size
        if self.device.is_gpu:
            return get_gpu_batch_size(image_size)
        return max(CPU_BATCH_PIXELS // image_size**2, 1)

    def read_images(self, path: Path, row_seconds: float) -> Generator[InputImage]:
        uses_nvdec = (
            self.device.is_gpu
            and get_cpu_count() <= NVDEC_MAX_CPU_COUNT
            and count_frame_pixels(path) >= NVDEC_MIN_PIXELS
        )
        gpu_index = self.device.index if uses_nvdec else None
        preprocessing = self.backbone.preprocessing
        return read_input_images(path, row_seconds, preprocessing, self.thread_count, gpu_index)

    def embed_images(self, images: Iterable[InputImage]) -> Iterator[FloatArray]:
        """Yield one feature vector per row. `images` is consumed while earlier batches run."""
        # A lazy runner loads here, before any frame is decoded and buffered.
        worker_count = self.runner.concurrency
        pending: deque[Future[list[Iterator[FloatArray]]]] = deque()

        def collect_oldest_batch() -> Iterator[FloatArray]:
            for rows in pending.popleft().result():
                yield from rows

        executor = ThreadPoolExecutor(worker_count, "tvdeploy-backbone")
        try:
            for _, same_shape_images in groupby(images, lambda image: image.pixels.shape):
                for batch in batched(same_shape_images, self.batch_size):  # noqa: B911
                    pending.append(executor.submit(self._embed_batch, batch))
                    if len(pending) > 2 * worker_count:
                        yield from collect_oldest_batch()
            while pending:
                yield from collect_oldest_batch()
        finally:
            executor.shutdown(cancel_futures=True)

    def iterate_chunks(self, path: Path, row_seconds: float) -> Iterator[FloatArray]:
        """Yield a video's features as arrays of at most `CHUNK_ROW_COUNT` rows."""
        with closing(self.read_images(path, row_seconds)) as images:
            row_count = 0
            for rows in batched(self.embed_images(images), CHUNK_ROW_COUNT):  # noqa: B911
                if (row_count := row_count + len(rows)) > self.max_row_count:
                    raise InputError(f"{path} exceeds the limit of {self.max_row_count:,} rows")
                yield np.stack(rows)

    def extract_features(self, path: Path, row_seconds: float) -> Array:
        """Return all of a video's features, mapped from a temporary file to bound memory."""
        with tempfile.TemporaryFile() as file:
            write_npy(file, self.iterate_chunks(path, row_seconds), self.backbone.width)
            return map_npy(file)

    def _embed_batch(self, images: tuple[InputImage, ...]) -> list[Iterator[FloatArray]]:
        outputs = self.runner.run({"frames": np.stack([image.pixels for image in images])})
        return [
            repeat(row, image.row_count)
            for row, image in zip(outputs["features"], images, strict=True)
        ]

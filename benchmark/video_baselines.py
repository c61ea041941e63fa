"""What users would write for video without tvdeploy: a PyAV and transformers loop."""

from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import av
import torch
import transformers

from tvdeploy.runtime.arrays import FloatArray
from tvdeploy.runtime.devices import Device
from tvdeploy.video.hub import fetch_model_file
from tvdeploy.video.options import DEFAULT_BACKBONE

from .timing import use_torch_threads

LOOP_BACKBONE = DEFAULT_BACKBONE
LOOP_BATCH_SIZE = 8


class TransformersLoop:
    """Decodes every frame, and runs DINOv2-small with its own preprocessing, at 224 x 224."""

    def __init__(self, device: Device, thread_count: int) -> None:
        transformers.logging.disable_progress_bar()
        for file_name in ("config.json", "preprocessor_config.json", "model.safetensors"):
            directory = fetch_model_file(LOOP_BACKBONE, file_name).parent
        self._device, self._thread_count = str(device), thread_count
        self._processor = transformers.BitImageProcessor.from_pretrained(directory)
        self.network = transformers.Dinov2Model.from_pretrained(directory).to(self._device)

    @torch.inference_mode()
    def extract_features(self, path: Path, row_seconds: float) -> FloatArray:
        rows, images = [], self._read_images(path, row_seconds)
        with use_torch_threads(self._thread_count):
            for batch in batched(images, LOOP_BATCH_SIZE):  # noqa: B911
                inputs = self._processor(list(batch), return_tensors="pt").to(self._device)
                rows.append(self.network(**inputs).pooler_output)
        return torch.cat(rows).cpu().numpy()

    def _read_images(self, path: Path, row_seconds: float) -> Iterator[Any]:
        with path.open("rb") as file, av.open(file, "r") as container:
            stream = container.streams.video[0]
            context = stream.codec_context
            context.thread_type, context.thread_count = "AUTO", self._thread_count + 1
            frame_seconds, next_time = 1 / float(stream.guessed_rate or 25), row_seconds / 2
            for index, frame in enumerate(container.decode(stream)):
                if (index + 1) * frame_seconds > next_time:
                    next_time += row_seconds
                    yield frame.to_image()

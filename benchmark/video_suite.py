"""The video suite: the default backbone on generated videos, and on a GPU the backbone alone."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import torch

from tvdeploy.runtime.devices import CUDA
from tvdeploy.runtime.manifest import Precision
from tvdeploy.runtime.video.config import WholeFrame
from tvdeploy.training import train

from .exports import LoadedExport, load_exports
from .synthetic_videos import write_panning_video
from .timing import Case, SuiteContext, time_candidates
from .video_baselines import TransformersLoop
from .videos import time_video
from .workloads import export_all_precisions

VIDEO_SECONDS = 16
HEIGHTS = (360, 720, 1080)
BASELINE_BATCH_SIZES = (32, 64, 128, 256)
TIMED_FRAME_COUNT = 1024


def run_video_suite(context: SuiteContext) -> Iterator[Case]:
    directory, thread_count, notes = (
        context.temporary_directory,
        context.thread_count,
        context.notes,
    )
    (directory / "videos").mkdir()
    paths = [
        write_panning_video(directory / f"videos/{height}p.mp4", height, VIDEO_SECONDS)
        for height in HEIGHTS
    ]
    labels = directory / "labels.csv"
    labels.write_text(f"video,start,end,label\n{paths[0].stem},2,5,a\n{paths[0].stem},9,13,b\n")
    train(directory / "videos", labels, model=directory / "model", epochs=4)
    precisions: list[Precision] = ["fp32", "int8", *["fp16"] * torch.cuda.is_available()]  # type: ignore[list-item]
    export_all_precisions(directory / "model", precisions)
    exports = load_exports(directory / "model", thread_count, notes)
    for path in paths:
        yield from time_video(path, exports, None, thread_count, notes)
    if gpu_exports := {
        name: export for name, export in exports.items() if export.model.device.is_gpu
    }:
        yield time_gpu_backbones(gpu_exports, thread_count)


def time_gpu_backbones(exports: Mapping[str, LoadedExport], thread_count: int) -> Case:
    """Time frames in host memory to features, beside transformers in fp16.

    The baseline's normalized pixels are already on the GPU, which favors it.
    """
    network = TransformersLoop(CUDA, thread_count).network.half()
    pixels = torch.randn(TIMED_FRAME_COUNT, 3, 224, 224, device="cuda", dtype=torch.float16)

    @torch.inference_mode()
    def run_baseline(batch_size: int) -> None:
        torch.cat([network(batch).pooler_output for batch in pixels.split(batch_size)]).cpu()

    def run_backbone(export: LoadedExport) -> None:
        extractor = export.model.extractor
        assert extractor and isinstance(extractor.backbone.preprocessing, WholeFrame)
        width, height = extractor.backbone.preprocessing.compute_input_size(16, 9)
        frames = np.full((extractor.batch_size, height, width, 3), 128, np.uint8)
        for _ in range(TIMED_FRAME_COUNT // len(frames)):
            extractor.runner.run({"frames": frames})

    calls: dict[str, Callable[[], object]] = {
        f"transformers fp16, batch {size}": partial(run_baseline, size)
        for size in BASELINE_BATCH_SIZES
    }
    calls |= {name: partial(run_backbone, export) for name, export in exports.items()}
    case = time_candidates(
        "The backbone alone, on a GPU", calls, [], TIMED_FRAME_COUNT, "frames", round_count=5
    )
    best_ms = min(timing.median_ms for timing in case.timings[: len(BASELINE_BATCH_SIZES)])
    for timing in case.timings:
        timing.speedup = {"best transformers": best_ms / timing.median_ms}
    return case

"""Times a model from a video file to segments, by stage and beside the baselines."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from tvdeploy.runtime.dependencies import import_optional
from tvdeploy.runtime.devices import Device
from tvdeploy.runtime.errors import UnavailableError
from tvdeploy.runtime.model import Model

from .comparison import describe_agreement
from .exports import LoadedExport
from .processes import measure_cold_start
from .timing import Case, time_candidates

VIDEO_ROUND_COUNT = 3


def decode_all_frames(path: Path, thread_count: int) -> None:
    """The `decode` baseline: PyAV decodes every frame, and nothing else happens."""
    av = import_optional("av", "video")
    with path.open("rb") as file, av.open(file) as container:
        stream = container.streams.video[0]
        # FFmpeg's own choice is one frame thread more than there are cores.
        context = stream.codec_context
        context.thread_type, context.thread_count = "AUTO", thread_count + 1
        for _ in container.decode(stream):
            pass


def time_video(
    path: Path,
    exports: Mapping[str, LoadedExport],
    queries: list[str] | None,
    thread_count: int,
    notes: list[str],
) -> Iterator[Case]:
    """Yield a case per device: the exports that run on it, and the baselines on the same one."""
    for device in dict.fromkeys(export.model.device for export in exports.values()):
        on_device = {
            name: export for name, export in exports.items() if export.model.device == device
        }
        yield _time_on_device(path, on_device, queries, device, thread_count, notes)


def _time_on_device(
    path: Path,
    exports: Mapping[str, LoadedExport],
    queries: list[str] | None,
    device: Device,
    thread_count: int,
    notes: list[str],
) -> Case:
    first_model = next(iter(exports.values())).model
    assert first_model.extractor and first_model.row_seconds
    row_seconds = first_model.row_seconds
    # This also validates the file, before a baseline opens it.
    row_counts = [image.row_count for image in first_model.extractor.read_images(path, row_seconds)]
    calls: dict[str, Callable[[], object]] = {}
    try:
        loop = _create_loop(device, thread_count)
        calls["loop"] = partial(loop, path, row_seconds)
    except UnavailableError as error:
        notes.append(f"The loop baseline was not run on {device}: {error}")
    calls["decode"] = partial(decode_all_frames, path, thread_count)
    predict = {
        name: partial(export.model.predict_segments, path, queries)
        for name, export in exports.items()
    }
    title = (
        f"{path.name}, {sum(row_counts):,} rows of which {sum(row_counts) - len(row_counts):,} are "
        f"still, on {device} with {thread_count} threads"
    )
    case = time_candidates(
        title, calls | predict, list(calls), sum(row_counts), "rows", VIDEO_ROUND_COUNT
    )

    expected = None
    for name, export in exports.items():
        segments, timing = predict[name](), case[name]
        if expected is None:
            expected, timing.answers = segments, f"{len(segments)} segments"
        else:
            timing.answers = describe_agreement(segments, expected, row_seconds)
        timing.stages_ms = _measure_stages(export.model, path, queries)
        timing.cold_start_ms, timing.peak_mb = measure_cold_start(
            export.load_options, path, queries, row_seconds
        )
    return case


def _create_loop(device: Device, thread_count: int) -> Callable[[Path, float], object]:
    baselines = import_optional(f"{__package__}.video_baselines", "backbone")
    import_optional("tvdeploy.training.devices", "train").check_device(device)
    return baselines.TransformersLoop(device, thread_count).extract_features


def _measure_stages(model: Model, path: Path, queries: list[str] | None) -> dict[str, float]:
    """Run the stages one after another. In a real call they overlap, so it takes less."""
    assert model.extractor and model.row_seconds
    timestamps = [time.perf_counter()]
    images = list(model.extractor.read_images(path, model.row_seconds))
    timestamps.append(time.perf_counter())
    features = np.stack(list(model.extractor.embed_images(images)))
    timestamps.append(time.perf_counter())
    model.predict_segments(features, queries)
    timestamps.append(time.perf_counter())
    durations_ms = (1000 * np.diff(timestamps)).tolist()
    return dict(zip(("decode", "backbone", "network"), durations_ms, strict=True))

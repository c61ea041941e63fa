"""Selects what `bench` times, and collects the results."""

import logging
import platform
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np

from tvdeploy.export.calibration_data import CalibrationData
from tvdeploy.export.options import ExportOptions
from tvdeploy.runtime import load
from tvdeploy.runtime.dependencies import import_optional
from tvdeploy.runtime.devices import get_cpu_count, resolve_thread_count
from tvdeploy.runtime.errors import InputError, Parameter, check_choice
from tvdeploy.runtime.filesystem import StrPath
from tvdeploy.runtime.model_store import read_manifest

from .exports import ROW_COUNTS, load_exports, time_exports
from .synthetic_videos import write_panning_video
from .timing import Benchmark, Case, SuiteContext, use_torch_threads
from .videos import time_video

Suite = Literal["quick", "full", "sizes", "video"]
# Each suite's module and function, and the install extra that it needs.
SUITES = {
    "quick": ("standard_suite", "run_quick_suite", "train"),
    "full": ("standard_suite", "run_full_suite", "train"),
    "sizes": ("size_suite", "run_size_suite", "train"),
    "video": ("video_suite", "run_video_suite", "backbone"),
}
DEFAULT_SUITE_THREAD_COUNT = 2
logger = logging.getLogger(__name__)


def bench(
    model: StrPath | None = None,
    suite: Suite = "quick",
    threads: int | None = None,
    *,
    video: StrPath | None = None,
) -> Benchmark:
    """Time a model's exports or, without a model, a standard suite.

    Args:
        model: The model directory. A model with a backbone is timed from a video.
        suite: `quick`, `full`, `sizes` or `video`.
        threads: The number of CPU threads. The default is all, or two for the suites on features.
        video: The video to time `model` on. The default is a generated one.

    Returns:
        The machine's description, and the timings of each case.

    Raises:
        TvdeployError: An argument is invalid, a package is missing, or no export can run.
    """
    check_choice("suite", suite, Suite)
    if video is not None and model is None:
        raise InputError(
            Parameter("video"), " needs a model with a backbone; pass ", Parameter("model")
        )
    thread_count = resolve_thread_count(threads)
    if threads is None and model is None and suite != "video":
        thread_count = min(thread_count, DEFAULT_SUITE_THREAD_COUNT)
    benchmark = Benchmark(_describe_machine())
    with tempfile.TemporaryDirectory() as directory, _silence_training_logs():
        context = SuiteContext(thread_count, Path(directory), benchmark.notes)
        for case in (
            _run_suite(suite, context)
            if model is None
            else _time_model(Path(model), video, context)
        ):
            logger.info("timed: %s", case.title)
            benchmark.cases.append(case)
    return benchmark


def _run_suite(suite: Suite, context: SuiteContext) -> Iterator[Case]:
    module_name, function_name, extra = SUITES[suite]
    with use_torch_threads(context.thread_count):
        module = import_optional(f"{__package__}.{module_name}", extra)
        yield from getattr(module, function_name)(context)


def _time_model(directory: Path, video: StrPath | None, context: SuiteContext) -> Iterator[Case]:
    manifest, notes = read_manifest(directory), context.notes
    if video is not None and manifest.backbone is None:
        raise InputError(
            f"{directory} was trained on feature files and has no backbone; remove ",
            Parameter("video"),
        )
    load(directory)  # If no export can run, this raises the reason.
    exports = load_exports(directory, context.thread_count, notes)
    queries = ["a person opens the door"] if manifest.task.requires_queries else None
    if manifest.backbone:
        if video is None:
            notes.append("The video is generated. Pass --video FILE to time your own footage.")
            video = write_panning_video(context.temporary_directory / "720p.mp4", 720, seconds=16)
        yield from time_video(Path(video), exports, queries, context.thread_count, notes)
        return
    try:
        examples = CalibrationData(manifest, ExportOptions()).list_examples()[:8]
        sample_rows = np.concatenate([example.read_rows(max(ROW_COUNTS)) for example in examples])
        queries = examples[0].queries and examples[0].queries[:1]
    except InputError:
        notes.append(
            "The training data is missing, so the rows are random and the seeds unrealistic."
        )
        sample_rows = np.random.default_rng(0).random((max(ROW_COUNTS), manifest.width), np.float32)
    for row_count in ROW_COUNTS:
        title = f"{directory}, {row_count:,} x {manifest.width:,}, {context.thread_count} threads"
        rows, baseline_names = (
            np.resize(sample_rows, (row_count, manifest.width)),
            list(exports)[:1],
        )
        yield time_exports(
            title, exports, {}, baseline_names, rows, queries, context.temporary_directory
        )


def _describe_machine() -> dict[str, str]:
    cpu_info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    return {
        "processor": match[1] if match else platform.processor(),
        "cores": str(get_cpu_count()),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "onnxruntime": import_optional("onnxruntime", "cpu").__version__,
    }


@contextmanager
def _silence_training_logs() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("tvdeploy.training", "tvdeploy.video")]
    original_levels = [package_logger.level for package_logger in loggers]
    for package_logger in loggers:
        package_logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        for package_logger, level in zip(loggers, original_levels, strict=True):
            package_logger.setLevel(level)

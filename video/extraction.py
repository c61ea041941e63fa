"""Extracts the features of many videos into a feature directory."""

import logging
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

from tvdeploy.archive.executor import Failure, divide_threads, map_tasks
from tvdeploy.archive.inputs import expand_inputs
from tvdeploy.data.annotations import AnnotationSet
from tvdeploy.data.per_video import parse_positive_number
from tvdeploy.data.video_files import find_labeled_files
from tvdeploy.runtime.backends.onnx_runtime import check_cuda_provider, create_onnx_runner
from tvdeploy.runtime.dependencies import import_optional
from tvdeploy.runtime.devices import CPU, Device, parse_device, resolve_thread_count
from tvdeploy.runtime.errors import InputError, Parameter, UnavailableError
from tvdeploy.runtime.feature_files import write_npy
from tvdeploy.runtime.feature_source import FeatureSource, describe_backbone
from tvdeploy.runtime.filesystem import StrPath, lock_directory, replace_atomically
from tvdeploy.runtime.input_files import VIDEO_SUFFIXES, index_by_video_name
from tvdeploy.runtime.progress import track_progress
from tvdeploy.runtime.video.config import BACKBONE, BACKBONE_FILE, Backbone
from tvdeploy.runtime.video.extraction import FeatureExtractor

from .feature_directory import (
    claim_feature_files,
    get_default_feature_directory,
    open_feature_directory,
)
from .options import BackboneOptions, parse_roi

logger = logging.getLogger(__name__)
_extractor_lock = threading.Lock()


@dataclass
class ExtractionResult:
    files: dict[str, Path] = field(default_factory=dict)  # Video name to feature file.
    failures: dict[str, str] = field(default_factory=dict)  # Video name to error message.

    def add_failure(self, video_name: str, error: InputError) -> None:
        logger.error("%s", error)
        self.failures[video_name] = str(error)
        del self.files[video_name]


def extract_features(
    videos: StrPath | Sequence[StrPath],
    output: StrPath,
    row_seconds: float | None = None,
    backbone: str | None = None,
    *,
    roi: str | Sequence[float] | None = None,
    image_size: int | None = None,
    device: str = "cpu",
    threads: int | None = None,
    cluster: str | None = None,
) -> ExtractionResult:
    """Write `<video>.npy` for each video that has none, or that has changed.

    `row_seconds`, `backbone`, `roi` and `image_size` default to the settings of an existing
    `output`, and must not conflict with them.

    Args:
        videos: Video files, or directories of them.
        output: The feature directory.
        row_seconds: The time between sampled frames. The default is 0.5.
        backbone: A model name on the Hugging Face hub, or a local directory.
        roi: The region to use, as X, Y, W, H in fractions of the displayed frame.
        image_size: Frames are scaled to about this many pixels squared, at their aspect ratio.
        device: `cpu`, `cuda` or `cuda:N`.
        threads: The number of CPU threads. The default is one per usable CPU.
        cluster: The address of a Dask scheduler to run on.

    Returns:
        The feature file of each readable video, and an error message for each other one.

    Raises:
        InputError: An argument is invalid, or conflicts with the directory's settings.
        UnavailableError: A package, the backbone's download or the device is unavailable.
    """
    options = BackboneOptions(backbone=backbone, roi=parse_roi(roi), image_size=image_size)
    video_paths = expand_inputs(videos, VIDEO_SUFFIXES)
    return _extract_videos(
        video_paths, Path(output), row_seconds, options, parse_device(device), threads, cluster
    )


def extract_labeled_videos(
    video_directory: Path,
    label_sets: Sequence[AnnotationSet],
    row_seconds: float | str | None,
    options: BackboneOptions,
    device: Device,
) -> Path:
    """Extract the labeled videos' features for training, and return their directory."""
    if isinstance(row_seconds, str):
        raise InputError(
            "for a directory of videos, ", Parameter("row_seconds"), " must be one number"
        )
    paths = {
        path: None
        for labels in label_sets
        for path in find_labeled_files(labels, video_directory, VIDEO_SUFFIXES).values()
    }
    if device.is_gpu:
        try:
            check_cuda_provider(device)
        except UnavailableError as error:  # Training on a GPU needs only PyTorch's CUDA build.
            logger.warning("extracting features on the CPU, because %s", error)
            device = CPU
    directory = get_default_feature_directory(video_directory)
    logger.info("features go to %s", directory)
    video_paths = index_by_video_name((path, video_directory) for path in paths)
    if failures := _extract_videos(video_paths, directory, row_seconds, options, device).failures:
        raise InputError(
            f"{len(failures)} labeled videos cannot be read; replace them, or remove their labels"
        )
    return directory


def _extract_videos(
    video_paths: dict[str, Path],
    directory: Path,
    row_seconds: float | None,
    options: BackboneOptions,
    device: Device,
    threads: int | None = None,
    cluster: str | None = None,
) -> ExtractionResult:
    import_optional("av", "video")
    thread_count = resolve_thread_count(threads)
    row_seconds = (
        None
        if row_seconds is None
        else parse_positive_number(row_seconds, Parameter("row_seconds"))
    )
    if device.is_gpu and not cluster:
        check_cuda_provider(device)
    with lock_directory(directory):
        source = open_feature_directory(directory, row_seconds, options)
        if not source.backbone.preprocessing.supports_gpu:
            device = CPU
        result = ExtractionResult({name: directory / f"{name}.npy" for name in video_paths})
        errors = claim_feature_files(
            directory, {result.files[name]: path for name, path in video_paths.items()}
        )
        for name in [name for name, path in result.files.items() if path in errors]:
            result.add_failure(name, errors[result.files[name]])
        tasks = {
            name: (video_paths[name].absolute(), path.absolute())
            for name, path in result.files.items()
            if not path.exists()
        }
        logger.info(
            "extracting %d of %d videos on %s with %s, a row every %g s",
            *(len(tasks), len(video_paths), device),
            *(describe_backbone(source.backbone), source.row_seconds),
        )
        worker_count, thread_count = divide_threads(len(tasks), thread_count)
        extract_video = partial(
            _extract_video, directory.resolve(), source, device, 1 if cluster else thread_count
        )
        outcomes = map_tasks(extract_video, list(tasks.values()), worker_count, cluster)
        for name, outcome in zip(tasks, track_progress(outcomes, "video", len(tasks)), strict=True):
            if isinstance(outcome, Failure):
                result.add_failure(name, outcome.error)
    _load_extractor.cache_clear()
    return result


@lru_cache(maxsize=1)  # Shared by this process's threads, or by a cluster worker's tasks.
def _load_extractor(
    directory: Path, backbone: Backbone, device: Device, thread_count: int
) -> FeatureExtractor:
    graph = (directory / BACKBONE_FILE).read_bytes()
    runner = create_onnx_runner(graph, device, thread_count, BACKBONE)
    return FeatureExtractor(runner, backbone, device, thread_count)


def _extract_video(
    directory: Path,
    source: FeatureSource,
    device: Device,
    thread_count: int,
    task: tuple[Path, Path],
) -> None:
    video_path, feature_path = task
    with _extractor_lock:
        extractor = _load_extractor(directory, source.backbone, device, thread_count)
    feature_path.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(feature_path) as temporary_path:
        with temporary_path.open("wb") as file:
            chunks = extractor.iterate_chunks(video_path, source.row_seconds)
            write_npy(file, chunks, source.backbone.width)
        os.utime(
            temporary_path, (modification_time := video_path.stat().st_mtime, modification_time)
        )

"""Selects an export that suits the device, and loads it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .backends.onnx_runtime import load_onnx_runner
from .backends.runner import Runner, Runners
from .devices import CPU, CUDA, Device, parse_device, resolve_thread_count
from .errors import InputError, ModelError, Parameter, UnavailableError, check_choice
from .filesystem import StrPath
from .grounding.model import GroundingModel
from .localization.model import LocalizationModel
from .manifest import WEIGHTS_FILE, Engine, Export, Manifest, Precision
from .model import Model
from .model_files import ModelFiles, check_weights, get_trained_files
from .model_store import read_manifest
from .reference_outputs import SAMPLES_FILE, check_reference_outputs
from .video.config import BACKBONE

MODEL_CLASSES: dict[str, type[Model]] = {
    "localization": LocalizationModel,
    "grounding": GroundingModel,
}
# ONNX Runtime has no fast kernels for these, so they are slower than fp32 and less accurate.
EMULATED_EXPORTS = {("onnx-fp16", "cpu"), ("onnx-int8", "cuda")}
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _ExportFilter:
    engine: Engine | None
    precision: Precision | None
    device: Device | None

    def choose_device(self, export: Export) -> Device:
        return self.device or (CUDA if export.engine == "trt" else CPU)

    def rank_exports(self, exports: Sequence[Export]) -> list[Export]:
        """Return the matching exports, newest first, with the emulated ones last."""
        matching = [
            export
            for export in reversed(exports)
            if self.engine in (None, export.engine)
            and self.precision in (None, export.precision)
            and (export.engine, self.device) != ("trt", CPU)
        ]
        return sorted(
            matching,
            key=lambda export: (export.name, self.choose_device(export).type) in EMULATED_EXPORTS,
        )


@dataclass(frozen=True)
class LoadOptions:
    """The arguments of `load`, for callers that pass them on."""

    model: Path
    engine: Engine | None = None
    precision: Precision | None = None
    device: str | None = None
    threads: int | None = None

    def load_model(self) -> Model:
        return load(self.model, self.engine, self.precision, self.device, self.threads)


def load(
    model: StrPath = "model",
    engine: Engine | None = None,
    precision: Precision | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> Model:
    """Load the newest export that matches the arguments, suits the device and runs here.

    Args:
        model: The model directory.
        engine: `onnx` or `trt`. The default is either.
        precision: `fp32`, `fp16` or `int8`. The default avoids fp16 on the CPU, and int8 on ONNX
            Runtime's CUDA provider.
        device: `cpu`, `cuda` or `cuda:N`. The default is the CPU for ONNX and `cuda` for TensorRT.
        threads: The number of CPU threads. The default is one per usable CPU.

    Returns:
        A thread-safe model. It does not depend on the directory afterwards.

    Raises:
        InputError: An argument is invalid.
        ModelError: The directory is missing or corrupted, or has no matching export.
        UnavailableError: The requested engine or device cannot run. There is no fallback.
        AccuracyError: On a GPU, the export's outputs differ from its reference outputs.
    """
    check_choice("engine", engine, Engine)
    check_choice("precision", precision, Precision)
    export_filter = _ExportFilter(
        engine, precision, None if device is None else parse_device(device)
    )
    thread_count = resolve_thread_count(threads)
    if (engine, export_filter.device) == ("trt", CPU):
        raise InputError(
            *("TensorRT runs on a GPU; remove ", Parameter("device", "cpu")),
            *(", or pass ", Parameter("engine", "onnx")),
        )
    model_directory = Path(model)
    while True:
        manifest = read_manifest(model_directory)
        try:
            loaded = _load_best_export(model_directory, manifest, export_filter, thread_count)
            export = next(
                export for export in manifest.exports if export.name == loaded.export_name
            )
            options = LoadOptions(
                model_directory.resolve(),
                export.engine,
                export.precision,
                str(loaded.device),
                threads,
            )
            return replace(loaded, reload=partial(_reload_model, options, export.weights_sha256))
        except ModelError, OSError:
            if read_manifest(model_directory) == manifest:  # Otherwise a writer just committed.
                raise


def _reload_model(options: LoadOptions, weights_sha256: str) -> Model:
    model = options.load_model()
    if read_manifest(options.model).trained.files.get(WEIGHTS_FILE) != weights_sha256:
        raise ModelError(f"{options.model} was trained again after the pickled model was loaded")
    return model


def assemble_model(model_directory: Path, manifest: Manifest, runners: Runners) -> Model:
    """Construct the model that `manifest` describes, with `runners` and without a backbone."""
    return MODEL_CLASSES[manifest.task.task_name].create(
        get_trained_files(model_directory, manifest),
        task=manifest.task,
        runners=runners,
        width=manifest.width,
        row_seconds=manifest.row_seconds,
        statistics=manifest.statistics,
    )


def load_export(
    model_directory: Path,
    manifest: Manifest,
    export: Export,
    files: ModelFiles,
    device: Device = CPU,
    thread_count: int | None = None,
) -> Model:
    """Load one export, and on a GPU verify its outputs.

    `files` has the export's artifact, which may still be staged, and then the trained one.
    """

    def load_runner(graph_name: str) -> Runner:
        if export.engine == "onnx":
            return load_onnx_runner(files, graph_name, device, thread_count)
        from .backends.tensorrt import load_tensorrt_runner

        return load_tensorrt_runner(files, graph_name, device, export.precision, export.build)

    runners = {name: load_runner(name) for name in manifest.task.graph_names}
    model = assemble_model(model_directory, manifest, dict(runners))
    if backbone := manifest.backbone:
        from .video.extraction import FeatureExtractor

        if backbone.preprocessing.supports_gpu:
            backbone_device, runners[BACKBONE] = device, load_runner(BACKBONE)
        else:
            backbone_device = CPU
            runners[BACKBONE] = load_onnx_runner(files, BACKBONE, CPU, thread_count)
        extractor = FeatureExtractor(runners[BACKBONE], backbone, backbone_device, thread_count)
        model = replace(model, extractor=extractor)
    if device.is_gpu:
        check_reference_outputs(files.verify_path(SAMPLES_FILE), runners, export.precision)
    return replace(model, batch_limits=export.batch_limits, export_name=export.name, device=device)


def _load_best_export(
    model_directory: Path, manifest: Manifest, export_filter: _ExportFilter, thread_count: int
) -> Model:
    exports = export_filter.rank_exports(manifest.exports)
    if not exports:
        raise _create_missing_export_error(model_directory, manifest, export_filter)
    check_weights(model_directory, manifest)

    def load_candidate(export: Export) -> Model:
        if export.weights_sha256 != manifest.trained.files.get(WEIGHTS_FILE):
            raise ModelError(
                f"{model_directory}: {export.name} came from other weights; run `tvdeploy export`"
            )
        files = ModelFiles.from_artifacts(model_directory, export.artifact, manifest.trained)
        device = export_filter.choose_device(export)
        return load_export(model_directory, manifest, export, files, device, thread_count)

    for export in exports[:-1]:
        try:
            return load_candidate(export)
        except UnavailableError as error:
            if export.engine == "onnx":  # Every other ONNX export would fail in the same way.
                raise
            logger.info("skipping %s: %s", export.name, error)
    return load_candidate(exports[-1])


def _create_missing_export_error(
    model_directory: Path, manifest: Manifest, export_filter: _ExportFilter
) -> ModelError:
    engine, precision = export_filter.engine, export_filter.precision
    if engine == "trt":  # Exporting would not help on a machine that cannot run engines.
        from .backends.tensorrt import check_tensorrt_available

        check_tensorrt_available(export_filter.device or CUDA)
    flags = f" --engine {engine}" * bool(engine) + f" --precision {precision}" * bool(precision)
    names = ", ".join(export.name for export in manifest.exports)
    problem = f"has no such export, only {names}" if names else "has not been exported"
    return ModelError(f"{model_directory} {problem}; run `tvdeploy export{flags}`")

"""Stages the exports that one command needs, and commits them together."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tvdeploy.runtime.dependencies import require_extra
from tvdeploy.runtime.devices import parse_device
from tvdeploy.runtime.errors import InputError, ModelError, Parameter, UnavailableError
from tvdeploy.runtime.filesystem import OneOrMorePaths, StrPath
from tvdeploy.runtime.loading import load_export
from tvdeploy.runtime.manifest import (
    DEFAULT_MAX_DROP,
    WEIGHTS_FILE,
    CalibrationMethod,
    Engine,
    Export,
    ExportReport,
    Manifest,
    Precision,
)
from tvdeploy.runtime.model import Model
from tvdeploy.runtime.model_files import ModelFiles, check_weights, get_trained_files
from tvdeploy.runtime.model_store import (
    commit_manifest,
    create_staging_directory,
    describe_artifact,
    lock_model_directory,
    read_manifest,
)
from tvdeploy.runtime.reference_outputs import SAMPLES_FILE

from .calibration_data import CalibrationData
from .engines import TIMING_CACHE_FILE, EngineBuilder, create_engine_builder, write_engines
from .options import ExportOptions

REPORT_ROUNDING = 0.01  # A report's accuracies have two decimals.


def export(
    model: StrPath = "model",
    *,
    engine: Engine = "onnx",
    precision: Precision = "fp32",
    max_drop: float = DEFAULT_MAX_DROP,
    calibration: CalibrationMethod | None = None,
    features: OneOrMorePaths | None = None,
    val: StrPath | None = None,
    val_subset: str | None = None,
    fps: float | StrPath | None = None,
    label_field: str | None = None,
    row_seconds: float | StrPath | None = None,
    device: str | None = None,
) -> Export:
    """Add an export, and those it is derived from, to a model directory. A failure adds none.

    Args:
        model: The model directory.
        engine: `onnx` or `trt`.
        precision: `fp32`, `fp16` or `int8`.
        max_drop: The points of accuracy that fp16 or int8 may lose.
        calibration: How int8 ranges are chosen: `minmax` (the default), `percentile` or `entropy`.
        features: The feature directories. The default is those of training.
        val: The validation labels of the accuracy check. The default is those of training.
        val_subset: The subset of the labels to validate on.
        fps: The frame rate of labels in frames, or a JSON file of it by video.
        label_field: The column, tier or attribute that has the labels.
        row_seconds: The validation features' row duration, or a JSON file of it by video.
        device: The GPU to build engines for, as `cuda` or `cuda:N`. By default TensorRT uses
            the first GPU, and TensorRT-RTX builds for every RTX card.

    Returns:
        The export's record, whose `report` has the results of the accuracy checks.

    Raises:
        InputError: An argument is invalid, or the data is missing.
        ModelError: The directory is missing, corrupted or locked.
        AccuracyError: The export differs from its source, or loses more than `max_drop`.
        UnavailableError: A package or the GPU is missing.
    """
    options = ExportOptions(
        engine=engine,
        precision=precision,
        max_drop=max_drop,
        calibration=calibration,
        features=features,
        val=val,
        val_subset=val_subset,
        fps=fps,
        label_field=label_field,
        row_seconds=row_seconds,
        device=device,
    )
    model_directory = Path(model)
    read_manifest(model_directory)  # Before locking, which would create a missing directory.
    builder = _create_builder(options) if engine == "trt" else None
    with lock_model_directory(model_directory):
        job = _ExportJob(model_directory, read_manifest(model_directory), options)
        check_weights(model_directory, job.manifest)
        if builder:
            source = job.find_reusable_graphs() or job.export_onnx(precision)
            result = job.build_engines(source, builder)
        else:
            result = job.export_onnx(precision)
        commit_manifest(model_directory, job.manifest)
    return result


def _create_builder(options: ExportOptions) -> EngineBuilder:
    device = None if options.device is None else parse_device(options.device)
    if device and not device.is_gpu:
        raise InputError("TensorRT engines are for a GPU; remove ", Parameter("device", "cpu"))
    return create_engine_builder(device)


@dataclass
class _ExportJob:
    """Until the commit, new exports are staged, and only `manifest` lists them."""

    model_directory: Path
    manifest: Manifest
    options: ExportOptions
    staging_directories: dict[str, Path] = field(default_factory=dict)

    def find_reusable_graphs(self) -> Export | None:
        """Return the ONNX export of the requested precision, if it satisfies the options."""
        options = self.options
        source = self._find_export(f"onnx-{options.precision}")
        reports = (source.report.network, source.report.backbone) if source else ()
        for report in filter(None, reports):
            exceeds_budget = report.accuracy_drop > options.max_drop + REPORT_ROUNDING
            if (
                exceeds_budget
                or options.val
                or options.calibration not in (None, report.calibration)
            ):
                return None
        return source

    def export_onnx(self, precision: Precision) -> Export:
        data = CalibrationData(self.manifest, self.options)
        examples = data.list_examples()
        staging_directory = create_staging_directory(self.model_directory, f"onnx-{precision}")
        if precision == "fp32":
            with require_extra("train"):
                from .fp32 import write_fp32_graphs

            write_fp32_graphs(self.model_directory, self.manifest, examples, staging_directory)
            return self._add_export("onnx", precision, staging_directory)
        with require_extra("train"):
            from .reduced_precision import PrecisionJob

        validation_set = data.open_validation_set()
        source = self._find_export("onnx-fp32") or self.export_onnx("fp32")
        job = PrecisionJob(
            self._load_export(source),
            self._get_files(source),
            get_trained_files(self.model_directory, self.manifest),
            self.options,
            staging_directory,
        )
        report = job.write_graphs(examples, validation_set)
        return self._add_export("onnx", precision, staging_directory, report=report)

    def build_engines(self, source: Export, builder: EngineBuilder) -> Export:
        precision, files = source.precision, self._get_files(source)
        staging_directory = create_staging_directory(self.model_directory, f"trt-{precision}")
        timing_cache = self._read_timing_cache(builder)
        write_engines(builder, self.manifest, files, timing_cache, staging_directory)
        shutil.copyfile(files.verify_path(SAMPLES_FILE), staging_directory / SAMPLES_FILE)
        fields: dict[str, Any] = {"build": builder.build, "report": source.report}
        result = self._add_export("trt", precision, staging_directory, **fields)
        try:
            self._load_export(result, device=builder.device).close()
        except UnavailableError as error:
            if builder.build.gpu:  # It was built for this GPU, so it must run.
                raise
            fields["report"] = replace(source.report, engine_not_run_reason=str(error))
            result = self._add_export("trt", precision, staging_directory, **fields)
        return result

    def _find_export(self, name: str) -> Export | None:
        expected = name, self.manifest.trained.files.get(WEIGHTS_FILE)
        return next(
            (
                entry
                for entry in self.manifest.exports
                if (entry.name, entry.weights_sha256) == expected
            ),
            None,
        )

    def _get_files(self, export: Export) -> ModelFiles:
        staging_directory = self.staging_directories.get(export.name)
        parent_directory = staging_directory.parent if staging_directory else self.model_directory
        trained_files = get_trained_files(self.model_directory, self.manifest)
        return ModelFiles.from_artifacts(parent_directory, export.artifact) | trained_files

    def _load_export(self, export: Export, **options: Any) -> Model:
        files = self._get_files(export)
        return load_export(self.model_directory, self.manifest, export, files, **options)

    def _read_timing_cache(self, builder: EngineBuilder) -> bytes:
        earlier = [export for export in self.manifest.exports if export.build == builder.build]
        try:
            return self._get_files(earlier[-1]).read_bytes(TIMING_CACHE_FILE) if earlier else b""
        except ModelError:
            return b""  # The cache only saves build time.

    def _add_export(
        self,
        engine: Engine,
        precision: Precision,
        staging_directory: Path,
        report: ExportReport = ExportReport(),  # noqa: B008
        **fields: Any,
    ) -> Export:
        result = Export(
            engine=engine,
            precision=precision,
            artifact=describe_artifact(staging_directory),
            weights_sha256=self.manifest.trained.files[WEIGHTS_FILE],
            report=report,
            **fields,
        )
        others = [export for export in self.manifest.exports if export.name != result.name]
        self.manifest = replace(self.manifest, exports=(*others, result))
        self.staging_directories[result.name] = staging_directory
        return result

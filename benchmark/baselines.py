"""The baselines for features: the papers' unmodified networks on the common inference engines."""

import contextlib
import io
import logging
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import onnxruntime as ort
import torch
from onnxruntime import quantization

from tvdeploy.graph.onnx_export import export_baseline_graph
from tvdeploy.graph.torch_runner import create_torch_runner
from tvdeploy.runtime.arrays import Array, FloatArray
from tvdeploy.runtime.backends.onnx_runtime import (
    CUDA_PROVIDER,
    check_cuda_provider,
    create_onnx_runner,
    wrap_session,
)
from tvdeploy.runtime.backends.runner import Runner, Runners, Tensors, intercept_runner
from tvdeploy.runtime.devices import CUDA
from tvdeploy.runtime.errors import UnavailableError
from tvdeploy.runtime.loading import assemble_model
from tvdeploy.runtime.model_store import read_manifest
from tvdeploy.runtime.tasks import LocalizationConfig
from tvdeploy.training.network_loading import load_network

from .exports import Baseline
from .reference_localization import define_reference_graphs, run_reference_localization


class BaselineFactory:
    """Exports and quantizes one trained `paper` model with PyTorch's and ONNX Runtime's defaults.

    `rows` and `queries` are the calibration input.
    """

    def __init__(
        self,
        model_directory: Path,
        temporary_directory: Path,
        rows: FloatArray,
        queries: list[str] | None,
    ) -> None:
        self._model_directory, self._manifest = model_directory, read_manifest(model_directory)
        network: Any = load_network(model_directory, self._manifest)
        self._graphs = network.define_graphs() if queries else define_reference_graphs(network)
        self._eager_runners = {
            name: create_torch_runner(graph) for name, graph in self._graphs.items()
        }
        self._fp32_paths, self._int8_paths = (
            {name: temporary_directory / f"{name}-{precision}.onnx" for name in self._graphs}
            for precision in ("fp32", "int8")
        )
        sample_inputs: dict[str, Tensors] = {}

        def record_inputs(name: str, inputs: Tensors) -> dict[str, Array]:
            return self._eager_runners[name].run(sample_inputs.setdefault(name, inputs))

        recorders = {
            name: intercept_runner(runner, partial(record_inputs, name))
            for name, runner in self._eager_runners.items()
        }
        self._create_baseline(recorders)(rows, queries)
        for name, graph in self._graphs.items():
            self._fp32_paths[name].write_bytes(
                export_baseline_graph(network, graph).SerializeToString()
            )
            _run_stock_quantizer(
                self._fp32_paths[name], self._int8_paths[name], sample_inputs[name]
            )

    def create_baselines(self, thread_count: int, includes_compiled: bool) -> dict[str, Baseline]:
        def load_graphs(load_graph: Callable[[Path], Runner], paths: dict[str, Path]) -> Runners:
            return {name: load_graph(path) for name, path in paths.items()}

        engines: dict[str, Runners] = {"eager": self._eager_runners}
        if includes_compiled:
            engines["torch.compile"] = {
                name: create_torch_runner(replace(graph, function=torch.compile(graph.function)))
                for name, graph in self._graphs.items()
            }
        load_on_cpu = partial(_load_with_onnx_runtime, "CPUExecutionProvider", thread_count)
        engines["plain"] = load_graphs(load_on_cpu, self._fp32_paths)
        engines["stock INT8"] = load_graphs(load_on_cpu, self._int8_paths)
        with contextlib.suppress(UnavailableError):
            check_cuda_provider(CUDA)
            ort.preload_dlls()
            load_on_gpu = partial(_load_with_onnx_runtime, CUDA_PROVIDER, thread_count)
            engines["plain CUDA"] = load_graphs(load_on_gpu, self._fp32_paths)
        with contextlib.suppress(ImportError):
            engines["OpenVINO"] = load_graphs(
                partial(_load_with_openvino, thread_count), self._fp32_paths
            )
        return {name: self._create_baseline(runners) for name, runners in engines.items()}

    def _create_baseline(self, runners: Runners) -> Baseline:
        manifest = self._manifest
        if manifest.task.requires_queries:
            return assemble_model(self._model_directory, manifest, runners).predict_segments
        config, row_seconds = cast(LocalizationConfig, manifest.task), manifest.row_seconds or 1.0
        return lambda rows, _: run_reference_localization(runners, config, row_seconds, rows)


def _load_with_onnx_runtime(provider: str, thread_count: int, path: Path) -> Runner:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = thread_count, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # As in the runtime.
    return wrap_session(ort.InferenceSession(path, options, [provider]))


def _load_with_openvino(thread_count: int, path: Path) -> Runner:
    # Without its telemetry package, OpenVINO uses a stub that sends nothing.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    settings: Any = {"INFERENCE_NUM_THREADS": thread_count, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.Core().compile_model(path, "CPU", settings | {"ENABLE_CPU_PINNING": False})
    onnx_runner = create_onnx_runner(path.read_bytes())  # It provides the tensor specs.
    names = [spec.name for spec in onnx_runner.output_specs]
    return intercept_runner(
        onnx_runner, lambda inputs: dict(zip(names, compiled(dict(inputs)).to_tuple(), strict=True))
    )


def _run_stock_quantizer(source: Path, destination: Path, inputs: Tensors) -> None:
    class SingleInputReader(quantization.CalibrationDataReader):  # type: ignore[misc]
        remaining = iter([inputs])

        def get_next(self) -> Tensors | None:
            return next(self.remaining, None)

    logging.disable(logging.WARNING)  # It logs advice on the root logger.
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            quantization.quantize_static(
                source,
                destination,
                SingleInputReader(),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
            )
    finally:
        logging.disable(logging.NOTSET)

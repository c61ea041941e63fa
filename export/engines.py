"""Builds TensorRT engines from ONNX graphs, with `tensorrt` or `tensorrt_rtx` and no PyTorch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tvdeploy.runtime.backends.cuda import CudaApi, get_gpu_name
from tvdeploy.runtime.backends.tensorrt import LIBRARY_EXTRAS, get_logger, list_installed_libraries
from tvdeploy.runtime.dependencies import import_optional
from tvdeploy.runtime.devices import CUDA, Device
from tvdeploy.runtime.errors import UnavailableError
from tvdeploy.runtime.manifest import EngineBuild, Manifest
from tvdeploy.runtime.model_files import ModelFiles
from tvdeploy.runtime.tasks import BatchLimits
from tvdeploy.runtime.video.config import BACKBONE, MAX_ASPECT_RATIO, WholeFrame, get_gpu_batch_size

TIMING_CACHE_FILE = "timing.cache"
OPTIMAL_DIMENSIONS = {"rows": 512, "seeds": 16, "taps": 64, "queries": 1, "words": 12}


class AxisRange(NamedTuple):
    """One dynamic axis of an optimization profile."""

    minimum: int
    optimal: int
    maximum: int


@dataclass(frozen=True)
class EngineBuilder:
    trt: Any  # The TensorRT module.
    build: EngineBuild
    device: Device

    def build_engine(
        self,
        graph: bytes,
        graph_name: str,
        axes: Mapping[str, AxisRange],
        timing_cache: bytes = b"",
    ) -> tuple[bytes, bytes]:
        """Return the serialized engine, and `timing_cache` with this build's entries added."""
        trt, logger = self.trt, get_logger(self.trt)
        if self.build.gpu:
            CudaApi().cudaSetDevice(self.device.index)
        builder = trt.Builder(logger)
        strongly_typed = getattr(trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
        network = builder.create_network(0 if strongly_typed is None else 1 << int(strongly_typed))
        parser = trt.OnnxParser(network, logger)
        if not parser.parse(graph):
            reason = parser.get_error(0) if parser.num_errors else "no reason given"
            raise UnavailableError(f"TensorRT cannot parse the {graph_name} graph: {reason}")

        config = builder.create_builder_config()
        config.clear_flag(trt.BuilderFlag.TF32)  # Its 10-bit mantissa fails the fp32 tolerance.
        is_rtx = self.build.library == "tensorrt_rtx"  # It tunes kernels at run time instead.
        if is_rtx:
            config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # For CUDA graph capture.
            if self.build.gpu:
                config.num_compute_capabilities = 1
                config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)
        else:
            cache = config.create_timing_cache(timing_cache)
            if cache is None or not config.set_timing_cache(cache, ignore_mismatch=False):
                config.set_timing_cache(config.create_timing_cache(b""), ignore_mismatch=False)
        profile = _create_profile(builder, network, axes)
        if profile is not None and config.add_optimization_profile(profile) < 0:
            raise UnavailableError(f"TensorRT rejected the {graph_name} graph's profile {axes}")
        engine = builder.build_serialized_network(network, config)
        if engine is None:
            raise UnavailableError(
                f"TensorRT could not build the {graph_name} graph; its own message is above"
            )
        updated_cache = None if is_rtx else config.get_timing_cache()
        return bytes(engine), bytes(updated_cache.serialize()) if updated_cache else b""


def create_engine_builder(device: Device | None = None) -> EngineBuilder:
    """Select a library and a target.

    TensorRT is preferred, and builds for a GPU that is here. TensorRT-RTX builds for `device`, or
    without one for every RTX card, which needs no GPU.
    """
    libraries = list_installed_libraries()
    library: Any = libraries[0]
    gpu_name = None
    if device or library == "tensorrt":
        try:
            gpu_name = get_gpu_name(device or CUDA)
        except UnavailableError:
            if device or "tensorrt_rtx" not in libraries:
                raise
            library = "tensorrt_rtx"
    trt = import_optional(library, LIBRARY_EXTRAS[library])
    build = EngineBuild(library=library, version=trt.__version__, gpu=gpu_name)
    return EngineBuilder(trt, build, device or CUDA)


def write_engines(
    builder: EngineBuilder,
    manifest: Manifest,
    graph_files: ModelFiles,
    timing_cache: bytes,
    output_directory: Path,
) -> None:
    """Write an engine for each graph, the backbone included, and the updated timing cache."""
    axis_limits = manifest.task.get_axis_limits(BatchLimits())
    task_axes = {
        name: AxisRange(1, min(OPTIMAL_DIMENSIONS[name], limit), limit)
        for name, limit in axis_limits.items()
    }
    axes_by_graph = dict.fromkeys(manifest.task.graph_names, task_axes)
    match manifest.backbone and manifest.backbone.preprocessing:
        case WholeFrame() as preprocessing:
            axes_by_graph[BACKBONE] = _get_backbone_axes(preprocessing)
    for name, axes in axes_by_graph.items():
        graph = graph_files.read_bytes(f"{name}.onnx")
        engine, timing_cache = builder.build_engine(graph, name, axes, timing_cache)
        (output_directory / f"{name}.engine").write_bytes(engine)
    (output_directory / TIMING_CACHE_FILE).write_bytes(timing_cache)


def _get_backbone_axes(preprocessing: WholeFrame) -> dict[str, AxisRange]:
    """Cover every aspect ratio, and optimize for full batches at 16:9."""
    max_side, min_side = preprocessing.compute_input_size(MAX_ASPECT_RATIO, 1)
    width, height = preprocessing.compute_input_size(16, 9)
    batch_size = get_gpu_batch_size(preprocessing.image_size)
    return {
        "frames": AxisRange(1, batch_size, batch_size),
        "height": AxisRange(min_side, height, max_side),
        "width": AxisRange(min_side, width, max_side),
    }


def _create_profile(builder: Any, network: Any, axes: Mapping[str, AxisRange]) -> Any:
    """Return the network's optimization profile, or None if all its input shapes are static."""
    inputs = map(network.get_input, range(network.num_inputs))
    dynamic_inputs = [tensor for tensor in inputs if -1 in tensor.shape]
    profile = builder.create_optimization_profile() if dynamic_inputs else None
    for tensor in dynamic_inputs:
        ranges = [
            axes[tensor.get_dimension_name(axis)] if size < 0 else (size, size, size)
            for axis, size in enumerate(tensor.shape)
        ]
        profile.set_shape(tensor.name, *zip(*ranges, strict=True))  # type: ignore[union-attr]
    return profile

"""Engines from the real TensorRT builder. None is deserialized, because that needs a driver."""

import shutil
from itertools import product
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from tests.support import RECIPE_OPTIONS
from tvdeploy.export import export, workloads
from tvdeploy.export.engines import create_engine_builder
from tvdeploy.runtime import TvdeployError
from tvdeploy.runtime.model_store import read_manifest

FAST_CASES = [("localization", "fp32"), ("grounding", "fp32"), ("backbone", "fp32")]
SLOW_CASES = [
    pytest.param(case, marks=pytest.mark.slow)
    for case in product(RECIPE_OPTIONS, ["fp32", "fp16", "int8"])
    if case not in FAST_CASES
]
# For the tiny backbone, whose image size is 64, at aspect ratios from 1:4 to 4:1.
BACKBONE_AXIS_RANGES = {"frames": (1, 256), "height": (32, 128), "width": (32, 128)}


class RecordingBuilder:
    """Delegates to a real builder, and appends each build's arguments and result to `builds`."""

    def __init__(self, trt, builder, builds):
        self._trt, self._builder, self._builds, self._profile = trt, builder, builds, None

    def __getattr__(self, name):
        return getattr(self._builder, name)

    def create_optimization_profile(self):
        self._profile = self._builder.create_optimization_profile()
        return self._profile

    def build_serialized_network(self, network, config):
        inputs = [network.get_input(index) for index in range(network.num_inputs)]
        outputs = [network.get_output(index) for index in range(network.num_outputs)]
        profile = {
            tensor.name: [tuple(shape) for shape in self._profile.get_shape(tensor.name)]
            for tensor in inputs
            if config.num_optimization_profiles and -1 in tensor.shape
        }
        engine = self._builder.build_serialized_network(network, config)
        build = SimpleNamespace(
            inputs=self._describe_tensors(inputs),
            outputs=self._describe_tensors(outputs),
            profile=profile,
            uses_tf32=config.get_flag(self._trt.BuilderFlag.TF32),
            quantizes=any(layer.type == self._trt.LayerType.QUANTIZE for layer in network),
            engine=bytes(engine),
        )
        self._builds.append(build)
        return engine

    def _describe_tensors(self, tensors):
        return [(tensor.name, np.dtype(self._trt.nptype(tensor.dtype))) for tensor in tensors]


@pytest.fixture(scope="module", params=FAST_CASES + SLOW_CASES, ids="-".join)
def engine_export(get_model, tmp_path_factory, request):
    """An export, with each graph's ONNX model and the build that produced its engine file."""
    model_name, precision = request.param
    has_backbone = model_name == "backbone"
    source = (
        request.getfixturevalue("shared_video_model") if has_backbone else get_model(model_name)
    )
    directory = shutil.copytree(source.directory, tmp_path_factory.mktemp("engines") / "model")
    trt, builds = create_engine_builder().trt, []
    builder_class = trt.Builder
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            trt, "Builder", lambda logger: RecordingBuilder(trt, builder_class(logger), builds)
        )
        record = export(directory, engine="trt", precision=precision, max_drop=100)
    task = read_manifest(directory).task
    graph_paths = {
        name: next(directory.glob(f"onnx-{precision}-*/{name}.onnx")) for name in task.graph_names
    }
    if has_backbone:
        graph_paths["backbone"] = next(directory.rglob("backbone.onnx"))
    axis_limits = task.get_axis_limits(record.batch_limits)
    return SimpleNamespace(
        directory=directory,
        record=record,
        models={name: onnx.load(path) for name, path in graph_paths.items()},
        builds=dict(zip(graph_paths, builds, strict=True)),
        axis_ranges={axis: (1, limit) for axis, limit in axis_limits.items()}
        | BACKBONE_AXIS_RANGES,
    )


def describe_onnx_tensors(tensors):
    return [
        (tensor.name, onnx.helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type))
        for tensor in tensors
    ]


def compute_shape_bounds(tensor, axis_ranges):
    """Return the minimum and the maximum shape of an ONNX input."""
    ranges = [
        axis_ranges[axis.dim_param] if axis.dim_param else (axis.dim_value, axis.dim_value)
        for axis in tensor.type.tensor_type.shape.dim
    ]
    return tuple(zip(*ranges, strict=True))


def test_each_engine_file_contains_its_graphs_build(engine_export):
    artifact_directory = engine_export.directory / engine_export.record.artifact.directory
    actual = {path.stem: path.read_bytes() for path in artifact_directory.glob("*.engine")}
    assert actual == {name: build.engine for name, build in engine_export.builds.items()}
    assert min(map(len, actual.values())) > 1000


def test_network_names_and_dtypes_match_onnx_graph(engine_export):
    for name, model in engine_export.models.items():
        assert engine_export.builds[name].inputs == describe_onnx_tensors(model.graph.input)
        assert engine_export.builds[name].outputs == describe_onnx_tensors(model.graph.output)


def test_profile_covers_batch_limits(engine_export):
    for name, model in engine_export.models.items():
        bounds = {
            tensor.name: compute_shape_bounds(tensor, engine_export.axis_ranges)
            for tensor in model.graph.input
        }
        expected = {key: (low, high) for key, (low, high) in bounds.items() if low != high}
        profile = engine_export.builds[name].profile
        assert {key: (low, high) for key, (low, _, high) in profile.items()} == expected


def test_network_is_quantized_only_for_int8(engine_export):
    is_quantized = any(build.quantizes for build in engine_export.builds.values())
    assert is_quantized == (engine_export.record.precision == "int8")


def test_builder_disables_tf32(engine_export):
    assert {build.uses_tf32 for build in engine_export.builds.values()} == {False}


def test_source_graphs_pass_onnx_checker(engine_export):
    paths = list(engine_export.directory.glob(f"onnx-{engine_export.record.precision}-*/*.onnx"))
    assert paths
    for path in paths:
        onnx.checker.check_model(path)


def test_build_engine_reports_parser_error():
    with pytest.raises(TvdeployError, match="cannot parse the detector graph"):
        create_engine_builder().build_engine(b"not a graph", "detector", {})


@pytest.fixture
def lossy_int8_directory(copy_model, monkeypatch):
    """A model directory whose int8 export reports a loss of 2 points."""
    directory = copy_model("localization").directory
    with monkeypatch.context() as patch:
        patch.setattr(workloads, "compute_agreement", lambda *_: 98)
        export(directory, precision="int8", max_drop=20)
    return directory


def test_engine_export_reuses_graph_within_max_drop(lossy_int8_directory):
    record = export(lossy_int8_directory, engine="trt", precision="int8", max_drop=3)
    assert record.report.network.accuracy.reduced == 98


def test_engine_export_replaces_graph_that_exceeds_max_drop(lossy_int8_directory):
    record = export(lossy_int8_directory, engine="trt", precision="int8")
    assert record.report.network.accuracy.reduced >= 99.5

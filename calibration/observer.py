"""Records a graph's activation ranges while the inference pipeline runs, in constant memory."""

import math
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np
from onnx import ModelProto, ValueInfoProto

from tvdeploy.graph.layers import MATMUL_OP_TYPES
from tvdeploy.runtime.arrays import Array
from tvdeploy.runtime.backends.onnx_runtime import create_onnx_runner
from tvdeploy.runtime.backends.runner import DelegatingRunner, Runner, Tensors
from tvdeploy.runtime.manifest import CalibrationMethod

ValueRange = tuple[float, float]
BIN_COUNT = 1024
QUANTIZED_BIN_COUNT = 254  # The intervals between the symmetric int8 levels, -127 to 127.
PERCENTILE = 99.99
SAMPLE_INPUT_COUNT = 6


class ActivationObserver(DelegatingRunner):
    """A runner that also records ranges, multiply-accumulate counts and its first inputs.

    The first pass over the data finds each range. After `start_histograms`, a second pass fills a
    histogram within it.
    """

    def __init__(self, model: ModelProto, tensor_names: Collection[str]) -> None:
        self.ranges: dict[str, ValueRange] = {}
        self.max_rms: dict[str, float] = {}  # The largest root mean square of one call.
        self.mac_counts: Counter[str] = Counter()  # By node name.
        self.sample_inputs: list[Tensors] = []
        self._tensor_names = set(tensor_names)
        self._histograms: dict[str, Array] | None = None
        graph = model.graph
        self._matmul_nodes = [node for node in graph.node if node.op_type in MATMUL_OP_TYPES]
        self._constant_shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
        self._output_names = [output.name for output in graph.output]
        operands = {name for node in self._matmul_nodes for name in (node.input[0], node.output[0])}
        activations = {name for node in graph.node for name in node.output if name}
        extra_names = (self._tensor_names | operands) & activations - set(self._output_names)
        instrumented = ModelProto()
        instrumented.CopyFrom(model)
        instrumented.graph.output.extend(ValueInfoProto(name=name) for name in sorted(extra_names))
        self._runner = create_onnx_runner(instrumented.SerializeToString())

    def get_delegate(self) -> Runner:
        return self._runner

    def run(self, inputs: Tensors) -> dict[str, Array]:
        tensors = {**inputs, **self._runner.run(inputs)}
        for name in self._tensor_names.intersection(tensors):
            if tensors[name].dtype == np.float32 and tensors[name].size:
                self._record_tensor(name, tensors[name])
        if self._histograms is None:
            self._count_macs(tensors)
            if len(self.sample_inputs) < SAMPLE_INPUT_COUNT:
                self.sample_inputs.append({name: np.array(value) for name, value in inputs.items()})
        return {name: tensors[name] for name in self._output_names}

    def start_histograms(self) -> None:
        self._histograms = {}

    def compute_ranges(self, method: CalibrationMethod) -> dict[str, ValueRange]:
        """Return the ranges to quantize over, with outliers clipped by `method`."""
        ranges = dict(self.ranges)
        for name, counts in (self._histograms or {}).items():
            low, high = ranges[name]
            if method != "minmax" and counts.any():
                threshold = _compute_threshold(counts, max(-low, high), method)
                ranges[name] = max(low, -threshold), min(high, threshold)
        return ranges

    def _record_tensor(self, name: str, value: Array) -> None:
        low, high = self.ranges.get(name, (0.0, 0.0))
        if self._histograms is None:
            self.ranges[name] = min(low, float(value.min())), max(high, float(value.max()))
            rms = float(np.linalg.norm(value.ravel())) / math.sqrt(value.size)
            self.max_rms[name] = max(self.max_rms.get(name, 1e-12), rms)
        else:  # Zeros, such as a ReLU's, are exact at any scale.
            magnitude = max(-low, high, 1e-12)
            counts, _ = np.histogram(value[value != 0], BIN_COUNT, (-magnitude, magnitude))
            self._histograms[name] = self._histograms.get(name, 0) + counts

    def _count_macs(self, tensors: Mapping[str, Array]) -> None:
        shapes = self._constant_shapes
        for node in self._matmul_nodes:
            macs_per_output = (shapes.get(node.input[0]) or tensors[node.input[0]].shape)[-1]
            if node.op_type == "Conv":
                macs_per_output = math.prod(shapes[node.input[1]][1:])
            elif node.op_type == "GRU":
                macs_per_output = 3 * (macs_per_output + shapes[node.input[2]][-1])
            self.mac_counts[node.name] += tensors[node.output[0]].size * macs_per_output


def _compute_threshold(counts: Array, magnitude: float, method: CalibrationMethod) -> float:
    edges, center = (
        np.linspace(-magnitude, magnitude, BIN_COUNT + 1, dtype=np.float32),
        BIN_COUNT // 2,
    )
    if method == "percentile":
        cumulative_counts = (counts[center:] + counts[center - 1 :: -1]).cumsum()
        bin_index = np.searchsorted(cumulative_counts, cumulative_counts[-1] * PERCENTILE / 100)
        return float(edges[center + 1 + bin_index])
    from onnxruntime.quantization.calibrate import HistogramCollector

    collector = HistogramCollector(
        "entropy", True, BIN_COUNT, QUANTIZED_BIN_COUNT, PERCENTILE, "same"
    )
    # The collector's layout: counts, bin edges, minimum, maximum and magnitude.
    histogram = (counts, edges, edges[:1].reshape(()), edges[-1:].reshape(()), edges[-1])
    return float(collector.get_entropy_threshold(histogram, QUANTIZED_BIN_COUNT)[1])

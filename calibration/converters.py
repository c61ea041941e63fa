"""A converter per precision: one calibrated graph, convertible with any subset of its layers."""

from abc import ABC, abstractmethod
from collections.abc import Collection

from onnx import ModelProto

from tvdeploy.graph.layers import find_layers
from tvdeploy.runtime.backends.onnx_runtime import create_onnx_runner
from tvdeploy.runtime.errors import AccuracyError
from tvdeploy.runtime.reference_outputs import compute_relative_error

from . import fp16, int8
from .observer import ActivationObserver

PORTABLE_SUFFIX, CPU_SUFFIX = ".onnx", ".cpu.onnx"
MIN_LAYER_MAC_FRACTION = 0.002
MIN_LAYER_WEIGHT_COUNT = 65_536
MAX_REFERENCE_ROWS = 16  # The reference evaluator is slow.


class Converter(ABC):
    def __init__(self, model: ModelProto) -> None:
        self.model, self.layers = model, find_layers(model)
        self.observer = ActivationObserver(model, self._list_observed_tensors())
        self.ranges = self.observer.ranges

    @abstractmethod
    def convert_layers(self, layer_names: Collection[str]) -> dict[str, ModelProto]:
        """Return the graph's variants by file suffix, with the other layers in fp32."""

    @abstractmethod
    def check_variant(self, graph_name: str, portable_variant: ModelProto) -> None:
        """Raise `AccuracyError` for a defect that running on the CPU would not reveal."""

    @abstractmethod
    def _list_observed_tensors(self) -> set[str]: ...

    @abstractmethod
    def _list_fp32_nodes(self, layer_names: Collection[str]) -> set[str]: ...

    def exclude_low_cost_layers(self, total_mac_count: int) -> None:
        """Exclude layers with few weights and little compute, which would only add error."""
        self.layers = {
            name: layer
            for name, layer in self.layers.items()
            if self.observer.mac_counts[name] > MIN_LAYER_MAC_FRACTION * total_mac_count
            or (layer.weight is not None and layer.weight.size > MIN_LAYER_WEIGHT_COUNT)
        }

    def count_converted_macs(self, layer_names: Collection[str]) -> int:
        fp32_nodes = self._list_fp32_nodes(layer_names)
        return sum(
            count for name, count in self.observer.mac_counts.items() if name not in fp32_nodes
        )

    def measure_sensitivities(self) -> dict[str, float]:
        """Return the mean output error when only one layer is converted, for each layer."""
        inputs, fp32_runner = (
            self.observer.sample_inputs,
            create_onnx_runner(self.model.SerializeToString()),
        )
        expected_outputs = [fp32_runner.run(tensors) for tensors in inputs]

        def measure_error(variant: ModelProto) -> float:
            actual_outputs = map(create_onnx_runner(variant.SerializeToString()).run, inputs)
            return sum(
                max(compute_relative_error(actual[name], expected[name]) for name in expected)
                for actual, expected in zip(actual_outputs, expected_outputs, strict=True)
            )

        return {
            name: sum(map(measure_error, self.convert_layers([name]).values())) / len(inputs)
            for name in self.layers
        }

    def estimate_sensitivities(self) -> dict[str, float]:
        """Return each layer's input range over its RMS, which scales its quantization noise.

        Unlike `measure_sensitivities`, this needs no inference session per layer.
        """
        inputs = {name: layer.node.input[0] for name, layer in self.layers.items()}
        return {
            name: (self.ranges[tensor][1] - self.ranges[tensor][0]) / self.observer.max_rms[tensor]
            for name, tensor in inputs.items()
        }


class Fp16Converter(Converter):
    def convert_layers(self, layer_names: Collection[str]) -> dict[str, ModelProto]:
        return {
            PORTABLE_SUFFIX: fp16.convert_to_fp16(self.model, self._list_fp32_nodes(layer_names))
        }

    def check_variant(self, graph_name: str, portable_variant: ModelProto) -> None:
        inputs = min(self.observer.sample_inputs, key=lambda t: sum(x.size for x in t.values()))
        if graph_name == "detector":
            inputs = {name: value[:MAX_REFERENCE_ROWS] for name, value in inputs.items()}
        if not fp16.has_finite_outputs(portable_variant, inputs):
            raise AccuracyError(f"the {graph_name} graph overflows in fp16")

    def _list_observed_tensors(self) -> set[str]:
        return {name for node in self.model.graph.node for name in (*node.input, *node.output)}

    def _list_fp32_nodes(self, layer_names: Collection[str]) -> set[str]:
        return fp16.find_fp32_nodes(self.model, self.ranges) | self.layers.keys() - layer_names


class Int8Converter(Converter):
    def convert_layers(self, layer_names: Collection[str]) -> dict[str, ModelProto]:
        layers = {name: layer for name, layer in self.layers.items() if name in layer_names}
        return {
            CPU_SUFFIX: int8.quantize_for_cpu(self.model, layers, self.ranges),
            PORTABLE_SUFFIX: int8.quantize_for_tensorrt(self.model, layers, self.ranges),
        }

    def check_variant(self, graph_name: str, portable_variant: ModelProto) -> None:
        """Do nothing, because the CPU simulates Q/DQ nodes exactly."""

    def _list_observed_tensors(self) -> set[str]:
        return {name for layer in self.layers.values() for name in layer.quantized_tensors}

    def _list_fp32_nodes(self, layer_names: Collection[str]) -> set[str]:
        return self.observer.mac_counts.keys() - layer_names


CONVERTER_CLASSES: dict[str, type[Converter]] = {"fp16": Fp16Converter, "int8": Int8Converter}

"""Finds a graph's quantizable layers, and the nodes that need float32's dynamic range."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from tvdeploy.runtime.arrays import FloatArray

MATMUL_OP_TYPES = ("Conv", "MatMul", "Gemm", "GRU")
MIN_INPUT_WIDTH, MIN_OUTPUT_WIDTH = 16, 8  # A smaller layer gains nothing from integer kernels.
# An exponential's output is precision-sensitive until the operator that normalizes it.
NORMALIZING_OP_TYPES = {"Exp": "Div", "Softmax": "Log"}
MAX_SENSITIVE_PATH_LENGTH = 5


@dataclass(frozen=True)
class Layer:
    """A convolution, a matrix product or a GRU."""

    node: NodeProto
    # (outputs, inputs, *kernel) for a convolution, or else (inputs, outputs). None for a product of
    # two activations.
    weight: FloatArray | None
    bias: FloatArray | None
    output: str  # After the fused nodes.
    fused_node_names: Sequence[str] = ()  # A bias addition or a ReLU that the kernel performs.
    has_relu: bool = False

    @property
    def is_convolution(self) -> bool:
        return self.node.op_type == "Conv"

    @property
    def quantized_tensors(self) -> list[str]:
        """The activations whose ranges its integer kernels need."""
        if self.weight is None:
            return [*self.node.input, self.output]
        return [self.node.input[0], *[self.output] * self.is_convolution]


def get_attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def map_consumers(model: ModelProto) -> dict[str, list[NodeProto]]:
    """Return the nodes that read each tensor. An empty node represents a graph output."""
    consumers = {output.name: [NodeProto()] for output in model.graph.output}
    for node in model.graph.node:
        for name in node.input:
            consumers.setdefault(name, []).append(node)
    return consumers


def find_precision_sensitive_nodes(model: ModelProto) -> set[str]:
    """Return the nodes from each exponential to the division or logarithm that normalizes it.

    Their values span many orders of magnitude, and the smallest ones matter.
    """
    consumers = map_consumers(model)
    names: set[str] = set()
    for source in model.graph.node:
        paths = [[source]] if source.op_type in NORMALIZING_OP_TYPES else []
        for path in paths:
            if path[-1].op_type == NORMALIZING_OP_TYPES[source.op_type]:
                names.update(node.name for node in path)
            elif len(path) < MAX_SENSITIVE_PATH_LENGTH and path[-1].output:
                paths += [[*path, node] for node in consumers.get(path[-1].output[0], [])]
    return names


def find_layers(model: ModelProto) -> dict[str, Layer]:
    """Return the layers that can run in integers, by node name."""
    finder, sensitive_names = _LayerFinder(model), find_precision_sensitive_nodes(model)
    nodes = (node for node in model.graph.node if node.op_type in MATMUL_OP_TYPES)
    layers = (finder.parse_layer(node) for node in nodes if node.name not in sensitive_names)
    return {layer.node.name: layer for layer in layers if layer}


class _LayerFinder:
    def __init__(self, model: ModelProto) -> None:
        self._constants = {constant.name: constant for constant in model.graph.initializer}
        self._consumers = map_consumers(model)

    def parse_layer(self, node: NodeProto) -> Layer | None:
        if node.op_type == "GRU":
            input_weight, state_weight, bias = (
                self._get_array(name)[0] for name in node.input[1:4]
            )
            return Layer(
                node, np.concatenate([input_weight.T, state_weight.T]), bias, node.output[0]
            )
        is_constant = [name in self._constants for name in node.input]
        if node.op_type == "MatMul" and not any(is_constant):
            relu = self._get_only_consumer(node, "Relu")
            return relu and Layer(node, None, None, relu.output[0], [relu.name], has_relu=True)
        if is_constant[0] or not all(is_constant[1:]):
            return None
        weight = self._get_array(node.input[1])
        bias = self._get_array(node.input[2]) if len(node.input) > 2 else None
        parse = self._parse_convolution if node.op_type == "Conv" else self._parse_linear
        return parse(node, weight, bias)

    def _parse_convolution(
        self, node: NodeProto, weight: FloatArray, bias: FloatArray | None
    ) -> Layer | None:
        output_width = len(weight) // get_attributes(node).get("group", 1)
        if weight[0].size < MIN_INPUT_WIDTH or output_width < MIN_OUTPUT_WIDTH:
            return None
        if relu := self._get_only_consumer(node, "Relu"):
            return Layer(node, weight, bias, relu.output[0], [relu.name], has_relu=True)
        return Layer(node, weight, bias, node.output[0])

    def _parse_linear(
        self, node: NodeProto, weight: FloatArray, bias: FloatArray | None
    ) -> Layer | None:
        attributes = get_attributes(node)
        is_unscaled = attributes.get("alpha", 1) == attributes.get("beta", 1) == 1
        if weight.ndim != 2 or attributes.get("transA") or not is_unscaled:
            return None
        weight = weight.T if attributes.get("transB") else weight
        if weight.shape[0] < MIN_INPUT_WIDTH or weight.shape[1] < MIN_OUTPUT_WIDTH:
            return None
        if bias is None and (addition := self._get_only_consumer(node, "Add")):
            for name in self._constants.keys() & addition.input:
                if tuple(self._constants[name].dims) == weight.shape[1:]:
                    bias = self._get_array(name)
                    return Layer(node, weight, bias, addition.output[0], [addition.name])
        return Layer(node, weight, bias, node.output[0])

    def _get_array(self, name: str) -> FloatArray:
        return numpy_helper.to_array(self._constants[name])

    def _get_only_consumer(self, node: NodeProto, op_type: str) -> NodeProto | None:
        consumers = self._consumers.get(node.output[0], [])
        return consumers[0] if [other.op_type for other in consumers] == [op_type] else None

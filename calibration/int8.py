"""Quantizes a graph to int8: with integer kernels for the CPU, or Q/DQ nodes for TensorRT."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from tvdeploy.graph.builder import GraphBuilder, rebuild_model
from tvdeploy.graph.layers import Layer, get_attributes
from tvdeploy.runtime.arrays import Array, FloatArray

from .observer import ValueRange

# Without VNNI, x86 adds pairs of u8 x s8 products in 16 bits. These weights cannot overflow that.
MAX_CPU_WEIGHT = 63
MAX_INT8 = 127


class QuantizedTensor(NamedTuple):
    """The names of the three tensors that ONNX's quantized operators take."""

    values: str
    scale: str
    zero_point: str


class QuantizingBuilder(GraphBuilder):
    def __init__(self, scope: str = "tvdeploy") -> None:
        super().__init__(scope)
        self.quantized: dict[str, QuantizedTensor] = {}  # By the name of the float tensor.

    def add_parameters(self, scale: float, zero_point: Array) -> tuple[str, str]:
        return self.add_constant(scale), self.add_constant(zero_point, zero_point.dtype)

    def quantize_activation(self, tensor: str, scale: float, zero_point: Array) -> QuantizedTensor:
        if tensor not in self.quantized:
            parameters = self.add_parameters(scale, zero_point)
            values = self.add_node("QuantizeLinear", tensor, *parameters)
            self.quantized[tensor] = QuantizedTensor(values, *parameters)
        return self.quantized[tensor]

    def add_weight(self, values: Array, scales: FloatArray) -> QuantizedTensor:
        zero_points = self.add_constant(np.zeros(len(scales)), np.int8)
        return QuantizedTensor(
            self.add_constant(values, np.int8), self.add_constant(scales), zero_points
        )

    def add_integer_matmul(
        self, source: QuantizedTensor, weight: FloatArray, bias: FloatArray | None, output: str = ""
    ) -> str:
        """Add a CPU integer product with a float result."""
        values, scales, _ = self.add_weight(*quantize_weight(weight, 1, MAX_CPU_WEIGHT))
        inputs = [source.values, values, source.scale, scales, source.zero_point]
        inputs += [] if bias is None else ["", self.add_constant(bias)]
        return self.add_node("MatMulIntegerToFloat", *inputs, output=output, domain="com.microsoft")

    def replace_layers(
        self, model: ModelProto, layers: Mapping[str, Layer], add_layer: Callable[[Layer], None]
    ) -> ModelProto:
        fused_names = {name for layer in layers.values() for name in layer.fused_node_names}
        for node in model.graph.node:
            if node.name in layers:
                add_layer(layers[node.name])
            elif node.name not in fused_names:
                self.nodes.append(node)
        return rebuild_model(model, self.nodes, self.constants)


def quantize_weight(weight: FloatArray, axis: int, max_value: int) -> tuple[Array, FloatArray]:
    """Return symmetric integers, and a scale for each output channel along `axis`."""
    other_axes = tuple(other for other in range(weight.ndim) if other != axis)
    magnitudes = np.abs(weight).max(other_axes, keepdims=True)
    scales = np.maximum(magnitudes, 1e-4 * magnitudes.max() + 1e-20) / max_value
    return np.rint(weight / scales).astype(np.int8), scales.ravel()


def quantize_for_cpu(
    model: ModelProto, layers: Mapping[str, Layer], ranges: Mapping[str, ValueRange]
) -> ModelProto:
    """Use unsigned activations and 7-bit weights, in ONNX Runtime's integer kernels."""
    builder = QuantizingBuilder()

    def add_requantizing_node(layer: Layer, op_type: str, inputs: list[str], *bias: str) -> None:
        # An output range that starts at zero performs the ReLU.
        parameters = builder.add_parameters(*_compute_uint8_parameters(ranges[layer.output]))
        values = builder.add_node(
            op_type, *inputs, *parameters, *bias, **get_attributes(layer.node)
        )
        builder.quantized[layer.output] = QuantizedTensor(values, *parameters)
        builder.add_node("DequantizeLinear", values, *parameters, output=layer.output)

    def add_layer(layer: Layer) -> None:
        left, right = layer.node.input[:2]
        scale, zero_point = _compute_uint8_parameters(ranges[left])
        source = builder.quantize_activation(left, scale, zero_point)
        if layer.weight is None:
            parameters = _compute_int8_parameters(ranges[right], MAX_CPU_WEIGHT)
            factor = builder.quantize_activation(right, *parameters)
            bounds = [builder.add_constant(sign * MAX_CPU_WEIGHT, np.int8) for sign in (-1, 1)]
            factor = factor._replace(values=builder.add_node("Clip", factor.values, *bounds))
            add_requantizing_node(layer, "QLinearMatMul", [*source, *factor])
        elif layer.node.op_type == "GRU":
            _add_gru(builder, layer, source)
        elif layer.is_convolution:
            values, scales = quantize_weight(layer.weight, 0, MAX_CPU_WEIGHT)
            bias = (0 if layer.bias is None else layer.bias) / (scale * scales.astype(np.float64))
            bias_name = builder.add_constant(np.rint(bias).clip(-(2**30), 2**30), np.int32)
            weight = builder.add_weight(values, scales)
            add_requantizing_node(layer, "QLinearConv", [*source, *weight], bias_name)
        else:
            builder.add_integer_matmul(source, layer.weight, layer.bias, layer.output)

    return builder.replace_layers(model, layers, add_layer)


def quantize_for_tensorrt(
    model: ModelProto, layers: Mapping[str, Layer], ranges: Mapping[str, ValueRange]
) -> ModelProto:
    """Use symmetric Q/DQ nodes: activations per tensor, weights per channel, biases in float."""
    builder = QuantizingBuilder()

    def add_fake_quantization(tensor: str) -> str:
        parameters = _compute_int8_parameters(ranges[tensor], MAX_INT8)
        return builder.add_node(
            "DequantizeLinear", *builder.quantize_activation(tensor, *parameters)
        )

    def add_layer(layer: Layer) -> None:
        if layer.weight is None:
            right = add_fake_quantization(layer.node.input[1])
        else:
            axis = 0 if layer.is_convolution else 1
            weight = builder.add_weight(*quantize_weight(layer.weight, axis, MAX_INT8))
            right = builder.add_node("DequantizeLinear", *weight, axis=axis)
        left = add_fake_quantization(layer.node.input[0])
        bias = [] if layer.bias is None else [builder.add_constant(layer.bias)]
        if layer.is_convolution:
            result = builder.add_node("Conv", left, right, *bias, **get_attributes(layer.node))
        else:
            result = builder.add_node("MatMul", left, right)
            result = builder.add_node("Add", result, *bias) if bias else result
        builder.add_node("Relu" if layer.has_relu else "Identity", result, output=layer.output)

    supported = {name: layer for name, layer in layers.items() if layer.node.op_type != "GRU"}
    return builder.replace_layers(model, supported, add_layer)


def _compute_uint8_parameters(value_range: ValueRange) -> tuple[float, Array]:
    low, high = value_range
    scale = max(high - low, 1e-6) / 255
    return scale, np.array(round(-low / scale), np.uint8)


def _compute_int8_parameters(value_range: ValueRange, max_value: int) -> tuple[float, Array]:
    low, high = value_range
    return max(-low, high, 1e-6) / max_value, np.zeros((), np.int8)


def _add_gru(builder: QuantizingBuilder, layer: Layer, source: QuantizedTensor) -> None:
    """Add PyTorch's unidirectional GRU as a Scan of integer products. Its state is in [-1, 1]."""
    assert layer.weight is not None and layer.bias is not None
    input_weight, state_weight = np.split(
        layer.weight, [-get_attributes(layer.node)["hidden_size"]]
    )
    input_bias, state_bias = np.split(layer.bias, 2)
    step = QuantizingBuilder(layer.node.name)
    add_node, state, step_input = step.add_node, f"{step.scope}/state", f"{step.scope}/input"
    quantized_state = step.quantize_activation(state, *_compute_uint8_parameters((-1, 1)))
    input_terms = step.add_split(step_input, 3, -1)
    state_product = step.add_integer_matmul(quantized_state, state_weight, state_bias)
    state_terms = step.add_split(state_product, 3, -1)
    update_gate, reset_gate = (
        add_node("Sigmoid", add_node("Add", input_terms[index], state_terms[index]))
        for index in (0, 1)
    )
    reset_state = add_node("Mul", reset_gate, state_terms[2])
    candidate = add_node("Tanh", add_node("Add", input_terms[2], reset_state))
    retained = add_node("Mul", update_gate, add_node("Sub", state, candidate))
    next_state = add_node("Add", candidate, retained)
    body_inputs, body_outputs = (
        [ValueInfoProto(name=name) for name in names]
        for names in ((state, step_input), (next_state, add_node("Identity", next_state)))
    )
    body = helper.make_graph(step.nodes, step.scope, body_inputs, body_outputs, step.constants)
    inputs = [layer.node.input[5], builder.add_integer_matmul(source, input_weight, input_bias)]
    outputs = [f"{step.scope}/final_state", layer.output]
    builder.nodes.append(helper.make_node("Scan", inputs, outputs, body=body, num_scan_inputs=1))

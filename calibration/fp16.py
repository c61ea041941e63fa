"""Converts a graph to fp16, keeping in fp32 each node that could overflow or underflow."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from tvdeploy.graph.builder import rebuild_model
from tvdeploy.graph.layers import find_precision_sensitive_nodes, get_attributes, map_consumers
from tvdeploy.runtime.backends.runner import Tensors

from .observer import ValueRange

MAX_SAFE_MAGNITUDE = 65504 / 8  # Leaves a margin for inputs larger than any in calibration.
MIN_NORMAL_MAGNITUDE = 6.2e-5
NORM_OP_TYPES = ("Sqrt", "Add", "ReduceSum", "ReduceMean")


def find_fp32_nodes(model: ModelProto, ranges: Mapping[str, ValueRange]) -> set[str]:
    """Return the names of the nodes that fp16 cannot represent safely."""
    magnitudes = {name: max(-low, high) for name, (low, high) in ranges.items()}
    for constant in model.graph.initializer:
        values = numpy_helper.to_array(constant)
        if values.dtype == np.float32 and values.size:
            magnitudes[constant.name] = float(np.abs(values).max())
    unsafe_tensors = {
        name
        for name, magnitude in magnitudes.items()
        if magnitude > MAX_SAFE_MAGNITUDE or 0 < magnitude < MIN_NORMAL_MAGNITUDE
    }
    names = {node.name for node in model.graph.node if unsafe_tensors & {*node.input, *node.output}}
    return (names | _find_norm_nodes(model) | find_precision_sensitive_nodes(model)) - {""}


def convert_to_fp16(model: ModelProto, fp32_node_names: Collection[str]) -> ModelProto:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    copy = ModelProto.FromString(model.SerializeToString())
    converted = OnnxModel(
        convert_float_to_float16(copy, keep_io_types=True, node_block_list=sorted(fp32_node_names))
    )
    # The converter leaves a cast to fp16 and back between two fp32 nodes, which loses precision.
    producers = converted.output_name_to_node()
    for node in converted.nodes():
        producer = producers.get(node.input[0]) if node.op_type == "Cast" else None
        is_cast = producer and producer.op_type == "Cast"
        if is_cast and get_attributes(producer)["to"] == TensorProto.FLOAT16:  # type: ignore[arg-type]
            node.input[0] = producer.input[0]  # type: ignore[union-attr]
    converted.topological_sort(is_deterministic=True)
    return rebuild_model(converted.model, list(converted.model.graph.node), [])


def has_finite_outputs(model: ModelProto, inputs: Tensors) -> bool:
    """Run in true fp16. ONNX Runtime's CPU kernels compute in fp32, which hides overflow."""
    with np.errstate(all="ignore"):
        outputs: Any = ReferenceEvaluator(model).run(None, dict(inputs))
    return all(np.isfinite(output).all() for output in outputs)


def _find_norm_nodes(model: ModelProto) -> set[str]:
    """Return the nodes that compute or consume an L2 norm, whose squares can underflow."""
    producers = {name: node for node in model.graph.node for name in node.output}
    consumers, names = map_consumers(model), set[str]()
    for node in (node for node in model.graph.node if node.op_type == "Sqrt"):
        names.update(consumer.name for consumer in consumers[node.output[0]])
        while node.op_type in NORM_OP_TYPES and node.input[0] in producers:
            names.add(node.name)
            node = producers[node.input[0]]
        names.add(node.name)
    return names

"""Builds ONNX graphs node by node."""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

OPSET_VERSION = 20


class GraphBuilder:
    """Collects nodes and constants, and gives each a unique name within `scope`."""

    def __init__(self, scope: str = "tvdeploy") -> None:
        self.scope = scope
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_constant(self, value: Any, dtype: Any = np.float32) -> str:
        name = f"{self.scope}/constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def add_node(self, op_type: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        """Add a node with one output, and return the output's name."""
        name = f"{self.scope}/{op_type}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [output or name], name, **attributes))
        return output or name

    def add_split(self, tensor: str, count: int, axis: int = 0) -> list[str]:
        outputs = [f"{tensor}/{index}" for index in range(count)]
        self.nodes.append(
            helper.make_node("Split", [tensor], outputs, num_outputs=count, axis=axis)
        )
        return outputs


def rebuild_model(
    model: ModelProto, nodes: list[NodeProto], added_constants: list[TensorProto]
) -> ModelProto:
    """Return `model` with its nodes replaced, after dead code elimination."""
    required_names = {output.name for output in model.graph.output}
    required_nodes = []
    for node in reversed(nodes):
        if required_names.intersection(node.output):
            required_nodes.append(node)
            required_names.update(node.input)
    constants = (*model.graph.initializer, *added_constants)
    graph = helper.make_graph(
        required_nodes[::-1],
        model.graph.name,
        model.graph.input,
        model.graph.output,
        [constant for constant in constants if constant.name in required_names],
    )
    versions = {opset.domain: opset.version for opset in model.opset_import}
    versions |= {node.domain: 1 for node in required_nodes if node.domain not in versions}
    opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
    return helper.make_model(
        graph, opset_imports=opsets, ir_version=model.ir_version, producer_name="tvdeploy"
    )

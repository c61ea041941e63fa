"""Exports PyTorch functions to ONNX."""

import ast
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx_ir
import torch
from onnx import ModelProto
from onnx_ir.passes import common as passes
from onnxscript import optimizer, rewriter
from onnxscript.rewriter.rules import common as rules
from torch import Tensor, nn

from .builder import OPSET_VERSION
from .definition import GraphDefinition

# The sizes of the example inputs. Each is above 1, which `torch.export` would specialize on.
EXAMPLE_SIZES = {"rows": 24, "taps": 10, "seeds": 3, "queries": 2, "words": 6, "frames": 2}
EXAMPLE_SIZES |= {"height": 96, "width": 160}
# Not the exporter's default rules, which delete the addition of any epsilon up to 1e-8.
REWRITE_RULES = (
    rules.collapse_slice_rule,
    rules.fuse_batchnorm_into_conv_rule,
    rules.fuse_batchnorm_into_gemm_rule,
    rules.no_op_cast_rule,
    rules.no_op_expand_rule,
    rules.no_op_transpose_rule,
    rules.remove_optional_bias_from_conv_rule,
    rules.transpose_transpose_rule,
    rules.unsqueeze_unsqueeze_rule,
)


class _FunctionModule(nn.Module):
    """Registers the network's parameters, and calls the graph's function."""

    def __init__(self, network: nn.Module, graph: GraphDefinition) -> None:
        super().__init__()
        self.network, self.graph = network, graph

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.graph.function(*inputs)


def export_onnx_graph(network: nn.Module, graph: GraphDefinition) -> ModelProto:
    """Export a graph, with all its constants folded so that each layer's weights are stored."""
    model = _run_exporter(network, graph, optimize=False)
    passes.InlinePass()(model)
    for _ in range(2):  # A rewrite can expose more constants.
        optimizer.fold_constants_ir(
            model,
            onnx_shape_inference=True,
            output_size_limit=sys.maxsize,
            should_fold=lambda node: True,
        )
        rewriter.rewrite(model, REWRITE_RULES)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.DeduplicateInitializersPass()(model)
    passes.CommonSubexpressionEliminationPass()(model)
    passes.OutputFixPass()(model)
    _name_nodes_by_module(model)
    passes.NameFixPass()(model)
    return _serialize_model(model)


def export_baseline_graph(network: nn.Module, graph: GraphDefinition) -> ModelProto:
    """Export a graph with the exporter's default settings."""
    return _serialize_model(_run_exporter(network, graph, optimize=True))


def _run_exporter(network: nn.Module, graph: GraphDefinition, optimize: bool) -> onnx_ir.Model:
    shapes = graph.input_shapes.values()
    example_inputs = tuple(
        torch.ones(
            [EXAMPLE_SIZES[size] if isinstance(size, str) else size for size in shape],
            dtype=graph.input_dtype,
        )
        for shape in shapes
    )
    dynamic_axes = tuple(
        {axis: size for axis, size in enumerate(shape) if isinstance(size, str)} for shape in shapes
    )
    with _silence_exporter(), torch.no_grad():
        program = torch.onnx.export(
            _FunctionModule(network, graph).eval(),
            example_inputs,
            input_names=list(graph.input_shapes),
            output_names=list(graph.output_names),
            dynamic_shapes=(dynamic_axes,),
            opset_version=OPSET_VERSION,
            optimize=optimize,
            verbose=False,
        )
    assert program
    return program.model


def _name_nodes_by_module(model: onnx_ir.Model) -> None:
    """Name each node after its PyTorch module, because export reports list layers by name."""
    for index, node in enumerate(model.graph):
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        module_name = "".join(scopes[-2:-1]).replace("network.", "")
        node.name = f"{module_name}/{node.op_type}{index}".lstrip("/")


def _serialize_model(model: onnx_ir.Model) -> ModelProto:
    """Serialize without the exporter's metadata, whose stack traces contain local paths."""
    passes.ClearMetadataAndDocStringPass()(model)
    for value in (*model.graph.inputs, *model.graph.outputs, *model.graph.initializers.values()):
        value.metadata_props.clear()
    return onnx_ir.to_proto(model)


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Hide the exporter's advice, which concerns this code and not the user."""
    exporter_logger = logging.getLogger("torch.onnx")
    level = exporter_logger.level
    exporter_logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        exporter_logger.setLevel(level)

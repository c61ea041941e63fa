"""Rewrites the paper's detector with Winograd's F(6, 3): 8 products per 6 rows instead of 18.

It suits long fp32 inputs on the CPU. Its weights are 8/3 as large, so short inputs, quantization
and TensorRT use the original convolutions.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, numpy_helper

from tvdeploy.runtime.arrays import FloatArray

from .builder import GraphBuilder, rebuild_model

# The interpolation points, besides infinity. The bias is added at the point 1, whose coefficient
# is 1 in every output.
POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
OUTPUT_TILE_SIZE = len(POINTS) - 1
INPUT_TILE_SIZE = OUTPUT_TILE_SIZE + 2


def compute_transforms() -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the Toom-Cook transforms of the input (8, 8), kernel (8, 3) and output (6, 8)."""

    def build_vandermonde(term_count: int) -> FloatArray:
        return np.vstack([np.vander(POINTS, term_count, increasing=True), np.eye(term_count)[-1]])

    input_transform = np.linalg.inv(build_vandermonde(INPUT_TILE_SIZE)).T
    return input_transform, build_vandermonde(3), build_vandermonde(OUTPUT_TILE_SIZE).T


def rewrite_with_winograd(detector: ModelProto) -> ModelProto:
    """Rewrite a chain of width-3 convolutions, with ReLUs between them and a final sigmoid."""
    constants = {
        tensor.name: numpy_helper.to_array(tensor) for tensor in detector.graph.initializer
    }
    layers = [node.input[1:] for node in detector.graph.node if node.op_type == "Conv"]
    input_transform, kernel_transform, output_transform = compute_transforms()
    builder = GraphBuilder()
    add_node = builder.add_node

    def add_integers(value: Any) -> str:
        return builder.add_constant(value, np.int64)

    def add_reshape(tensor: str, shape: Sequence[int]) -> str:
        return add_node("Reshape", tensor, add_integers(shape))

    zero, tile_size = add_integers(0), add_integers(OUTPUT_TILE_SIZE)
    row_count = add_node("Squeeze", add_node("Shape", "features", end=1))
    tile_starts = add_node("Range", zero, row_count, tile_size)
    tile_count = add_node("Squeeze", add_node("Shape", tile_starts))
    tile_offsets = add_integers(np.arange(-1, INPUT_TILE_SIZE - 1)[:, None])
    tile_rows = add_node("Add", tile_starts, tile_offsets)  # (INPUT_TILE_SIZE, tile_count)
    is_valid = add_node(
        "And", add_node("GreaterOrEqual", tile_rows, zero), add_node("Less", tile_rows, row_count)
    )

    def add_storage_indices(rows: str) -> str:
        """A layer's output is (OUTPUT_TILE_SIZE + 1, tile_count), whose last block is zero."""
        block_offsets = add_node("Mul", add_node("Mod", rows, tile_size), tile_count)
        return add_node("Add", block_offsets, add_node("Div", rows, tile_size))

    zero_block = add_node("Mul", tile_count, tile_size)
    hidden_indices = add_node("Where", is_valid, add_storage_indices(tile_rows), zero_block)
    hidden = add_node("Pad", "features", add_integers([0, 0, 1, 0]))
    indices = add_node("Where", is_valid, tile_rows, row_count)
    padded_output_transform = np.vstack([output_transform, np.zeros(INPUT_TILE_SIZE)])
    for layer_index, (weight_name, bias_name) in enumerate(layers):
        weight = constants[weight_name][:, :, 0].astype(np.float64)
        output_width, input_width, _ = weight.shape
        tiles = add_reshape(add_node("Gather", hidden, indices), [INPUT_TILE_SIZE, -1])
        transformed = add_node("MatMul", builder.add_constant(input_transform), tiles)
        products = [
            add_node(
                "Gemm",
                add_reshape(rows, [-1, input_width]),
                builder.add_constant((weight @ kernel_transform[point_index]).T),
                *[bias_name] * (point_index == POINTS.index(1)),
            )
            for point_index, rows in enumerate(builder.add_split(transformed, INPUT_TILE_SIZE))
        ]
        stacked = add_reshape(add_node("Concat", *products, axis=0), [INPUT_TILE_SIZE, -1])
        hidden = add_node("Gemm", builder.add_constant(padded_output_transform), stacked)
        if layer_index < len(layers) - 1:
            hidden = add_node("Relu", hidden)
        hidden, indices = add_reshape(hidden, [-1, output_width]), hidden_indices
    all_rows = add_node("Range", zero, row_count, add_integers(1))
    logits = add_reshape(add_node("Gather", hidden, add_storage_indices(all_rows)), [1, -1])
    add_node("Sigmoid", logits, output=detector.graph.output[0].name)
    return rebuild_model(detector, builder.nodes, builder.constants)

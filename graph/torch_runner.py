"""PyTorch as a `Runner`, so that validation and verification use the deployed pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from tvdeploy.runtime.arrays import Array
from tvdeploy.runtime.backends.runner import Runner, Tensors, TensorSpec

from .definition import GraphDefinition


@dataclass(frozen=True)
class _TorchRunner:
    graph: GraphDefinition
    device: torch.device | str
    concurrency: int = 1

    @property
    def input_specs(self) -> Sequence[TensorSpec]:
        dtype = torch.zeros((), dtype=self.graph.input_dtype).numpy().dtype
        return [TensorSpec(name, dtype, shape) for name, shape in self.graph.input_shapes.items()]

    @property
    def output_specs(self) -> Sequence[TensorSpec]:
        return [TensorSpec(name, np.dtype(np.float32), None) for name in self.graph.output_names]

    @torch.inference_mode()
    def run(self, inputs: Tensors) -> dict[str, Array]:
        arrays = (np.require(inputs[name], requirements="W") for name in self.graph.input_shapes)
        outputs = self.graph.function(
            *(torch.as_tensor(array, device=self.device) for array in arrays)
        )
        return dict(
            zip(self.graph.output_names, (tensor.cpu().numpy() for tensor in outputs), strict=True)
        )

    def close(self) -> None:
        """Do nothing, because the network owns the weights."""


def create_torch_runner(graph: GraphDefinition, device: torch.device | str = "cpu") -> Runner:
    return _TorchRunner(graph, device)

"""The base class of the networks. Each is a set of named graphs that the runtime can call."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tvdeploy.graph.definition import GraphDefinition
from tvdeploy.graph.torch_runner import create_torch_runner
from tvdeploy.runtime.backends.runner import Runners


class Network(nn.Module):
    def define_graphs(self) -> dict[str, GraphDefinition]:
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def to_tensor(self, array: Any) -> Tensor:
        """Copy an array to the network's device. Feature files are mapped read-only."""
        return torch.tensor(np.asarray(array), device=self.device)

    def create_runners(self) -> Runners:
        """Return the graphs as runners, so that validation uses the deployed pipeline."""
        graphs = self.define_graphs()
        return {name: create_torch_runner(graph, self.device) for name, graph in graphs.items()}


def apply_dropout(values: Tensor, rate: float, is_training: bool) -> Tensor:
    """Apply dropout from uniform noise, which the CPU samples faster than Bernoulli noise."""
    if not is_training or not rate:
        return values
    return values * torch.rand_like(values).ge_(rate).div_(1 - rate)

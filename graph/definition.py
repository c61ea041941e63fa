"""The declaration of one graph of a network."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class GraphDefinition:
    """A function of a network, with named inputs and outputs. A dynamic axis is a name."""

    function: Callable[..., tuple[Tensor, ...]]
    input_shapes: dict[str, tuple[int | str, ...]]
    output_names: tuple[str, ...]
    input_dtype: torch.dtype = torch.float32
    has_winograd_variant: bool = False

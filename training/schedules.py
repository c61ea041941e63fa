"""Optimizer settings, and learning rate multipliers as functions of the training progress."""

import math
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    epoch_count: int
    steps_per_epoch: int
    learning_rate: float
    compute_multiplier: Callable[[float], float]  # Takes the fraction of steps completed.
    weight_decay: float = 0.0
    max_gradient_norm: float | None = None


def compute_constant_multiplier(progress: float) -> float:
    return 1.0


def compute_cosine_multiplier(progress: float) -> float:
    """Warm up linearly over the first 10%, and then decay along a cosine."""
    if progress < 0.1:
        return progress / 0.1
    return 0.5 + 0.5 * math.cos(math.pi * (progress - 0.1) / 0.9)


def compute_inverse_sqrt_multiplier(progress: float) -> float:
    """Warm up linearly over the first 5%, and then decay as the inverse square root."""
    return min(progress / 0.05, math.sqrt(0.05 / progress))

"""Accuracy metrics, and plots of predictions."""

from .metrics import Scores
from .scoring import evaluate

__all__ = ["Scores", "evaluate"]

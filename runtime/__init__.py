"""Inference without PyTorch: load an exported model, and run it on videos or features."""

import os

# ONNX Runtime reads this once, at its first import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from .errors import TvdeployError
from .loading import load
from .segments import Segment

__all__ = ["Segment", "TvdeployError", "load"]

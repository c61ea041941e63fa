"""From a trained model to verified ONNX graphs and TensorRT engines."""

from .pipeline import export

__all__ = ["export"]

"""Converts pretrained backbones to ONNX, and extracts feature directories from videos."""

from .extraction import extract_features

__all__ = ["extract_features"]

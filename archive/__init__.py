"""Batch jobs over many files: the executor, inference, and output writers."""

from .inference import infer

__all__ = ["infer"]

"""Inference back ends. Each implements the `Runner` protocol of `runner.py`."""

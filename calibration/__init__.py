"""Converts fp32 ONNX graphs to fp16 or int8, within an accuracy budget."""

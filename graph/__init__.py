"""PyTorch to ONNX, and ONNX graph inspection and rewrites."""

"""A version-compatibility regression matrix for PyTorch, ONNX and TensorRT."""

__version__ = "0.1.0"

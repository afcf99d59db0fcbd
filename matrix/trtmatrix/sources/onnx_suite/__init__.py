"""ONNX's own operator tests, as model sources."""

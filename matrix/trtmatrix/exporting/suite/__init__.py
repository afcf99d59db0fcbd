"""ONNX's own operator tests, as exports."""

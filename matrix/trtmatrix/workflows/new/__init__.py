"""Starts a case from a template or from an ONNX file."""

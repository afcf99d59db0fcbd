"""All reading and editing of ONNX files."""

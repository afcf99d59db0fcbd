"""A recipe makes only nodes whose result ONNX's specification defines. Its simplest option comes first."""

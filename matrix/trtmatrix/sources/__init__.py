"""Where models and their inputs come from: cases, users' files, ONNX's tests and export folders."""

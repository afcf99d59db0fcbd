"""Takes a user's own ONNX file as it is, and makes of it something that targets can be given."""

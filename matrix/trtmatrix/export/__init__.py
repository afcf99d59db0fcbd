"""Makes and caches exports. An export is an ONNX file with its inputs and reference outputs."""

"""Turns cases into exports: an ONNX file with its inputs and reference outputs, made once and fed to every target."""

"""All reading and editing of ONNX files.

Data flow is analysed on onnx-ir (`dataflow`). A graph that is hashed, or that a target must get unchanged, stays a
protobuf message: a round trip through onnx-ir names unnamed nodes, drops sparse weights and refuses map types.
"""

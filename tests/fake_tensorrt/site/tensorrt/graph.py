"""What TensorRT would know of an ONNX model, and its outputs by way of ONNX Runtime."""

import numpy as np

from .basics import DataType
from .release import within

#: The operands whose values decide an output's shape.
_SHAPE_OPERANDS = {
    "ConstantOfShape": [0],
    "Expand": [1],
    "Pad": [1],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [2, 3],
    "Slice": [1, 2, 3, 4],
    "Tile": [1],
}
_DATA_DEPENDENT = {"NonZero", "NonMaxSuppression"}

#: By ONNX's number for the type.
_TYPES = {
    1: ("FLOAT", "float32"),
    2: ("UINT8", "uint8"),
    3: ("INT8", "int8"),
    6: ("INT32", "int32"),
    7: ("INT64" if within((9,)) else "INT32", "int64"),
    9: ("BOOL", "bool"),
    10: ("HALF", "float16"),
    11: ("FLOAT", "float64"),
}
NUMPY_TYPES = {name: np.dtype(_TYPES[number][1]) for number, (name, _) in sorted(_TYPES.items(), reverse=True)}


class Tensor:
    def __init__(self, value, is_input):
        kind = value.type.tensor_type
        trt_name, self.onnx_type = _TYPES.get(kind.elem_type, ("", None))
        self.name, self.is_input = value.name, is_input
        self.dtype = getattr(DataType, trt_name, None)
        sizes = [size.dim_value if size.HasField("dim_value") else -1 for size in kind.shape.dim]
        self.shape = tuple(sizes) if kind.HasField("shape") else None
        self.is_shape_tensor = self.depends_on_data = False


class Graph:
    def __init__(self, model):
        import onnx

        self.model = model
        self.nodes = list(_all_nodes(model.graph))
        self.operators = sorted({node.op_type for node in self.nodes})
        graph = onnx.shape_inference.infer_shapes(model).graph
        weights = {tensor.name for tensor in graph.initializer}
        self.inputs = [Tensor(value, True) for value in graph.input if value.name not in weights]
        self.outputs = [Tensor(value, False) for value in graph.output]
        self.tensors = {tensor.name: tensor for tensor in self.inputs + self.outputs}
        self.values = {value.name: value for value in (*graph.input, *graph.value_info, *graph.output)}
        self._trace_shapes(graph)
        self._session = None

    @property
    def plugins(self):
        import onnx

        local = {function.name for function in getattr(self.model, "functions", [])}
        return {name for name in self.operators if name not in local and not onnx.defs.has(name)}

    def feeds_itself(self, operator):
        after = set()
        for node in self.nodes:
            is_after = not after.isdisjoint(node.input)
            if is_after and node.op_type == operator:
                return True
            after.update(node.output if is_after or node.op_type == operator else ())
        return False

    def with_faults(self, faults):
        """Return the graph as an engine with a faulty kernel computes it."""
        from onnx import helper, shape_inference

        fault = faults.get("wrong-node") or faults.get("wrong-fused")
        if not fault:
            return self
        model = type(self.model)()
        model.CopyFrom(self.model)
        del model.graph.node[:]
        inferred = shape_inference.infer_shapes(self.model).graph
        types = {each.name: each.type.tensor_type.elem_type or 1 for each in (*inferred.value_info, *inferred.output)}
        fused = {name for node in self.nodes for name in node.input} - set(self.tensors)
        for node in self.model.graph.node:
            model.graph.node.append(node)
            if node.op_type == fault["operator"] and ("wrong-node" in faults or node.output[0] in fused):
                name = model.graph.node[-1].output[0] = node.output[0] + " right"
                factor = helper.make_node("Constant", [], [name + " factor"], value_float=1 + (fault["amount"] or 0.5))
                typed = helper.make_node("Cast", factor.output, [name + " typed"], to=types.get(node.output[0], 1))
                model.graph.node.extend(
                    [factor, typed, helper.make_node("Mul", [name, *typed.output], node.output[:1])]
                )
        return Graph(model)

    def run(self, feeds):
        if self._session is None:
            self._session = self._start_session()
        typed = {name: np.asarray(value).astype(self.tensors[name].onnx_type) for name, value in feeds.items()}
        values = self._session.run(None, typed)
        return {self.outputs[index].name: value for index, value in enumerate(values)}

    def output_shapes(self, shapes, shape_values):
        """Return each output's shape, with -1 where only the data can tell."""
        found = {tensor.name: tensor.shape for tensor in self.outputs}
        open_ = [tensor for tensor in self.outputs if tensor.shape is None or -1 in tensor.shape]
        if open_:
            feeds = {name: np.zeros(shape) for name, shape in shapes.items()}
            feeds.update({name: np.reshape(values, shapes[name]) for name, values in shape_values.items()})
            outputs = self.run(feeds)
        for tensor in open_:
            shape = outputs[tensor.name].shape
            found[tensor.name] = (tensor.shape or (-1,) * len(shape)) if tensor.depends_on_data else shape
        return found

    def _trace_shapes(self, graph):
        deciding, dependent = set(), set()
        for node in reversed(graph.node):
            deciding.update(node.input[at] for at in _SHAPE_OPERANDS.get(node.op_type, []) if at < len(node.input))
            if node.op_type not in ("Shape", "Size", *_DATA_DEPENDENT) and deciding.intersection(node.output):
                deciding.update(node.input)
        for node in graph.node:
            if dependent.intersection(node.input) or _DATA_DEPENDENT & {each.op_type for each in _with_inner(node)}:
                dependent.update(node.output)
        for tensor in self.inputs:
            tensor.is_shape_tensor = tensor.name in deciding
        for tensor in self.outputs:
            tensor.depends_on_data = tensor.name in dependent
            tensor.is_shape_tensor = any(node.op_type == "Shape" and tensor.name in node.output for node in graph.node)

    def _start_session(self):
        import onnxruntime

        model = type(self.model)()
        model.CopyFrom(self.model)
        plugins = self.plugins
        for node in model.graph.node:
            if node.op_type in plugins:
                node.op_type, node.domain = "Identity", ""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def _all_nodes(graph):
    for node in graph.node:
        yield from _with_inner(node)


def _with_inner(node):
    yield node
    for attribute in node.attribute:
        yield from _all_nodes(attribute.g)


def is_within(sizes, ranges):
    low, _, high = ranges
    return len(sizes) == len(low) and all(low[axis] <= size <= high[axis] for axis, size in enumerate(sizes))

"""Runs a graph one node at a time, so that a caller can see and change the values between nodes.

Each node runs in ONNX Runtime, or in onnx.reference where that fails. FP16 and BF16 nodes are computed in FP32 with
no rounding. Either runtime can crash, so this runs in a worker.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from onnx import NodeProto

from trtmatrix.enums import Precision
from trtmatrix.graph import dataflow
from trtmatrix.graph.arrays import Arrays
from trtmatrix.graph.single_node import OperandType, anonymous_node, model_of_node
from trtmatrix.reference.runtimes import session_options
from trtmatrix.worker import channel

_NARROW: dict[str, Precision] = {"float16": "fp16", "bfloat16": "bf16"}
#: Only these get a pool of threads. A session is kept for each distinct node, and each pool has a thread for each core.
_HEAVY = {"Conv", "ConvTranspose", "MatMul", "Gemm"}


class Value(NamedTuple):
    #: An array, a list for a sequence, or None for an input that was left out.
    data: Any
    #: The type that the graph gives it, if that is narrower than the FP32 in which `data` holds it.
    narrow: Precision | None = None
    #: For the caller: whether `data` already has its rounding error.
    is_rounded: bool = False

    @property
    def is_float(self) -> bool:
        return isinstance(self.data, np.ndarray) and self.data.dtype in (np.float32, np.float64)


#: Computes a node's outputs from its operands. Control flow is not passed to it.
Step = Callable[[ir.Node, list[Value]], list[Value]]


class NodeError(Exception):
    """Neither runtime could run a node."""

    def __init__(self, node: ir.Node, cause: str) -> None:
        super().__init__(cause)
        self.node, self.operator = dataflow.node_name(node), node.op_type
        #: The graph's inputs that the node depends on.
        self.inputs = dataflow.upstream_inputs(node)


def widen(data: Any) -> Value:
    if isinstance(data, np.ndarray | np.generic):
        narrow = _NARROW.get(data.dtype.name)
        return Value(np.asarray(data, np.float32 if narrow else None), narrow)
    return Value(data)


class Evaluator:
    def __init__(self, path: Path) -> None:
        self._graph = dataflow.load_for_execution(path).graph
        self._kernels: dict[object, _Kernel] = {}
        self._kernel_of: dict[tuple[ir.Node, tuple[object, ...]], _Kernel] = {}
        self._last_reader = dataflow.last_readers(self._graph)

    def run(self, feeds: Mapping[str, Value], step: Step | None = None) -> dict[str, Value]:
        """Raises NodeError."""
        known = {value: feeds[value.name or ""] for value in self._graph.inputs if value.name in feeds}
        with np.errstate(all="ignore"):
            values = self._run_graph(self._graph, known, step or self.compute)
        return {output.name or "": value for output, value in zip(self._graph.outputs, values, strict=True)}

    def run_arrays(self, sample: Arrays) -> Arrays:
        outputs = self.run({name: widen(array) for name, array in sample.items()})
        return {name: value.data for name, value in outputs.items()}

    def compute(self, node: ir.Node, operands: list[Value]) -> list[Value]:
        if node.op_type == "Constant" and "value" in node.attributes:
            return [widen(node.attributes["value"].as_tensor().numpy())]
        if narrow := _narrowing_cast(node, operands):
            return [Value(operands[0].data.astype(np.float32), narrow)]
        arrays = [operand.data for operand in operands]
        results = [widen(each) for each in self._kernel(node, arrays).run(node, arrays)]
        is_cast = node.op_type in ("Cast", "CastLike")
        narrow = next((each.narrow for each in operands if each.is_float or isinstance(each.data, list)), None)
        return [each if is_cast or each.narrow else each._replace(narrow=narrow) for each in results]

    def _kernel(self, node: ir.Node, arrays: Sequence[Any]) -> _Kernel:
        types = tuple(map(_type_of, arrays))
        if (node, types) not in self._kernel_of:
            plain = anonymous_node(node, types)
            kernel = _Kernel(plain, types, self._graph.opset_imports)
            self._kernel_of[node, types] = self._kernels.setdefault((plain.SerializeToString(), types), kernel)
        return self._kernel_of[node, types]

    def _run_graph(self, graph: ir.Graph, known: dict[ir.Value, Value], step: Step) -> list[Value]:
        def fetch(value: ir.Value | None) -> Value:
            if value in known:
                return known[value]
            return Value(None) if value is None or value.const_value is None else widen(value.const_value.numpy())

        def call(node: ir.Node, name: str, arguments: Sequence[Value]) -> list[Value]:
            body = node.attributes[name].as_graph()
            known.update(zip(body.inputs, arguments, strict=False))
            return self._run_graph(body, known, step)

        for node in graph:
            operands = list(map(fetch, node.inputs))
            control = _CONTROL_FLOW.get(node.op_type) if node.domain == "" else None
            results = control(node, operands, call) if control else step(node, operands)
            known.update(zip(node.outputs, results, strict=False))
            for value in dataflow.values_read(node) if graph is self._graph else ():
                if self._last_reader.get(value) is node:
                    known.pop(value, None)
        return list(map(fetch, graph.outputs))


class _Kernel:
    """A model of one node. Nodes that differ only in their names share it."""

    def __init__(self, node: NodeProto, types: Sequence[OperandType | None], opsets: Mapping[str, int]) -> None:
        self._node, self._types, self._opsets = node, types, opsets
        self._session: Any = None

    def run(self, node: ir.Node, arrays: Sequence[Any]) -> list[Any]:
        feeds = {name: array for name, array in zip(self._node.input, arrays, strict=True) if name}
        try:
            self._session = self._session or self._start_onnxruntime()
            results = self._session.run(None, feeds)
        except MemoryError:
            raise
        except Exception as first:  # Neither runtime has a base class for its errors.
            from onnx.reference import ReferenceEvaluator

            try:
                session = ReferenceEvaluator(model_of_node(self._node, self._types, self._opsets))
                results = session.run(None, feeds)
            except MemoryError:
                raise
            except Exception:
                raise NodeError(node, channel.describe(first)) from None
            self._session = self._session or session
        given = iter(results)
        return [next(given) if name else None for name in self._node.output]

    def _start_onnxruntime(self) -> Any:
        import onnxruntime

        options = session_options()
        options.intra_op_num_threads = 4 if self._node.op_type in _HEAVY else 1
        model = model_of_node(self._node, self._types, self._opsets)
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _type_of(data: Any) -> OperandType | None:
    if isinstance(data, list):
        return True, data[0].dtype if data else np.dtype(np.float32)
    return None if data is None else (False, data.dtype)


def _narrowing_cast(node: ir.Node, operands: Sequence[Value]) -> Precision | None:
    if node.op_type == "Cast":
        return _NARROW.get(ir.DataType(node.attributes["to"].as_int()).name.lower())
    return operands[1].narrow if node.op_type == "CastLike" and operands[1].is_float else None


_Call = Callable[[ir.Node, str, Sequence[Value]], list[Value]]


def _if(node: ir.Node, operands: list[Value], call: _Call) -> list[Value]:
    return call(node, "then_branch" if operands[0].data.item() else "else_branch", [])


def _loop(node: ir.Node, operands: list[Value], call: _Call) -> list[Value]:
    count, condition, *state = operands
    keep_going = Value(np.asarray(True)) if condition.data is None else condition
    steps = []
    for number in itertools.count() if count.data is None else range(count.data.item()):
        if condition.data is not None and not keep_going.data.item():
            break
        keep_going, *results = call(node, "body", [Value(np.asarray(number, np.int64)), keep_going, *state])
        steps.append(results[len(state) :])
        state = results[: len(state)]
    return [*state, *_stacked(steps, len(node.outputs) - len(state))]


def _scan(node: ir.Node, operands: list[Value], call: _Call) -> list[Value]:
    def setting(name: str, position: int) -> int:
        return node.attributes[name].as_ints()[position] if name in node.attributes else 0

    def directed(data: Any, side: str, position: int) -> Any:
        return data[::-1] if setting(f"scan_{side}_directions", position) else data

    states = len(operands) - node.attributes["num_scan_inputs"].as_int()
    state, scanned = operands[:states], operands[states:]
    rows = [
        directed(np.moveaxis(each.data, setting("scan_input_axes", at), 0), "input", at)
        for at, each in enumerate(scanned)
    ]
    steps = []
    for slices in zip(*rows, strict=True):
        elements = [each._replace(data=np.array(data)) for each, data in zip(scanned, slices, strict=True)]
        results = call(node, "body", [*state, *elements])
        state = results[:states]
        steps.append(results[states:])
    return state + [
        each._replace(data=np.moveaxis(directed(each.data, "output", at), 0, setting("scan_output_axes", at)).copy())
        for at, each in enumerate(_stacked(steps, len(node.outputs) - states))
    ]


def _stacked(steps: Sequence[Sequence[Value]], count: int) -> list[Value]:
    if not steps:
        return [Value(np.zeros(0, np.float32))] * count
    return [values[0]._replace(data=np.stack([each.data for each in values])) for values in zip(*steps, strict=True)]


_CONTROL_FLOW = {"If": _if, "Loop": _loop, "Scan": _scan}

"""Finds the nodes whose output shape depends on the values of the model's inputs, and not only on their sizes."""

from __future__ import annotations

from collections.abc import Iterator

import onnx_ir as ir

from trtmatrix.graph import dataflow
from trtmatrix.graph.queries import RANDOM_OPERATORS, SHAPE_READERS

_REDUCTIONS = ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare")

#: For each operator, the inputs whose values decide the shape of an output.
_SHAPE_INPUTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("NonZero", "Unique", "ConstantOfShape", "HannWindow", "HammingWindow", "BlackmanWindow"), (0,)),
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Compress", "TopK", "OneHot", "Upsample", "Col2Im"), (1,)),
    **dict.fromkeys(("Split", "SplitToSequence", "Squeeze", "Unsqueeze", "CenterCropPad", "AffineGrid"), (1,)),
    **{f"Reduce{name}": (1,) for name in _REDUCTIONS},
    "DFT": (1, 2),
    "MaxUnpool": (2,),
    "NonMaxSuppression": (0, 1, 2, 3, 4),
    "Pad": (1, 3),
    "Range": (0, 1, 2),
    "Resize": (2, 3),
    "Slice": (1, 2, 3, 4),
    "STFT": (1, 3),
}


def data_dependent_nodes(model: ir.Model) -> list[ir.Node]:
    """Return the nodes at which such a shape begins. A node that only copies the shape of another is left out."""
    graph = model.graph
    return list(_search(graph, {value for value in graph.inputs if value.name not in graph.initializers}))


def _search(graph: ir.Graph, dependent: set[ir.Value]) -> Iterator[ir.Node]:
    for node in graph:
        given = [value in dependent for value in node.inputs]
        deciding = _SHAPE_INPUTS.get(node.op_type, ()) if node.domain == "" else ()
        is_origin = any(given[position] for position in deciding if position < len(given))
        for attribute in node.attributes.values():
            if attribute.type == ir.AttributeType.GRAPH:
                body = attribute.as_graph()
                dependent.update(inner for inner, outer in zip(body.inputs, given, strict=False) if outer)
                yield from _search(body, dependent)
                # A Loop stacks one row for each iteration onto each output that is not a state.
                if node.op_type == "Loop" and len(node.outputs) > len(node.inputs) - 2:
                    is_origin = any(given[:2]) or not dependent.isdisjoint(body.outputs[:1])
        if is_origin:
            yield node
        reads_data = node.op_type not in SHAPE_READERS and not dependent.isdisjoint(dataflow.values_read(node))
        if reads_data or node.op_type in RANDOM_OPERATORS:
            dependent.update(node.outputs)

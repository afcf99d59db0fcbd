"""Rules for activation functions that a release lacks or computes wrongly."""

from __future__ import annotations

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.rule import attribute


@replaces("Swish")
def expand_swish(op: Builder, node: ir.Node) -> Replacement:
    """Swish is written as its input times a Sigmoid."""
    (x,), alpha = node.inputs, attribute(node, "alpha", 1.0)
    return op.Mul(x, op.Sigmoid(x if alpha == 1 else op.Mul(x, alpha)))

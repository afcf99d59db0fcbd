"""A gated activation, as a function that the model carries along."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


BODY = "gate = Sigmoid(x) y = Mul(x, gate)"


def build(opset: int, inlined: bool = False) -> str:
    if inlined:
        return f"g (float[4,8] x) => (float[4,8] y) {{ {BODY} }}"
    return f"""
        <ir_version: 8, opset_import: ["" : {opset}, "local" : 1]>
        g (float[4,8] x) => (float[4,8] y) {{ y = local.Gated(x) }}

        <domain: "local", opset_import: ["" : {opset}]>
        Gated (x) => (y) {{ {BODY} }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(4, 8)}]

"""Averages two tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(by_hand: bool = False) -> str:
    halved = "total = Add(a, b)  two = Constant <value = float16 {16384}> ()  y = Div(total, two)"  # 16384 is 2.0.
    nodes = halved if by_hand else "y = Mean(a, b)"
    return f"""
        g (float16[4,33] a, float16[4,33] b) => (float16[4,33] y) {{
            {nodes}
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{name: draw.floats(4, 33).astype("float16") for name in "ab"}]

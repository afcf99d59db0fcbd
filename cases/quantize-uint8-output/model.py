"""Quantizes positive values to the whole range of uint8."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (float[4,16] x) => (uint8[4,16] y) <float scale = {0.125}> {
            y = QuantizeLinear(x, scale)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.integers(256, 4, 16).astype("float32") / 8}]

"""Applies the error function to small integers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (int8[16,16] x) => (int8[16,16] y) {
            y = Erf(x)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": (draw.integers(3, 16, 16) * 9 - 9).astype("int8")}]


def reference(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {"y": np.sign(inputs["x"])}  # At 9, the function is 1 in any precision.

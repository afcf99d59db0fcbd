"""Limits values from above only."""

from __future__ import annotations

from typing import TYPE_CHECKING

import ml_dtypes
import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def build() -> str:
    return """
        g (bfloat16[2,33] x, bfloat16 high) => (bfloat16[2,33] y) {
            y = Clip(x, "", high)
        }
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(2, 33).astype(ml_dtypes.bfloat16), "high": np.array(1, ml_dtypes.bfloat16)}]


def reference(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {"y": np.minimum(inputs["x"], inputs["high"])}

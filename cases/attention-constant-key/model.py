"""Attends to keys that are part of the model."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def _halves(draw: Draw, count: int) -> str:
    """The text syntax takes a float16 value as its bits."""
    return "{" + ", ".join(map(str, draw.floats(count).astype("float16").view("uint16"))) + "}"


def build(draw: Draw, is_constant: bool = True) -> str:
    given, constants = (
        ("", f"<float16[2,2,4,16] k = {_halves(draw, 256)}>") if is_constant else (", float16[2,2,4,16] k", "")
    )
    return f"""
        g (float16[2,2,4,16] q, float16[2,2,4,16] v{given}) => (float16[2,2,4,16] y) {constants} {{
            y = Attention <scale = 0.25> (q, k, v)
        }}
    """


def inputs(draw: Draw, is_constant: bool = True) -> list[dict[str, np.ndarray]]:
    return [{name: draw.floats(2, 2, 4, 16).astype("float16") for name in ("qv" if is_constant else "qvk")}]

"""One subtraction, which every release computes correctly. Its reference can be made wrong on purpose."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def build(operator: str = "Sub") -> str:
    domain = ', "trtmatrix" : 1' if "." in operator else ""
    return f"""
        <ir_version: 6, opset_import: ["" : 11{domain}]>
        g (float[2,4,8,8] a, float[2,4,8,8] b) => (float[2,4,8,8] y) {{ y = {operator}(a, b) }}
    """


def inputs(draw: Draw) -> list[dict[str, Any]]:
    """Small multiples of 1/8, whose differences are exact in every precision."""
    return [{name: (draw.integers(33, 2, 4, 8, 8) / 8 - 2).astype("float32") for name in ("a", "b")}]


def reference(inputs: dict[str, Any], scale: float = 1.0, offset: float = 0.0) -> dict[str, Any]:
    y = (inputs["a"] - inputs["b"]) * scale
    y[1, 2, 3, 4] += offset
    return {"y": y}

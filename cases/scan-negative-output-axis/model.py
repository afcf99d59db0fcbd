"""Sums the rows of a matrix, and stacks the partial sums along the last axis."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw


def build(axis: int = -1) -> str:
    return f"""
        g (float[8] start, float[3,8] x) => (float[8] total, float[8,3] y) {{
            total, y = Scan(start, x) <
                num_scan_inputs = 1,
                scan_output_axes = [{axis}],
                body = step (float[8] before, float[8] row) => (float[8] after, float[8] kept) {{
                    after = Add(before, row)
                    kept = Identity(after)
                }}
            >
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"start": draw.floats(8), "x": draw.floats(3, 8)}]

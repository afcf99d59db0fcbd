"""One 3x3 filter for each of eight channels, computed in BF16 between FP32 inputs and outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


KERNEL = (np.arange(72, dtype=np.float32).reshape(8, 1, 3, 3) % 7 - 3) / 4


def build() -> str:
    values = ", ".join(map(str, KERNEL.flat))
    return f"""
        g (float[1,8,8,8] x) => (float[1,8,6,6] y) <float[8,1,3,3] kernel = {{{values}}}> {{
            narrow_x = Cast <to = 16> (x)
            narrow_kernel = Cast <to = 16> (kernel)
            narrow_y = Conv <group = 8> (narrow_x, narrow_kernel)
            y = Cast <to = 1> (narrow_y)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(1, 8, 8, 8)}]


def reference(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """ONNX Runtime has no BF16 convolution on a CPU, so this one is in FP32."""
    windows = np.lib.stride_tricks.sliding_window_view(inputs["x"], (3, 3), axis=(2, 3))
    return {"y": np.einsum("nchwij,cij->nchw", windows, KERNEL[:, 0])}

"""Upsamples by two with a dilated 3x3 kernel."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw


def build(draw: Draw, spread_kernel: bool = False) -> str:
    kernel, dilation = draw.floats(2, 2, 3, 3), 2
    if spread_kernel:
        spread = np.zeros((2, 2, 5, 5), np.float32)
        spread[:, :, ::2, ::2] = kernel
        kernel, dilation = spread, 1
    values = ", ".join(map(str, kernel.flat))
    return f"""
        g (float[1,2,4,4] x) => (float[1,2,11,11] y) <float{list(kernel.shape)} kernel = {{{values}}}>
        {{ y = ConvTranspose <strides = [2, 2], dilations = [{dilation}, {dilation}]> (x, kernel) }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.floats(1, 2, 4, 4)}]

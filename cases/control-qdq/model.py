"""Two INT8 convolutions with explicit quantization: symmetric, per tensor for activations, per channel for weights."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw

CHANNELS = 16
INPUT_STEP, WEIGHT_STEP = 2.0**-7, 2.0**-9
# The first convolution gives whole multiples of INPUT_STEP * WEIGHT_STEP. Dividing those by an odd number never lands
# on a half, so every correct implementation rounds the hidden layer alike.
HIDDEN_STEP = 1501 * INPUT_STEP * WEIGHT_STEP


def listed(values: Any) -> str:
    return "{" + ", ".join(map(repr, np.ravel(values).tolist())) + "}"


def build(draw: Draw, convolve: bool = True) -> str:
    return network(draw) if convolve else pair()


def pair() -> str:
    return f"""
    quantized (float[1,{CHANNELS},16,16] x) => (float[1,{CHANNELS},16,16] y)
    <float x_step = {listed(INPUT_STEP)}, int8 zero = {{0}}>
    {{
        x_q = QuantizeLinear (x, x_step, zero)
        y = DequantizeLinear (x_q, x_step, zero)
    }}
    """


def network(draw: Draw) -> str:
    steps = WEIGHT_STEP * (1 + np.arange(CHANNELS) % 2)
    first, second = ((draw.integers(255, CHANNELS, CHANNELS * area) - 127) * steps[:, None] for area in (3 * 3, 1 * 1))
    return f"""
    quantized (float[1,{CHANNELS},16,16] x) => (float[1,{CHANNELS},16,16] y)
    <
        float x_step = {listed(INPUT_STEP)}, float h_step = {listed(HIDDEN_STEP)}, int8 zero = {{0}},
        float[{CHANNELS}] w_steps = {listed(steps)}, int8[{CHANNELS}] zeros = {listed([0] * CHANNELS)},
        float[{CHANNELS},{CHANNELS},3,3] w1 = {listed(first)}, float[{CHANNELS},{CHANNELS},1,1] w2 = {listed(second)}
    >
    {{
        x_q = QuantizeLinear (x, x_step, zero)
        x_dq = DequantizeLinear (x_q, x_step, zero)
        w1_q = QuantizeLinear <axis = 0> (w1, w_steps, zeros)
        w1_dq = DequantizeLinear <axis = 0> (w1_q, w_steps, zeros)
        summed = Conv <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x_dq, w1_dq)
        h = Relu (summed)
        h_q = QuantizeLinear (h, h_step, zero)
        h_dq = DequantizeLinear (h_q, h_step, zero)
        w2_q = QuantizeLinear <axis = 0> (w2, w_steps, zeros)
        w2_dq = DequantizeLinear <axis = 0> (w2_q, w_steps, zeros)
        y = Conv <kernel_shape = [1, 1]> (h_dq, w2_dq)
    }}
    """


def inputs(draw: Draw) -> list[dict[str, Any]]:
    # Off the grid, so that quantizing matters, but never near half a step.
    levels = draw.integers(255, 1, CHANNELS, 16, 16) - 127 + draw.uniform(-0.4, 0.4, 1, CHANNELS, 16, 16)
    return [{"x": (levels * INPUT_STEP).astype(np.float32)}]

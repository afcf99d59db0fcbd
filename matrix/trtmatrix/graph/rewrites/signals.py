"""Writes Fourier transforms as products with a table of sines and cosines."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.arrays import Array
from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.formulas import last_axes, operands, part, require_float, widen
from trtmatrix.graph.rewrites.rule import (
    attribute,
    input_of,
    require,
    require_constant,
    require_rank,
    require_size,
    require_type,
)

#: This allows a complex transform of 2,048 points, whose table takes 64 MiB.
_MAX_TABLE_ELEMENTS = 1 << 24


@replaces("DFT")
def dft_as_matmul(op: Builder, node: ir.Node) -> Replacement:
    """A DFT of a static length is written as a product with a matrix of sines and cosines."""
    (x,), length, axis = operands(node, 1), input_of(node, 1), input_of(node, 2)
    dtype, rank, parts = require_float(x), require_rank(x), _parts(x)
    default = attribute(node, "axis", 1) if op.opset < 20 else -2
    along = last_axes(x, default if axis is None else require_constant(axis, "its axis").item())[0]
    require(along < rank - 1, "its axis is that of the real and imaginary parts")
    is_inverse, is_onesided, size = attribute(node, "inverse"), attribute(node, "onesided"), require_size(x, along)
    require(not is_onesided or parts == (2 if is_inverse else 1), "a one-sided transform is not defined for its input")
    points = 2 * (size - 1) if is_inverse and is_onesided else size
    points = points if length is None else require_constant(length, "its length").item()
    half = points // 2 + 1
    used = min(size, half if is_inverse and is_onesided else points)
    table = _table(points, used, half if is_onesided and not is_inverse else points, parts, is_inverse)
    if is_inverse and is_onesided:
        # Each frequency also stands for its conjugate, except those that are their own.
        copies = np.where(2 * np.arange(used) % points == 0, 1, 2)
        table = table[..., :1] * copies[:, None, None, None]

    order = [*(each for each in range(rank - 1) if each != along), along, rank - 1]
    signal = widen(op, part(op, x, along, 0, used) if used < size else x)
    rows = op.Reshape(_transpose(op, signal, order), [*[0] * (rank - 2), used * parts] if rank > 2 else [1, -1])
    product = op.MatMul(rows, op.constant(table.reshape(used * parts, -1), require_type(signal)))
    result = op.Reshape(product, [*[0] * (rank - 2), *table.shape[2:]])
    return op.cast(_transpose(op, result, np.argsort(order).tolist()), dtype)


@replaces("STFT")
def stft_as_convolution(op: Builder, node: ir.Node) -> Replacement:
    """STFT is written as a convolution whose kernels are sines and cosines times the window."""
    (x, step), window, length = operands(node, 2), input_of(node, 2), input_of(node, 3)
    require(require_rank(x) == 3, "its signal does not have three axes")
    dtype, parts, is_onesided = require_float(x), _parts(x), attribute(node, "onesided", 1)
    require(parts == 1 or not is_onesided, "a one-sided transform is not defined for its input")
    if window is not None:
        points = require_size(window, 0)
        require(length is None or require_constant(length, "its frame length") == points, "its window is no frame long")
    else:
        points = require_size(x, 1) if length is None else require_constant(length, "its frame length").item()
    bins = points // 2 + 1 if is_onesided else points
    signal, table = widen(op, x), _table(points, points, bins, parts, is_inverse=False)
    kernels = op.constant(table.transpose(2, 3, 1, 0).reshape(2 * bins, parts, points), require_type(signal))
    kernels = kernels if window is None else op.Mul(kernels, widen(op, window))
    stride = require_constant(step, "its frame step").item()
    frames = op.Conv(op.Transpose(signal, perm=[0, 2, 1]), kernels, kernel_shape=[points], strides=[stride])
    return op.cast(op.Reshape(op.Transpose(frames, perm=[0, 2, 1]), [0, 0, bins, 2]), dtype)


def _parts(x: ir.Value) -> int:
    parts = require_size(x, -1)
    require(parts in (1, 2), "its input is neither real nor complex")
    return parts


def _table(points: int, inputs: int, outputs: int, parts: int, is_inverse: bool) -> Array:
    """Return the factors by input position, its real or imaginary part, output position and its part."""
    require(points > 0 and inputs > 0, "its signal is empty")
    require(inputs * parts * outputs * 2 <= _MAX_TABLE_ELEMENTS, f"a table for {points} points would be too large")
    turns = np.outer(np.arange(inputs), np.arange(outputs)) % points / points
    factors = np.exp(2j * np.pi * turns) / points if is_inverse else np.exp(-2j * np.pi * turns)
    by_part = factors[:, None] * np.array([1, 1j])[:parts, None]
    return np.stack([by_part.real, by_part.imag], axis=-1)


def _transpose(op: Builder, x: ir.Value, order: list[int]) -> ir.Value:
    return x if order == sorted(order) else op.Transpose(x, perm=order)

"""The interpolation kernels, and sampling an image at computed points with Gather."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import onnx_ir as ir

from trtmatrix.graph.rewrites.expressions import Expression, product
from trtmatrix.graph.rewrites.rule import require

#: Each costs about six nodes. Cubic interpolation of a volume has this many.
_MAX_CORNERS = 64


class Neighbour(NamedTuple):
    """One of the pixels around each point, along one axis."""

    #: Always within the image.
    position: Expression
    weight: Expression
    #: Where this is false, the pixel counts as zero. None if every pixel counts.
    is_inside: Expression | None = None


def linear_weight(distance: Expression) -> Expression:
    return (1 - abs(distance)).at_least(0)


def cubic_weight(distance: Expression, a: float) -> Expression:
    """Keys' cubic convolution kernel."""
    d = abs(distance)
    near = (d * (a + 2) - (a + 3)) * d * d + 1
    far = (((d - 5) * d + 8) * d - 4) * a
    return (d > 1).where((d < 2).where(far, 0), near)


def linear_pixels(coordinate: Expression) -> list[tuple[Expression, Expression]]:
    """Return the coordinates of the two pixels around each point, with their weights."""
    low = coordinate.floor()
    fraction = coordinate - low
    return [(low, 1 - fraction), (low + 1, fraction)]


def neighbour_at(pixel: Expression, weight: Expression, size: Expression, zero_outside: bool) -> Neighbour:
    """`pixel` holds whole numbers in a floating-point type. Outside the image, it reads zero or the edge."""
    # The first clip keeps the cast from overflowing. The second keeps NaN from becoming an index out of range.
    index = pixel.clip(-1, size.cast(pixel.dtype)).cast(ir.DataType.INT64)
    return Neighbour(index.clip(0, size - 1), weight, index.is_index_of(size) if zero_outside else None)


def channels_last(x: Expression, batch: Expression, channels: Expression, sizes: Sequence[Expression]) -> Expression:
    """Return a row of channels for each pixel of each image."""
    return x.transpose(0, *range(2, len(sizes) + 2), 1).reshape(product(x.op, [batch, *sizes]), channels)


def weighted_corners(
    pixels: Expression, image: Expression, sizes: Sequence[Expression], axes: Sequence[Sequence[Neighbour]]
) -> list[Expression]:
    """Return the terms whose sum is the interpolated value.

    `pixels` has a row of channels for each pixel of each image, `image` says which image each point is in, and `axes`
    has the neighbours along each axis. Those must have a last axis of size 1, which becomes the channels.
    """
    require(math.prod(map(len, axes)) <= _MAX_CORNERS, f"each point depends on more than {_MAX_CORNERS} pixels")
    terms = []
    for corner in itertools.product(*axes):
        row = image
        for size, neighbour in zip(sizes, corner, strict=True):
            row = row * size + neighbour.position
        value = pixels.like(pixels.op.GatherND(pixels.value, row.value))
        if masks := [each.is_inside for each in corner if each.is_inside is not None]:
            value = reduce(Expression.__and__, masks).where(value, 0)
        weight = reduce(Expression.__mul__, [each.weight for each in corner])
        terms.append(value * weight.cast(value.dtype))
    return terms

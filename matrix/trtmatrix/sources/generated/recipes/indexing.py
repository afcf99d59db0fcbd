"""Operators that read or write elements by index, and those that select elements by their values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from trtmatrix.sources.generated import values as draw
from trtmatrix.sources.generated.draft import AXIS_RANKS, CONSTANT, NodeDraft
from trtmatrix.sources.generated.recipes.registry import recipe
from trtmatrix.sources.generated.values import Shape


def _index_shape(node: NodeDraft, most_axes: int = 3) -> Shape:
    rank = node.choose("rank of indices", (1, 0, 2, 3)[: most_axes + 1])
    return tuple(node.size(f"indices size {axis}", (2, 3, 1)) for axis in range(rank))


def _element_shape(node: NodeDraft, shape: Shape, axis: int) -> Shape:
    """The indices of GatherElements and ScatterElements may be smaller than the data along any axis."""
    form = node.choose("extent", ("same", "short axis", "smaller"))
    smaller = range(len(shape)) if form == "smaller" else [axis] if form == "short axis" else []
    return tuple(-(-size // 2) if each in smaller else size for each, size in enumerate(shape))


def _reduction(node: NodeDraft, dtype: str) -> str:
    names = ("none", "add", "mul", "max", "min")[: 1 if dtype == "bool" else 5 if node.opset >= 18 else 3]
    return str(node.attribute("reduction", names, "none"))


@recipe("Gather", models=110)
def gather(node: NodeDraft) -> None:
    x = node.first(AXIS_RANKS)
    size = x.shape[node.axis(x.rank)]
    node.operand(_index_shape(node, 2), draw.indices(size, negative=node.counts_from_end("indices")), usually=CONSTANT)


@recipe("GatherElements", models=80)
def gather_elements(node: NodeDraft) -> None:
    x = node.first(AXIS_RANKS)
    axis = node.axis(x.rank)
    values = draw.indices(x.shape[axis], negative=node.counts_from_end("indices"))
    node.operand(_element_shape(node, x.shape, axis), values)


@recipe("GatherND", models=90)
def gather_nd(node: NodeDraft) -> None:
    x = node.first(AXIS_RANKS)
    batch = node.attribute("batch_dims", range(min(x.rank, 3)), 0)
    depth = node.choose("indexed axes", range(1, min(x.rank - batch, 3) + 1))
    values = draw.indices(x.shape[batch : batch + depth], negative=node.counts_from_end("indices"))
    node.operand((*x.shape[:batch], *_index_shape(node, 2), depth), values)


@recipe("ScatterElements", "Scatter", models=90)
def scatter_elements(node: NodeDraft) -> None:
    x = node.first(AXIS_RANKS)
    axis, reduction, negative = node.axis(x.rank), _reduction(node, x.dtype), node.counts_from_end("indices")
    shape, size = _element_shape(node, x.shape, axis), x.shape[axis]
    repeats = reduction in ("add", "max", "min")  # Without a reduction, the order of two writes is not defined.
    node.operand(
        shape,
        draw.indices(size, negative=negative) if repeats else draw.distinct_indices(size, axis, negative=negative),
    )
    node.operand(shape)


@recipe("ScatterND", models=100)
def scatter_nd(node: NodeDraft) -> None:
    x = node.first(AXIS_RANKS)
    reduction, negative = _reduction(node, x.dtype), node.counts_from_end("indices")
    depth = node.choose("indexed axes", range(1, min(x.rank, 3) + 1))
    limits, rows = x.shape[:depth], _index_shape(node, 2)
    rows = rows if math.prod(rows) <= math.prod(limits) else (1,) * len(rows)
    indices = draw.indices if reduction in ("add", "max", "min") else draw.distinct_rows
    node.operand((*rows, depth), indices(limits, negative=negative))
    node.operand((*rows, *x.shape[depth:]))


@recipe("TensorScatter", models=40)
def tensor_scatter(node: NodeDraft) -> None:
    x = node.first((4, 3, 5), least=4)
    axis = node.attribute("axis", (-2, 2, -1)) % x.rank
    node.operand((*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    node.operand(x.shape[:1], draw.indices(x.shape[axis]))
    node.attribute("mode", ("linear", "circular"))


@recipe("OneHot", models=80)
def one_hot(node: NodeDraft) -> None:
    node.type_weights |= {"int64": 12.0}
    depth, negative = node.choose("classes", (3, 1, 5)), node.counts_from_end("indices")
    x = node.first((1, 2, 3, 4, 5), draw.indices(depth, negative=negative))
    if x.dtype.startswith("uint"):
        node.inputs[0] = x._replace(values=draw.indices(depth))
    node.parameter("depth", depth)
    node.parameter("values", node.choose("off and on", ([0, 1], [2, 0])))
    node.axis(x.rank + 1)


@recipe("Compress", models=32)
def compress(node: NodeDraft) -> None:
    x = node.first(AXIS_RANKS)
    axis = node.axis(x.rank)
    size = x.shape[axis] if "axis" in node.attributes else math.prod(x.shape)
    node.operand((size,), draw.exactly(np.arange(size) % 3 != 1))


@recipe("NonZero", models=40)
def non_zero(node: NodeDraft) -> None:
    node.first(AXIS_RANKS, draw.quarters)


@recipe("Unique", models=32)
def unique(node: NodeDraft) -> None:
    node.axis(node.first(AXIS_RANKS, draw.quarters).rank)
    node.attribute("sorted", (1, 0))
    node.outputs = [True] * node.choose("outputs", (1, 4))


def _boxes(rng: np.random.RandomState, shape: Shape, dtype: str) -> Any:
    """Valid as two corners, and also as a centre and a size."""
    corners = rng.uniform(0, 2, (*shape[:-1], 2))
    return np.concatenate([corners, corners + rng.uniform(2, 4, corners.shape)], -1)


@recipe("NonMaxSuppression", models=40)
def non_max_suppression(node: NodeDraft) -> None:
    """With one image and one class, the order of the selected boxes is that of their scores."""
    count = node.size("boxes count", (6, 20))
    node.first((3,), _boxes, shape=(1, count, 4))
    node.operand((1, 1, count), draw.distinct, needed=True)
    node.parameter("max_output_boxes_per_class", [node.choose("most boxes", (3, 100))])
    node.parameter("iou_threshold", [0.5], needed=False)
    node.parameter("score_threshold", [0.1], needed=False)
    node.attribute("center_point_box", (0, 1))

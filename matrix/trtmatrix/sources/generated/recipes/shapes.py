"""Operators that move, repeat, cut or create elements."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto, numpy_helper

from trtmatrix.sources.generated.draft import AXIS_RANKS, RANKS, NodeDraft
from trtmatrix.sources.generated.recipes.registry import recipe

_MATRIX_RANKS = (2, 3, 4, 5, 6)
_LARGEST_INDEX = 2**63 - 1
_CONSTANT_TYPES = ("float32", "float16", "int32", "int64", "bool", "int8", "uint8", "float64")


@recipe("Reshape", models=90)
def reshape(node: NodeDraft) -> None:
    shape = node.first().shape
    forms = {"flat": [-1], "new first axis": [1, *shape], "reversed": [*shape[::-1]] or [1]}
    if len(shape) > 1:
        forms["copied first axis"] = [0, -1]
        forms["merged last axes"] = [*shape[:-2], shape[-2] * shape[-1]]
        forms["merged first axes"] = [-1, *shape[2:]]
    if shape and shape[-1] % 2 == 0:
        forms["split last axis"] = [*shape[:-1], 2, -1]
    sizes = forms[node.choose("form", list(forms))]
    node.parameter("shape", sizes)
    node.attribute("allowzero", (0,) if 0 in sizes else (0, 1))


@recipe("Flatten", models=60)
def flatten(node: NodeDraft) -> None:
    rank = node.first().rank
    if not rank or node.choose("cut", ("at an axis", "at the end"), (5, 1)) == "at the end":
        node.set("axis", rank)
    else:
        node.axis(rank)


@recipe("Squeeze", models=70)
def squeeze(node: NodeDraft) -> None:
    x = node.first(AXIS_RANKS)
    if node.source is None and 1 not in x.shape:
        axis = node.choose("axis of size 1", range(x.rank), cover=False)
        x = node.inputs[0] = x._replace(shape=(*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    axes = node.choose("squeezed", [ones[:1], ones[-1:], ones] if ones else [], cover=False)
    node.parameter("axes", [axis - x.rank for axis in axes] if node.counts_from_end("axes") else axes, needed=False)


@recipe("Unsqueeze", models=70)
def unsqueeze(node: NodeDraft) -> None:
    rank = node.first().rank + (count := node.choose("new axes", (1, 2)))
    first = node.pick_axis(rank, "axes")
    node.parameter("axes", [first, (first + 2) % rank if rank > 2 else (first + 1) % rank][:count])


@recipe("Transpose", models=70)
def transpose(node: NodeDraft) -> None:
    axes = list(range(node.first().rank))
    forms = {
        "last two": [*axes[:-2], *axes[:-3:-1]],
        "channels last": [*axes[:1], *axes[2:], *axes[1:2]],
        "first to last": [*axes[1:], *axes[:1]],
        "first two": [*axes[1::-1], *axes[2:]],
        "unchanged": axes,
    }
    if axes and node.choose("perm", ("given", "omitted"), (4, 1)) == "given":
        node.set("perm", forms[node.choose("form", list(forms))])


@recipe("Expand", models=60)
def expand(node: NodeDraft) -> None:
    shape = node.first().shape
    forms = {"new axis": [2, *shape], "wider": [3 if size == 1 else size for size in shape] or [3], "ones": [1]}
    node.parameter("shape", forms[node.choose("form", list(forms))])


@recipe("Tile", models=60)
def tile(node: NodeDraft) -> None:
    rank = node.first(AXIS_RANKS).rank
    axes = {axis % rank for axis in node.pick_axes(rank, "repeated")}
    count = node.choose("count", (2, 1, 3) if len(axes) < 3 else (2, 1))
    node.parameter("repeats", [count if axis in axes else 1 for axis in range(rank)])


@recipe("Concat", models=90)
def concat(node: NodeDraft) -> None:
    x = node.first(AXIS_RANKS)
    axis = node.axis(x.rank)
    for number in range(1, node.choose("operands", (2, 3, 1), (3, 2, 1))):
        length = node.choose(f"length {number}", ("same", 1, 3, 0), (8, 3, 3, 1))
        node.operand((*x.shape[:axis], length if isinstance(length, int) else x.shape[axis], *x.shape[axis + 1 :]))


@recipe("Split", models=90)
def split(node: NodeDraft) -> None:
    x = node.first(AXIS_RANKS)
    size = x.shape[node.axis(x.rank)]
    parts = node.choose("parts", [count for count in (2, 3, 1) if count <= size])
    node.outputs = [True] * parts
    can_count = size % parts == 0 or (node.opset >= 18 and -(-size // parts) * (parts - 1) < size)
    if can_count and node.choose("lengths", ("listed", "equal")) == "equal":
        node.set("num_outputs", parts)
    else:
        node.parameter("split", [*[1] * (parts - 1), size - parts + 1])


@recipe("Slice", models=640)
def slice_(node: NodeDraft) -> None:
    x = node.first(AXIS_RANKS)
    axes = node.pick_axes(x.rank)
    if not node.parameter("axes", axes, needed=False):
        axes = list(range(x.rank))
    step = node.choose("step", (1, 2, -1, -2, 3)) if node.opset >= 10 else 1
    start, end = (
        node.choose("start", ("first", "second", "negative", "beyond")),
        node.choose("end", ("open", "size", "inner")),
    )
    starts, ends = [], []
    for size in (x.shape[axis] for axis in axes):
        inner = size > 2
        if step > 0:
            starts.append({"first": 0, "second": int(inner), "negative": -min(size, 2), "beyond": -size - 3}[start])
            ends.append({"open": _LARGEST_INDEX, "size": size, "inner": -1 if inner else size}[end])
        else:
            starts.append({"first": size - 1, "second": size - 1 - inner, "negative": -1, "beyond": size + 3}[start])
            ends.append({"open": -_LARGEST_INDEX, "size": -size - 1, "inner": 0 if inner else -size - 1}[end])
    node.parameter("starts", starts)
    node.parameter("ends", ends)
    node.parameter("steps", [step] * len(axes), needed=step != 1)


@recipe("Pad", models=180)
def pad(node: NodeDraft) -> None:
    x = node.first(AXIS_RANKS, least=3)
    node.type_weights["int32"] = 0  # ONNX's shape inference fails for such axes.
    mode = node.attribute("mode", ("constant", "reflect", "edge", "wrap")[: 4 if node.opset >= 19 else 3])
    axes = node.pick_axes(x.rank) if node.choose("padded", ("last axes", "any axes")) == "any axes" else None
    padded = axes or list(range(x.rank))[-2:]
    amounts = [(1, 1), (0, 2), (2, 0), (0, 0), *([(-1, 1), (0, -1)] if mode == "constant" else [])]
    before, after = node.choose("amounts", amounts)
    listed = padded if node.parameter("axes", padded, needed=False) else list(range(x.rank))
    # A reflection, a wrap and a cut must fit into the axis.
    room = [x.shape[axis] - 1 if axis in padded or axis - x.rank in padded else 0 for axis in listed]
    node.parameter("pads", [max(-most, min(amount, most)) for amount in (before, after) for most in room])
    if mode == "constant":
        node.parameter("value" if node.opset < 11 else "constant_value", 1.0, needed=False)
    node.decided.add("value")  # Or it would be chosen like any other float attribute.


@recipe("CenterCropPad", models=36)
def center_crop_pad(node: NodeDraft) -> None:
    x = node.first(AXIS_RANKS)
    axes = node.pick_axes(x.rank)
    axes = axes if node.parameter("axes", axes, needed=False) else list(range(x.rank))
    change = node.choose("change", (-1, 1, 2))
    node.parameter("shape", [max(1, x.shape[axis] + change) for axis in axes])


@recipe("Shape", "Size", models=56)
def shape_of(node: NodeDraft) -> None:
    rank = node.first().rank
    node.attribute("start", (0, 1, -1) if rank > 2 else (0,))
    node.attribute("end", (7, rank, -1) if rank > 2 and node.attributes.get("start") != -1 else (7,), cover=False)


@recipe("DepthToSpace", "SpaceToDepth", models=56)
def blocks(node: NodeDraft) -> None:
    size = node.attribute("blocksize", (2, 3, 1))
    node.first((4,), multiples={1: size * size} if node.operator == "DepthToSpace" else {2: size, 3: size})
    node.attribute("mode", ("DCR", "CRD"))


@recipe("Trilu", models=70)
def trilu(node: NodeDraft) -> None:
    node.first(_MATRIX_RANKS)
    node.parameter("k", node.choose("diagonal", (0, 1, -1, 40, -40)), needed=False)


@recipe("EyeLike", models=48)
def eye_like(node: NodeDraft) -> None:
    node.first((2,))
    node.attribute("k", (0, 1, -1))
    node.attribute("dtype", (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT32, TensorProto.INT64))


@recipe("ReverseSequence", models=56)
def reverse_sequence(node: NodeDraft) -> None:
    x = node.first(_MATRIX_RANKS)
    batch = node.attribute("batch_axis", (1, 0))
    node.set("time_axis", 1 - batch if "batch_axis" in node.attributes else None)
    steps = x.shape[1 - batch]
    node.operand((x.shape[batch],), lambda rng, shape, dtype: rng.randint(1, steps + 1, shape))


def _new_sizes(node: NodeDraft) -> list[int]:
    return [node.size(f"size {axis}", (2, 3, 1)) for axis in range(node.choose("rank", RANKS))]


@recipe("Constant", models=64)
def constant(node: NodeDraft) -> None:
    forms = {"value": None, "value_float": 1.5, "value_floats": [1.5, -2.0], "value_int": 3, "value_ints": [3, -4]}
    offered = [name for name in forms if name in node.schema.attributes]
    form = node.choose("form", offered, [6, 1, 1, 1, 1][: len(offered)])
    if form != "value":
        node.set(form, forms[form])
        return
    sizes, dtype = _new_sizes(node), node.choose("type", _CONSTANT_TYPES if node.opset >= 9 else _CONSTANT_TYPES[:2])
    node.set("value", numpy_helper.from_array(np.arange(1, math.prod(sizes) + 1).reshape(sizes).astype(dtype)))


@recipe("ConstantOfShape", models=56)
def constant_of_shape(node: NodeDraft) -> None:
    node.parameter("input", np.array(sizes := _new_sizes(node), np.int64))
    if not sizes and node.inputs[0]:  # An optimization profile cannot give an empty shape.
        node.inputs[0] = node.inputs[0]._replace(is_constant=True)
    if (dtype := node.choose("type", ("omitted", *_CONSTANT_TYPES))) != "omitted":
        node.set("value", numpy_helper.from_array(np.array([3]).astype(dtype)))


@recipe("Range", models=48)
def range_(node: NodeDraft) -> None:
    bounds = node.choose("bounds", ((0, 5, 1), (1, 10, 3), (6, -3, -2), (-4, 0, 1)))
    for name, value in zip(("start", "limit", "delta"), bounds, strict=True):
        node.parameter(name, value)

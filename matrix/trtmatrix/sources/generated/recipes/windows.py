"""Convolution and pooling.

A window always fits into its padded input, and always holds some of the input. Otherwise the specification's formula
and the reference runtimes disagree, even where the two runtimes agree with each other.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from trtmatrix.sources.generated import values as draw
from trtmatrix.sources.generated.draft import NodeDraft
from trtmatrix.sources.generated.recipes.registry import recipe
from trtmatrix.sources.generated.values import Shape

_IMAGE_RANKS = (4, 3, 5)
#: TensorRT's pooling has a limit of 100,000 elements, which lies between the second and the third.
_LARGE_WINDOWS = ((100, 100), (316, 316), (250, 400), (320, 320))


class Window(NamedTuple):
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    #: Before each axis, and then after each axis. Zeros if `auto_pad` sets them.
    pads: list[int]

    def output_sizes(self, sizes: Shape) -> list[int]:
        padded = (size + self.pads[axis] + self.pads[axis + len(sizes)] for axis, size in enumerate(sizes))
        spans = _spans(self.kernel, self.dilations)
        return [(size - span) // stride + 1 for size, span, stride in zip(padded, spans, self.strides, strict=True)]


def _spans(kernel: list[int], dilations: list[int]) -> list[int]:
    return [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]


def _per_axis(node: NodeDraft, name: str, count: int, options: tuple[int | str, ...]) -> list[int]:
    """Choose an attribute with one number for each axis. It is 1 for each axis if it is left out."""
    if name not in node.schema.attributes or (option := node.choose(name, ("omitted", *options))) == "omitted":
        node.set(name, None)
        return [1] * count
    node.set(name, numbers := [option if isinstance(option, int) else 2 - axis % 2 for axis in range(count)])
    return numbers


def _window(node: NodeDraft, sizes: Shape, *, must_fit: bool = True) -> Window:
    count = len(sizes)
    size = node.choose("kernel", (2, 3, 1, 4, "mixed"))
    kernel = [size if isinstance(size, int) else 3 - 2 * (axis % 2) for axis in range(count)]
    strides = _per_axis(node, "strides", count, (2, 1, 3, "mixed"))
    dilations = _per_axis(node, "dilations", count, (1, 2))
    if must_fit:
        kernel = [min(each, (most - 1) // step + 1) for each, most, step in zip(kernel, sizes, dilations, strict=True)]
    modes = ["omitted", "zeros", "equal", "before", "after"]
    if "auto_pad" in node.schema.attributes:
        # Where a stride exceeds the window, the formula of SAME can give a negative padding. With dilations, the
        # runtimes disagree on it.
        is_dense = max(dilations) == 1 and all(step <= each for step, each in zip(strides, kernel, strict=True))
        modes += ["VALID", *(("SAME_UPPER", "SAME_LOWER") if is_dense else ())]
    mode = node.choose("padding", modes)
    pads = [min(1, each - 1) if mode in ("equal", side) else 0 for side in ("before", "after") for each in kernel]
    node.set("auto_pad", mode if mode.isupper() else "NOTSET" if mode == "zeros" else None)
    node.set("pads", None if mode.isupper() or mode == "omitted" else pads)
    return Window(kernel, strides, dilations, pads)


@recipe("AveragePool", "MaxPool", "LpPool", models=170)
def pool(node: NodeDraft) -> None:
    large = None if node.source else node.choose("large window", (None, *_LARGE_WINDOWS), (60, 1, 1, 1, 1))
    x = node.first(_IMAGE_RANKS, least=5, most=1200, shape=large and (1, 1, *large))
    node.attribute("p", (2, 1, 3))
    node.set("kernel_shape", list(large or _window(node, x.shape[2:]).kernel))
    if large:
        return
    if node.attributes.get("auto_pad", "NOTSET") == "NOTSET":
        node.attribute("ceil_mode", (0, 1))
    if node.operator == "MaxPool" and node.opset >= 8 and node.choose("outputs", (1, 2), (8, 1)) == 2:
        node.outputs = [True, True]
        node.attribute("storage_order", (0, 1))


@recipe("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", models=36)
def global_pool(node: NodeDraft) -> None:
    node.first((4, 3, 5, 6))
    node.attribute("p", (2, 1, 3))


def _groups(node: NodeDraft, channels: int) -> int:
    counts = {"omitted": 1, "one": 1, "two": 2 - channels % 2, "depthwise": channels}
    name = node.choose("group", list(counts))
    node.set("group", None if name == "omitted" else counts[name])
    return counts[name]


def _kernel_shape(node: NodeDraft, window: Window) -> None:
    node.parameter("kernel_shape", window.kernel, needed=False)


@recipe("Conv", models=260)
def conv(node: NodeDraft) -> None:
    _, channels, *sizes = node.first(_IMAGE_RANKS, least=5).shape
    window, groups = _window(node, tuple(sizes)), _groups(node, channels)
    features = groups * node.size("features")
    _kernel_shape(node, window)
    node.weight(node.schema.inputs[1].name, (features, channels // groups, *window.kernel))
    node.weight("B", (features,), draw.normal)


@recipe("ConvInteger", models=24)
def conv_integer(node: NodeDraft) -> None:
    conv(node)
    node.parameter("x_zero_point", 1, needed=False)


@recipe("ConvTranspose", models=260)
def conv_transpose(node: NodeDraft) -> None:
    _, channels, *sizes = node.first(_IMAGE_RANKS, least=3, most=400).shape
    window, groups = _window(node, tuple(sizes), must_fit=False), _groups(node, channels)
    features = node.size("features")
    _kernel_shape(node, window)
    node.weight("W", (channels, features, *window.kernel))
    node.weight("B", (groups * features,), draw.normal)
    if "auto_pad" in node.attributes:
        return
    extra = node.choose("extra", ("none", "output_padding", *(() if "pads" in node.attributes else ("output_shape",))))
    if extra == "output_padding":
        node.set(extra, [stride - 1 for stride in window.strides])
    elif extra == "output_shape":
        spans = zip(sizes, window.strides, _spans(window.kernel, window.dilations), strict=True)
        node.set(extra, [(size - 1) * stride + span - 2 * (span > 2) for size, stride, span in spans])


@recipe("DeformConv", models=40)
def deform_conv(node: NodeDraft) -> None:
    batch, channels, *sizes = node.first((4,), least=4, most=80, multiples={1: 2}).shape
    window, groups = _window(node, tuple(sizes)), _groups(node, channels)
    taps, features = node.attribute("offset_group", (1, 2)) * math.prod(window.kernel), groups * 2
    _kernel_shape(node, window)
    node.weight("W", (features, channels // groups, *window.kernel))
    node.operand((batch, 2 * taps, *window.output_sizes(tuple(sizes))), draw.below_one)
    node.weight("B", (features,), draw.normal)
    node.operand((batch, taps, *window.output_sizes(tuple(sizes))), draw.positive, at="mask")


@recipe("Col2Im", models=32)
def col2im(node: NodeDraft) -> None:
    image = (5, 6, 4)[: node.choose("image axes", (2, 3))]
    window = _window(node, image)
    node.first((3,), shape=(2, 2 * math.prod(window.kernel), math.prod(window.output_sizes(image))))
    node.parameter("image_shape", image)
    node.parameter("block_shape", window.kernel)

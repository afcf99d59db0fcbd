"""The geometry of a sliding window, which pooling, convolutions and Col2Im share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from trtmatrix.graph.rewrites.expressions import Expression, arange
from trtmatrix.graph.rewrites.rule import attribute, require


@dataclass(frozen=True)
class Window:
    """A window's course along one axis of an image."""

    axis: int
    size: Expression
    kernel: int
    stride: int
    dilation: int
    before: Expression
    after: Expression
    #: How far the last window may reach past the padding. Only `ceil_mode` allows that.
    overhang: Expression

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def padded_size(self) -> Expression:
        return self.size + (self.before + self.after + self.overhang)

    @property
    def count(self) -> Expression:
        """The number of windows, which is the size of the output."""
        return (self.padded_size + (self.stride - self.extent)) / self.stride

    def positions(self) -> Expression:
        """Return where in the image each element of each window is, as [count, kernel]. Some are in the padding."""
        starts = arange(self.count) * self.stride - self.before
        return starts.unsqueeze(1) + arange(self.size.like(self.kernel)) * self.dilation


def windows_of(node: ir.Node, sizes: Sequence[Expression], kernels: Sequence[int]) -> list[Window]:
    """Return a window for each spatial axis. `sizes` leaves out the batch and the channels."""
    rank = len(sizes)
    strides, dilations = (attribute(node, name) or [1] * rank for name in ("strides", "dilations"))
    pads, auto_pad = attribute(node, "pads") or [0] * 2 * rank, attribute(node, "auto_pad") or "NOTSET"
    is_ceil = attribute(node, "ceil_mode", 0)
    fits = len(kernels) == len(strides) == len(dilations) == rank and len(pads) == 2 * rank
    require(rank and fits, "its attributes do not fit the rank of its input")
    require(min(*kernels, *strides, *dilations) > 0 and min(pads) >= 0, "its window is not valid")
    require(auto_pad == "NOTSET" or not any(pads), "it has both auto_pad and pads")
    windows = []
    for axis, (size, kernel, stride, dilation) in enumerate(zip(sizes, kernels, strides, dilations, strict=True)):
        extent = (kernel - 1) * dilation + 1
        before, after, overhang = size.like(pads[axis]), size.like(pads[rank + axis]), size.like(0)
        if auto_pad.startswith("SAME"):
            total = size.like(extent - 1) if stride == 1 else extent - 1 - (size - 1) % stride
            is_clear = extent >= stride or (total > -1).is_always(True)
            require(is_clear, "its auto_pad can need negative padding, on which runtimes disagree")
            before = (total + int(auto_pad == "SAME_LOWER")) / 2
            after = total - before
        elif is_ceil:
            require(pads[rank + axis] < extent, "its padding is as large as its window")
            # A window that would start past the data is dropped.
            overhang = size.like(min(stride - 1, extent - 1 - pads[rank + axis]))
            if size.number is not None:
                missing = (extent - (size + before + after)) % stride
                overhang = (missing > overhang).where(size.like(0), missing)
            require(auto_pad == "NOTSET" or overhang.is_always(0), "runtimes disagree on ceil_mode with auto_pad")
        window = Window(axis + 2, size, kernel, stride, dilation, before, after, overhang)
        require(not (window.padded_size < extent).is_always(True), "its window is larger than its padded input")
        windows.append(window)
    return windows

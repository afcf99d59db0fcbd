"""Three ways to tell the matting network how far to shrink a frame."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from network import Matting, stretched
from torch import Tensor, nn
from torch.nn import functional

if TYPE_CHECKING:
    from trtmatrix.worker.draw import Draw

# A quarter of this is 30x48, which halves to an odd height just as a quarter of 1080p does.
HEIGHT, WIDTH, RATIO = 120, 192, 0.25
STATES = {"r1i": (1, 16, 15, 24), "r2i": (1, 20, 8, 12), "r3i": (1, 40, 4, 6), "r4i": (1, 64, 2, 3)}


def shrunk(frame: Tensor, ratio: float) -> Tensor:
    return functional.interpolate(frame, scale_factor=ratio, mode="bilinear", align_corners=False)


class ShrinkByInput(torch.autograd.Function):
    """Keeps the ratio an input of the graph, where tracing would freeze it."""

    @staticmethod
    def forward(ctx: Any, frame: Tensor, ratio: Tensor) -> Tensor:
        return shrunk(frame, float(ratio))

    @staticmethod
    def symbolic(g: Any, frame: Any, ratio: Any) -> Any:
        region = g.op("Constant", value_t=torch.zeros(0))
        scales = g.op("Concat", g.op("Constant", value_t=torch.ones(2)), ratio, ratio, axis_i=0)
        how = {"mode_s": "linear", "coordinate_transformation_mode_s": "pytorch_half_pixel", "nearest_mode_s": "floor"}
        return g.op("Resize", frame, region, scales, cubic_coeff_a_f=-0.75, **how)


class ByRatio(Matting):
    def forward(
        self, src: Tensor, r1i: Tensor, r2i: Tensor, r3i: Tensor, r4i: Tensor, downsample_ratio: Tensor
    ) -> tuple[Tensor, ...]:
        return super().forward(src, ShrinkByInput.apply(src, downsample_ratio), [r1i, r2i, r3i, r4i])


class BySize(Matting):
    def forward(
        self, src: Tensor, r1i: Tensor, r2i: Tensor, r3i: Tensor, r4i: Tensor, downsample_size: Tensor
    ) -> tuple[Tensor, ...]:
        return super().forward(src, stretched(src, downsample_size.long()), [r1i, r2i, r3i, r4i])


class Frozen(Matting):
    def forward(self, src: Tensor, r1i: Tensor, r2i: Tensor, r3i: Tensor, r4i: Tensor) -> tuple[Tensor, ...]:
        return super().forward(src, shrunk(src, RATIO), [r1i, r2i, r3i, r4i])


def build(shrink: str) -> nn.Module:
    return {"ratio": ByRatio, "size": BySize, "frozen": Frozen}[shrink]()


def inputs(draw: Draw, shrink: str) -> list[dict[str, Any]]:
    """Return two frames. The second one's states are placeholders for the first one's outputs."""
    whole = {name: np.zeros(shape, np.float32) for name, shape in STATES.items()}
    first = draw.image(1, 3, HEIGHT, WIDTH)
    if shrink == "frozen":
        return [{"src": first, **whole}, {"src": draw.image(1, 3, HEIGHT, WIDTH), **whole}]
    # The second frame is larger and shrunk further, so the states still fit and a frozen value would show.
    # Both shrink by a power of two: any other step rounds differently in each runtime, and the network magnifies that.
    if shrink == "ratio":
        key, values = "downsample_ratio", np.array([[RATIO], [RATIO / 2]], np.float32)
        second = draw.image(1, 3, 2 * HEIGHT, 2 * WIDTH)
    else:
        key, values = "downsample_size", np.array([[30, 48], [29, 47]], np.int32)
        second = draw.image(1, 3, 8 * 29, 8 * 47)
    blank = {name: np.zeros((1, 1, 1, 1), np.float32) for name in STATES}
    return [{"src": first, **blank, key: values[0]}, {"src": second, **whole, key: values[1]}]

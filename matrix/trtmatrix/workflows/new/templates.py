"""The text of a new case. Each runs as it stands."""

from __future__ import annotations

CASE = """\
# `trtmatrix schema` lists every key. After a run, `trtmatrix record` adds the failures to this file.
{keys}
# One or two sentences on what goes wrong, and the public reports of it.
description = ""
links = []
# The operators that carry the bug. An export without them does not count as a fix.
triggers = []
"""

VARIANT = """
# A workaround, another size or another precision is a variant. Its params are passed to the functions in model.py.
# [variants.opset-17]
# workaround = true
# opset = 17
"""

_TYPING = """\
if TYPE_CHECKING:
    import numpy as np

    from trtmatrix.worker.draw import Draw
"""

TORCH_MODEL = f'''\
"""The smallest module that shows the problem. Its weights are drawn from a seeded generator."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import nn

{_TYPING}

class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, 8, kernel_size=3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.conv(x))


def build() -> nn.Module:
    return Model()


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{{"x": draw.floats(1, 3, 16, 16)}}]
'''

GRAPH_MODEL = f'''\
"""The smallest graph that shows the problem, in ONNX's text syntax. case.toml gives its opset."""

from __future__ import annotations

from typing import TYPE_CHECKING

{_TYPING}

def build() -> str:
    return """
        g (float[4,8] x) => (float[4,8] y) <float half = {{0.5}}> {{
            scaled = Mul(x, half)
            y = Softmax <axis = -1> (scaled)
        }}
    """


def inputs(draw: Draw) -> list[dict[str, np.ndarray]]:
    return [{{"x": draw.floats(4, 8)}}]
'''

FILE_MODEL = '''\
"""An ONNX file as it came, and the samples to run it on."""

from __future__ import annotations

from pathlib import Path

{imports}

SAMPLES = {samples}
{types}

def build() -> Path:
    return Path("model.onnx")


def inputs() -> list[dict[str, np.ndarray]]:
    samples = [dict(np.load(Path(__file__).with_name(name))) for name in SAMPLES]
    return {result}
'''

"""Gives a torch module the same weights under every torch release, at a scale that keeps its signal alive.

Left as initialised, a deep network's output all but vanishes (EfficientNet's has a deviation of 5e-6), and then any
engine passes.
"""

import math
import zlib
from typing import Any, Sequence

import numpy as np
import torch

#: With `stable`, the size of a convolution that feeds a norm, and of a gate that is computed from pooled values.
_LARGE, _GATE = 16.0, 0.25


def seed_weights(module: Any, example: Sequence[Any], stable: bool = False) -> None:
    """`stable` is for networks with Swish or squeeze-excite gates.

    At unit size those make a slightly larger input into a much larger output, and fifty such layers amplify rounding
    thousands of times. On large values Swish is nearly Relu, and on small values a gate is nearly constant.
    """
    for name, parameter in module.named_parameters():
        if parameter.requires_grad:
            _fill(parameter, name, is_scale=parameter.dim() <= 1 and name.endswith("weight"))
    for name, buffer in module.named_buffers():
        if name.endswith(("running_mean", "running_var")):
            _fill(buffer, name, is_scale=name.endswith("running_var"))
    _rescale_layers(module, example, stable)


def _fill(tensor: Any, name: str, is_scale: bool) -> None:
    # Seeded by name, so that the order in which a release lists parameters does not matter.
    rng = np.random.RandomState(zlib.crc32(name.encode()))
    shape = tuple(tensor.shape)
    if is_scale:
        values = rng.uniform(0.75, 1.25, shape)
    else:
        values = rng.standard_normal(shape) * (1 / math.sqrt(np.prod(shape[1:])) if len(shape) > 1 else 0.05)
    tensor.data.copy_(torch.from_numpy(np.asarray(values, dtype=np.float32)))


def _rescale_layers(module: Any, example: Sequence[Any], stable: bool) -> None:
    """In one forward pass, bring each layer's output to about unit size."""
    done = set()

    def rescale(layer: Any, inputs: Any, output: Any) -> Any:
        size = float(output.double().pow(2).mean().sqrt())
        if layer in done or not 0 < size < math.inf:
            return output
        done.add(layer)
        # A power of two is exact, and rounding to one hides the last bits in which releases differ.
        factor = 2.0 ** -round(math.log2(size))
        if stable and output.dim() == 4:
            factor *= _GATE if output.shape[2:] == (1, 1) else _LARGE if layer.bias is None else 1.0
        for parameter in layer.parameters(recurse=False):
            parameter.data.mul_(factor)
        return output * factor

    kinds = (torch.nn.modules.conv._ConvNd, torch.nn.Linear)
    layers = [layer for layer in module.modules() if isinstance(layer, kinds) and layer.weight.requires_grad]
    hooks = [layer.register_forward_hook(rescale) for layer in layers]
    with torch.no_grad():
        module(*[tensor.clone() for tensor in example])
    for hook in hooks:
        hook.remove()

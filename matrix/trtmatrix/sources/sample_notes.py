"""Tells the user which sizes and values a model was given, in sentences."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from trtmatrix.graph.arrays import Array, Arrays, is_exact
from trtmatrix.graph.input_hints import Input
from trtmatrix.sources.axis_sizes import DimSizes
from trtmatrix.sources.check_options import Shapes, describe_shape
from trtmatrix.sources.user_inputs import SampleSpec

#: The values of an input are printed if it has at most this many in every sample.
_MAX_VALUES = 8
_MAX_INPUTS = 8
_MAX_NAMES = 4


def size_notes(
    inputs: Sequence[Input], sampled: Sequence[Shapes], chosen: Collection[str], start: DimSizes
) -> list[str]:
    """`chosen` names the inputs whose sizes the user did not give."""
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for port in inputs:
        if port.is_dynamic:
            sizes = " and ".join(dict.fromkeys(describe_shape(shapes[port.name]) for shapes in sampled))
            origin = "chosen sizes (see --shapes)" if port.name in chosen else "sizes"
            alike[f"{port.declared}, {origin}: {sizes}."].append(port.name)
    notes = [f"Dynamic: {_some(names)} {words}" for words, names in alike.items()]
    if start.solved:
        notes.append(f"Worked out from the graph: {', '.join(f'{key}={size}' for key, size in start.solved)}.")
    return notes


def _some(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= _MAX_NAMES else f"{names[0]} and {len(names) - 1} more inputs"


def clash_notes(inputs: Sequence[Input], shapes: Shapes) -> list[str]:
    notes = []
    seen: dict[str, int] = {}
    for port in inputs:
        for axis, size in zip(port.axes or (), shapes[port.name], strict=False):
            if axis.name and seen.setdefault(axis.name, size) != size:
                clash = f"{seen[axis.name]} and {size}"
                notes.append(f"Axes named '{axis.name}' were given {clash}. TensorRT requires them to be equal.")
    return notes


def value_notes(samples: Sequence[Arrays], given: Sequence[SampleSpec]) -> list[str]:
    """The user's own values are left out. They are known, and they may be private."""
    listed = []
    for name in samples[0] if samples else ():
        chosen = [sample[name] for sample, spec in zip(samples, given, strict=True) if name not in spec.values]
        if chosen and all(0 < values.size <= _MAX_VALUES for values in chosen):
            listed.append(f"{name} {' and '.join(dict.fromkeys(map(_describe_values, chosen)))}")
    more = f"; and {len(listed) - _MAX_INPUTS} more inputs" if len(listed) > _MAX_INPUTS else ""
    return [f"Chosen values (see --inputs): {'; '.join(listed[:_MAX_INPUTS])}{more}."] if listed else []


def _describe_values(values: Array) -> str:
    text = ", ".join(str(each) if is_exact(values) else f"{each:.3g}" for each in values.ravel().tolist())
    return f"[{text}]" if values.ndim else text


def zero_output_notes(expected: Sequence[Arrays]) -> list[str]:
    zero = [name for name in expected[0] if not any(outputs[name].any() for outputs in expected)]
    return [f"Output '{name}' is empty or zero here, which proves little. Give real --inputs." for name in zero[:3]]

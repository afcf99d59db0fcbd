"""Recognizes a decoder, and tells the axes of its new tokens from those of its cache and of its mask."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from trtmatrix.graph.readers import KEEP_AXES, integer_attribute, readers

if TYPE_CHECKING:
    import onnx_ir as ir

    from trtmatrix.graph.input_hints import Input, Role

_CACHE = re.compile(r"past|present|cache|(?<![a-z])p?kv(?![a-z])", re.IGNORECASE)
#: What a decoder gets from an encoder keeps its size in every step.
_FROM_ENCODER = re.compile(r"encoder|cross|memory|image|pixel", re.IGNORECASE)

#: An input's name and the position of an axis.
_Place = tuple[str, int]


def decoder_roles(
    inputs: Sequence[Input], values: Mapping[str, ir.Value | None], outputs: Sequence[str]
) -> dict[_Place, Role]:
    """Return nothing unless the model takes or returns a cache."""
    own = [port for port in inputs if port.axes and not _FROM_ENCODER.search(port.name)]
    past = [(port, at) for port in own for at in _past_axis(port, values[port.name])]
    caches = {port.name for port, _ in past} | {port.name for port in own if _is_named_as_cache(port)}
    masks = [port for port in own if "mask" in port.name.lower() and port.name not in caches]
    others = [port for port in own if port.name not in caches and port not in masks]
    takes_ids = any(port.is_integer and len(port.axes or ()) == 2 for port in others)
    if not past and not (takes_ids and (caches or any(map(_CACHE.search, outputs)))):
        return {}
    past_keys = {port.key(at) for port, at in past}
    tokens = [(port, at) for port in others for at in _token_axis(port) if port.key(at) not in past_keys]
    roles: dict[_Place, Role] = {(port.name, at): "past" for port, at in past}
    roles |= {(port.name, at): "tokens" for port, at in tokens}
    if not tokens:  # Their number is declared, mostly as 1.
        first = sorted((port for port in others if len(port.axes or ()) > 1), key=lambda port: not port.is_integer)[:1]
        roles |= {(port.name, 1): "tokens" for port in first if 1 not in port.dynamic_axes}
    shared = past_keys | {port.key(at) for port, at in tokens}
    for port in masks:
        last = len(port.axes or ()) - 1
        for at in (at for at, axis in port.dynamic_axes.items() if axis.role != "batch" and port.key(at) not in shared):
            if at >= last - 1:
                roles[port.name, at] = "total" if at == last and past else "tokens"
    return roles


def _is_named_as_cache(port: Input) -> bool:
    return len(port.axes or ()) > 2 and _CACHE.search(port.name) is not None and "mask" not in port.name.lower()


def _past_axis(port: Input, value: ir.Value | None) -> list[int]:
    """Return the position of the axis along which a cache grows, if the input is one."""
    rank, dynamic = len(port.axes or ()), {at: axis for at, axis in port.dynamic_axes.items() if axis.role != "batch"}
    if rank < 3 or "mask" in port.name.lower():
        return []
    found = [at % rank for at in _extended_along(value) if at % rank in dynamic]
    found += [at for at, axis in dynamic.items() if re.search("past|cache", axis.name, re.IGNORECASE)]
    if _is_named_as_cache(port):
        found += sorted(dynamic, key=lambda at: (dynamic[at].role != "length", at != rank - 2))
    return found[:1]


def _extended_along(value: ir.Value | None) -> Iterator[int]:
    """Yield the axis of each Concat that adds to the value, and whose result is both used and returned."""
    for node, position in readers(value, KEEP_AXES):
        if node.op_type == "Concat" and position == 0 and node.outputs:
            later = [reader for reader, _ in readers(node.outputs[0], KEEP_AXES)]
            copies = [
                each for reader in (node, *later) if reader.op_type in {"Concat", *KEEP_AXES} for each in reader.outputs
            ]
            if any(reader.op_type not in KEEP_AXES for reader in later) and any(
                each.is_graph_output() for each in copies
            ):
                yield integer_attribute(node, "axis", 0)


def _token_axis(port: Input) -> list[int]:
    dynamic = port.dynamic_axes.items()
    return [at for at, axis in dynamic if axis.role == "length" and not _FROM_ENCODER.search(axis.name)][:1]

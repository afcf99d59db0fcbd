"""The inputs and outputs of a graph, as ``export.json`` stores them and the worker takes them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NotRequired

from typing_extensions import TypedDict  # Before Python 3.12, pydantic cannot validate the one in typing.


class Port(TypedDict):
    name: str
    #: ONNX's name for the element type, in lower case, or a word such as "sequence".
    dtype: str
    #: -1 for a dynamic axis. None if the rank is unknown.
    shape: list[int] | None
    is_input: bool
    #: For an input: whether any node reads it.
    used: NotRequired[bool]


def port_differences(original: Sequence[Port], changed: Sequence[Port]) -> Iterator[str]:
    """Yield a clause for each input or output that differs. An output's shape may be declared more or less exactly."""
    before, after = ({(port["is_input"], port["name"]): port for port in ports} for ports in (original, changed))
    for is_input, name in before | after:
        old, new = before.get((is_input, name)), after.get((is_input, name))
        subject = f"{'input' if is_input else 'output'} '{name}'"
        if old is None or new is None:
            yield f"{subject} is {'new' if old is None else 'missing'}"
        elif old["dtype"] != new["dtype"] or (old["shape"] != new["shape"] if is_input else _shapes_conflict(old, new)):
            yield f"{subject} is {new['dtype']}{new['shape'] or ''} and was {old['dtype']}{old['shape'] or ''}"


def without_false_shapes(ports: Sequence[Port], output_shapes: Mapping[str, Sequence[int]]) -> Iterator[Port]:
    """Forget the declared shape of each output that really has another shape. Some exporters declare a wrong one."""
    for port in ports:
        real = None if port["is_input"] else output_shapes.get(port["name"])
        is_false = real is not None and _shapes_conflict(port, {**port, "shape": list(real)})
        yield {**port, "shape": None} if is_false else port


def _shapes_conflict(first: Port, second: Port) -> bool:
    if first["shape"] is None or second["shape"] is None:
        return False
    pairs = zip(first["shape"], second["shape"], strict=False)
    return len(first["shape"]) != len(second["shape"]) or any(a != b and -1 not in (a, b) for a, b in pairs)

"""The options for checking a user's file, and the parser of shape options."""

from __future__ import annotations

import re

from trtmatrix.config.case import CompareOptions, Shape
from trtmatrix.config.entries import Settings
from trtmatrix.config.toml_reader import StrictModel
from trtmatrix.enums import Precision
from trtmatrix.errors import InputError

#: By input name. In options, also by axis name.
Shapes = dict[str, Shape]

_SIZES = r"\[[^\]]*\]|\([^)]*\)|-?\d+(?:[xX*\N{MULTIPLICATION SIGN}]-?\d+)*|scalar"
#: The name is as short as it can be, and so ends at the colon that sizes and then a separator follow.
_ITEM = re.compile(rf"[\s,]*(?P<name>[^,]*?)[:=]\s*(?P<sizes>{_SIZES})(?=[\s,]|$)")


class CheckOptions(StrictModel):
    """Whatever is left out is chosen to suit the model."""

    shapes: tuple[Shapes, ...] = ()
    """One set for each sample."""
    min_shapes: Shapes = {}
    opt_shapes: Shapes = {}
    max_shapes: Shapes = {}
    inputs: tuple[str, ...] = ()
    """A ``.npz`` file for each sample."""
    raw_inputs: dict[str, str] = {}
    """Files of bare values by input name, as trtexec's ``--loadInputs`` takes them."""
    precision: Precision | None = None
    settings: Settings = Settings()
    compare: CompareOptions = CompareOptions()
    timeout: float = 900
    reference_only: bool = False
    """No engine will be built, so nothing is generated, converted or tried at other sizes."""


def parse_shapes(text: str, option: str = "--shapes") -> Shapes:
    """Read ``image:1x3x8x8,ids:1x16``. Names may hold colons or be quoted, and sizes may be ``[1,3,8,8]``.

    Sizes of axes, as in ``batch=1``, come back as shapes of one size. Only the model can tell the two apart.
    """
    shapes: Shapes = {}
    rest = text.strip()
    if re.fullmatch(_SIZES, rest):  # For a model with one input.
        rest = f"*:{rest}"
    while rest.strip(", ") or not shapes:
        match = _ITEM.match(rest)
        sizes = re.sub(r"[\[\]()\s]|scalar", "", match["sizes"]) if match else ""
        numbers = [size for size in re.split(r"[xX*,\N{MULTIPLICATION SIGN}]", sizes) if size]
        if match is None or not all(re.fullmatch(r"-?[0-9]{1,12}", size) for size in numbers):
            raise InputError(f"{option}: '{rest.strip(', ')}' is not NAME:SIZES, such as image:1x3x224x224 or batch=1.")
        name = unquoted(match["name"])
        if any(size.startswith("-") for size in numbers):
            raise InputError(f"{option}: give '{name}' real sizes; -1 only marks an axis as dynamic.")
        if name in shapes:
            raise InputError(f"{option} names '{name}' twice.")
        shapes[name], rest = tuple(map(int, numbers)), rest[match.end() :]
    return shapes


def unquoted(name: str) -> str:
    return name.strip().strip("\\'\"")


def describe_shape(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "scalar"


def describe_shapes(shapes: Shapes) -> str:
    """Return the text that `parse_shapes` reads."""
    return ",".join(f"{name}:{describe_shape(shape)}" for name, shape in shapes.items())

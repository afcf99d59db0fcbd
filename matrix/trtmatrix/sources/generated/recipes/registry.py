"""Finds the recipe of each operator, and completes what a recipe leaves open."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from trtmatrix.sources.generated import recipes
from trtmatrix.sources.generated.draft import NodeDraft

Make = Callable[[NodeDraft], None]

#: Integer attributes that are 0 or 1, whatever the other attributes and the inputs are.
_FLAGS = {
    *("align_corners", "count_include_pad", "detect_negative", "detect_positive", "exclusive", "interleaved"),
    *("keepdims", "largest", "linear_before_reset", "periodic", "reverse", "select_last_index", "upper"),
}


class Recipe(NamedTuple):
    make: Make
    #: How many models the sweep has of each of its operators.
    models: int


_RECIPES: dict[str, Recipe] = {}


def recipe(*operators: str, models: int = 50) -> Callable[[Make], Make]:
    def register(make: Make) -> Make:
        _RECIPES.update(dict.fromkeys(operators, Recipe(make, models)))
        return make

    return register


@cache
def all_recipes() -> Mapping[str, Recipe]:
    for module in pkgutil.iter_modules(recipes.__path__):
        importlib.import_module(f"{recipes.__name__}.{module.name}")
    return dict(sorted(_RECIPES.items()))


def complete(node: NodeDraft) -> NodeDraft:
    """Run the operator's recipe, and then choose its flags and its coefficients. Raises UnfitError."""
    all_recipes()[node.operator].make(node)
    for name, default in node.schema.attributes.items():
        if name in _FLAGS and name not in node.decided:
            node.attribute(name, (0, 1))
        elif isinstance(default, float) and name not in node.decided:
            node.attribute(name, (0.25,) if name == "epsilon" else (0.25, 1.5))
    return node

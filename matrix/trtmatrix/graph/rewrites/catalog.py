"""Finds every rule of this package, so that a new rule needs no registration."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache

from trtmatrix.enums import Allow
from trtmatrix.graph import rewrites
from trtmatrix.graph.rewrites.rule import Rule


@cache
def all_rules() -> dict[str, Rule]:
    """Return the rules by name, in the order in which they are tried.

    Exact rules come first, and of those the rules for particular operators. Within a module, the earlier rule wins.
    """
    names = [each.name for each in pkgutil.iter_modules(rewrites.__path__, f"{rewrites.__name__}.")]
    found = [each for name in names for each in vars(importlib.import_module(name)).values() if isinstance(each, Rule)]
    found.sort(key=lambda each: ([None, *Allow].index(each.needs), each.is_global, not each.operators))
    return {each.name: each for each in found}

"""Parses vendors' version numbers, and checks them against ranges."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from functools import cache

Release = tuple[int, ...]

_OPERATORS: dict[str, Callable[[Release, Release], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "": operator.eq,
}
_CLAUSE = re.compile(r"\s*(>=|<=|==|!=|>|<|)\s*([0-9]+(?:\.[0-9]+)*)(?:\.[*x])?\s*")


@cache
def release(version: str) -> Release:
    """Return the leading numbers of a version, for ordering: ``2.1.0a0+fe05266`` gives ``(2, 1, 0)``."""
    numbers = re.match(r"[0-9]+(?:\.[0-9]+)*", version.strip())
    return tuple(int(part) for part in numbers.group().split(".")) if numbers else ()


@cache
def _clauses(text: str) -> tuple[tuple[str, Release], ...]:
    found = []
    for clause in text.split(",") if text.strip() else ():
        match = _CLAUSE.fullmatch(clause)
        if match is None:
            raise ValueError(f'\'{text}\' is not a version range; write it like ">=8.5,<10" or "8.5"')
        found.append((match[1], release(match[2])))
    return tuple(found)


def check_range(text: str) -> str:
    """Return `text` if it is a valid range, else raise ValueError."""
    _clauses(text)
    return text


def in_range(version: str, text: str) -> bool:
    """Say whether `version` lies in a range such as ``>=8.5,<10``. An empty range includes everything.

    A bound covers every release that starts with it, so ``<=8.5`` includes 8.5.3.1. Under PEP 440 it would not, which
    is why `packaging` is not used here.
    """
    numbers = release(version)
    return all(
        bool(numbers) and _OPERATORS[symbol]((numbers + (0,) * len(bound))[: len(bound)], bound)
        for symbol, bound in _clauses(text)
    )

"""Reads axis names that are formulas of other axes, such as ``past + sequence`` or ``floor(height/2)``."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Collection
from typing import Any

_MAX_LENGTH = 200
_OPERATORS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "ceiling": math.ceil,
    "min": min,
    "max": max,
}


def terms_of(name: str, declared: Collection[str]) -> tuple[str, ...]:
    """Return the names in a formula, or nothing if this is a plain name.

    Only a sum may have terms that are not `declared` as axes, since ``batch-size`` is no subtraction.
    """
    terms: list[str] = []

    def note(term: str) -> int:
        terms.append(term)
        return 1009

    if name.isidentifier() or evaluate(name, note, least=-math.inf) is None or terms == [name.strip("() ")]:
        return ()
    is_sum = all(term.strip().isidentifier() or term.strip().isdecimal() for term in name.split("+"))
    return tuple(dict.fromkeys(terms)) if is_sum or all(term in declared for term in terms) else ()


def evaluate(formula: str, size_of: Callable[[str], int], least: float = 0) -> int | None:
    """Return None if it is no formula, or if its value is not a size."""

    def value(node: ast.AST) -> Any:
        match node:
            case ast.Name(id=name):
                return size_of(name)
            case ast.Constant(value=int(number)):
                return number
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -value(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.Call(func=ast.Name(id=name), args=arguments) if name.lower() in _FUNCTIONS:
                return _FUNCTIONS[name.lower()](*map(value, arguments))
        raise ValueError(formula)

    if len(formula) > _MAX_LENGTH or not all(each.isalnum() or each in "_+-*/%(), " for each in formula):
        return None
    try:
        size: int = math.floor(value(ast.parse(formula.strip(), mode="eval").body))
    except (SyntaxError, ValueError, TypeError, ArithmeticError):
        return None
    return size if size >= least else None

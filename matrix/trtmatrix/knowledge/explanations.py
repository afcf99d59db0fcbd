"""Explains TensorRT's cryptic messages in one plain sentence. The sentences are in ``explanations.toml``."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict


class Explanation(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    #: A regular expression that the message must contain.
    message: re.Pattern[str]
    #: The domain of a refused node, and the element type of one of its tensors, if the sentence is only about those.
    domain: str | None = None
    type: str | None = None
    #: Likewise the operators, of which a refused node must have one.
    operators: frozenset[str] = frozenset()
    #: ``{NAME}`` stands for a group of `message`. The group ``datatype`` is ONNX's number, and becomes the type's name.
    sentence: str


@cache
def load_explanations() -> list[Explanation]:
    return [Explanation(**entry) for entry in _tables()["explanation"]]


def manual_repair(operator: str) -> str:
    """Return what people do by hand about a node of this operator that no rule repairs."""
    entries = _tables()["manual_repair"]
    return next(str(each["sentence"]) for each in entries if operator in each.get("operators", [operator]))


def explain(
    message: str, domains: Collection[str] = (), types: Collection[str] = (), operators: Collection[str] = ()
) -> str:
    """Return the first sentence that fits, or an empty string."""
    for each in load_explanations():
        has_operator = not each.operators or not each.operators.isdisjoint(operators)
        applies = has_operator and each.domain in (None, *domains) and each.type in (None, *types)
        if applies and (match := each.message.search(message)):
            groups = match.groupdict()
            if "datatype" in groups:
                groups["datatype"] = _type_name(int(groups["datatype"]))
            return each.sentence.format_map(groups)
    return ""


@cache
def _tables() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def _type_name(number: int) -> str:
    from onnx import TensorProto

    return TensorProto.DataType.Name(number).lower() if number in TensorProto.DataType.values() else f"number {number}"

"""What the vendor's documents say about each operator, and where measurements contradict them."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from trtmatrix.knowledge.conditions import Conditions
from trtmatrix.versions import in_range


class Listing(NamedTuple):
    #: The first release of TensorRT that lists the operator as supported. None if none does.
    since: str | None
    source: str

    def covers(self, version: str) -> bool:
        return self.since is not None and in_range(version, f">={self.since}")

    @property
    def text(self) -> str:
        table = _table()
        if self.since is None:
            return f"not listed up to TensorRT {table['newest']}"
        return f"listed from TensorRT {self.since}{' or earlier' * (self.since == table['oldest'])}"


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("documented.toml").read_text(encoding="utf-8"))


@cache
def listing_of(operator: str) -> Listing:
    """This is about TensorRT. TensorRT-RTX has a list of its own."""
    table = _table()
    listed = (Listing(each["version"], each["source"]) for each in table["release"] if operator in each["operators"])
    return next(listed, Listing(None, table["source"]))


def contradictions(operator: str, conditions: Conditions) -> Iterator[tuple[str, str]]:
    """Yield each measured release of TensorRT for which the documents are wrong, with what was measured."""
    for target, measured in conditions.releases.items():
        own = [each for each in conditions.by_operator.get(operator, ()) if target in each.evidence]
        if measured.product != "tensorrt":
            continue
        if not listing_of(operator).covers(measured.version):
            yield from [(target, "It is not listed, but it works.")] if operator in measured.working else ()
        elif worst := next((each for each in own if each.failure != "fail" or not each.clauses), None):
            yield target, f"It is listed. Measured: {worst.text}."

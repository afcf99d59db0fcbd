"""Gathers failures by cause, so that each is told once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from trtmatrix.enums import DEFAULT_VARIANT
from trtmatrix.report.cell_style import Look, look_of
from trtmatrix.report.columns import Column
from trtmatrix.report.labels import natural, target_name
from trtmatrix.report.snapshot import Cell
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import FailureSignature


@dataclass
class Reason:
    #: One of the failures. The others differ from it only in names and numbers.
    failure: Attempt
    href: str
    cells: list[Cell] = field(default_factory=list)
    #: The exporters or targets that gave it, each with the address of one such cell.
    places: dict[str, str] = field(default_factory=dict)

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(cell.key.variant for cell in self.cells))

    @property
    def look(self) -> Look:
        return look_of(self.failure)


def reasons(cells: Iterable[Cell], columns: Sequence[Column], *, exporters: bool = True) -> list[Reason]:
    """Return the causes among `cells`: wrong output first, then those of a case's own form, then the commonest."""
    order = {column.key: place for place, column in enumerate(columns)}
    found: dict[FailureSignature, Reason] = {}
    for cell in sorted(cells, key=lambda cell: (natural(cell.key.exporter or ""), order[cell.key.column])):
        for failure, place, href in failures(cell, exporters=exporters):
            reason = found.setdefault(cell.result.signature(failure), Reason(failure, href))
            reason.cells.append(cell)
            reason.places.setdefault(place, href)
    return sorted(
        found.values(),
        key=lambda reason: (not reason.failure.silent, DEFAULT_VARIANT not in reason.variants, -len(reason.cells)),
    )


def failures(cell: Cell, *, exporters: bool = True) -> Iterator[tuple[Attempt, str, str]]:
    """Yield the failure of each side, with whose it is and the address that shows it."""
    result = cell.result
    if exporters and result.export and result.export.verdict.outcome.is_failure:
        yield result.export.verdict, result.exporter or "the reference", f"{cell.href}&side=exporter"
    if (verdict := result.target_verdict) and verdict.outcome.is_failure:
        yield verdict, target_name(result), f"{cell.href}&side=target"

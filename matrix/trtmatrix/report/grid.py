"""A table of rows by releases that can be filtered. grid.js draws the same table from `Grid.as_data`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

from trtmatrix.report.cell_style import NOT_RUN, TAGS, CellStyle
from trtmatrix.report.columns import ColumnGroup, GridColumn
from trtmatrix.report.labels import natural
from trtmatrix.report.writer import Numbering

#: Cells on one page. With more, a browser's layout is slow.
PAGE_CELLS = 1600


class GridEntry(NamedTuple):
    style: CellStyle
    #: Its value for each of the grid's facets. An empty value matches any choice, unless the facet is a breakdown.
    facets: tuple[str, ...]
    date: str
    #: Goes after the grid's `link`.
    ref: str
    #: For a failure, the position of its stage. Otherwise the position of the last stage that it passed.
    depth: int = 0


class Facet(NamedTuple):
    """A filter with a list of values."""

    #: Its name in the address.
    key: str
    label: str
    #: The text of the option that does not filter.
    default: str
    #: Whether entries with a value are parts of the entry without one.
    breakdown: bool = False


class GridCell(NamedTuple):
    entry: GridEntry | None
    #: Whether one entry for this row and column failed at a stage that another entry passed.
    varies: bool


@dataclass
class GridRow:
    name: str
    title: str
    href: str
    #: The case's name, if this row is a variant other than the default.
    parent: str = ""
    badge: str = ""
    #: Other words that the text filter matches.
    keywords: str = ""
    #: By column key, the most representative first.
    entries: Mapping[str, Sequence[GridEntry]] = field(default_factory=dict)


@dataclass
class Grid:
    name: str
    #: What a row is.
    noun: str
    #: What the address of every cell starts with.
    link: str
    facets: Sequence[Facet]
    columns: Sequence[GridColumn]
    rows: Sequence[GridRow]
    meanings: Mapping[str, tuple[str, str]]
    #: For each group of columns, the exporters of the cells that are shown when no filter is set.
    exporters: Mapping[ColumnGroup, str] = field(default_factory=dict)
    #: The text of a position without an entry.
    blank: str = NOT_RUN.word
    #: "cases" or "operators", if the columns are releases of TensorRT. The table then follows the visitor's release.
    subjects: str = ""

    @cached_property
    def main_columns(self) -> list[GridColumn]:
        """The columns that are shown until the reader asks for others."""
        return [column for column in self.columns if column.is_main]

    @property
    def page_rows(self) -> int:
        return max(PAGE_CELLS // max(len(self.main_columns), 1), 20)

    @property
    def can_vary(self) -> bool:
        return not any(facet.breakdown for facet in self.facets)

    def pages(self) -> list[Sequence[GridRow]]:
        return [self.rows[start : start + self.page_rows] for start in range(0, max(len(self.rows), 1), self.page_rows)]

    def cells(self, row: GridRow) -> Iterator[GridCell]:
        can_vary = self.can_vary
        for column in self.main_columns:
            entries = row.entries.get(column.key, ())
            failed, passed = ([e.depth for e in entries if e.style.failed is kind] for kind in (True, False))
            varies = can_vary and bool(failed and passed) and min(failed) <= max(passed)
            yield GridCell(entries[0] if entries else None, varies)

    def choices(self) -> list[tuple[Facet, list[str]]]:
        """Return each facet with the values that occur."""
        combinations = {entry.facets for entry in self._entries()}
        return [
            (facet, sorted({values[index] for values in combinations} - {""}, key=natural))
            for index, facet in enumerate(self.facets)
        ]

    @cached_property
    def legend(self) -> list[tuple[str, str, str]]:
        """The CSS class, word and meaning of each state that occurs."""
        classes = {entry.style.css_class for entry in self._entries()} | {NOT_RUN.css_class}
        return [(css_class, *meaning) for css_class, meaning in self.meanings.items() if css_class in classes]

    @property
    def tags(self) -> list[tuple[str, str]]:
        """The tags that occur, with their meanings."""
        used = {entry.style.tag for entry in self._entries()}
        if any(cell.varies for row in self.rows for cell in self.cells(row)):
            used.add("varies")
        return [(tag, meaning) for tag, meaning in TAGS.items() if tag in used]

    def as_data(self) -> dict[str, Any]:
        styles, facets, dates = Numbering(), Numbering(), Numbering()
        rows = [
            {
                **{key: getattr(row, key) for key in ("name", "title", "href", "parent", "badge", "keywords")},
                "cells": [
                    [
                        (styles[e.style], facets[e.facets], dates[e.date], e.ref, e.depth)
                        for e in row.entries.get(column.key, ())
                    ]
                    for column in self.columns
                ],
            }
            for row in self.rows
        ]
        return {
            "rows": rows,
            "styles": [style._asdict() for style in styles],
            "combinations": list(facets),
            "dates": list(dates),
            "facets": [facet._asdict() for facet in self.facets],
            "groups": [column.group.label for column in self.columns],
            "columns": [column.key for column in self.columns],
            "main": [column.is_main for column in self.columns],
            **{key: getattr(self, key) for key in ("noun", "link", "page_rows", "can_vary", "blank", "subjects")},
        }

    def _entries(self) -> Iterator[GridEntry]:
        return (entry for row in self.rows for entries in row.entries.values() for entry in entries)


def across(entries: Mapping[str, GridEntry], columns: Sequence[GridColumn]) -> list[GridCell]:
    """Lay out a row that has at most one entry in each column."""
    return [GridCell(entries.get(column.key), varies=False) for column in columns]


def column_groups(columns: Sequence[GridColumn]) -> list[tuple[ColumnGroup, list[GridColumn]]]:
    return [(group, list(members)) for group, members in groupby(columns, key=lambda column: column.group)]

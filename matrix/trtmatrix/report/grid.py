"""A table of rows by releases that can be filtered. grid.js draws the same table from `PortabilityGrid.as_data`."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

from trtmatrix.report.cell_style import NOT_RUN, TAGS, Look
from trtmatrix.report.columns import Column, Track
from trtmatrix.report.labels import natural

#: Cells on one page. Beyond that, a browser takes too long over the layout.
PAGE_CELLS = 1600


class Entry(NamedTuple):
    look: Look
    #: Its value for each of the grid's facets. An empty one matches any choice, unless the facet is a breakdown.
    facets: tuple[str, ...]
    date: str
    #: Goes after the grid's `link`.
    ref: str


class Facet(NamedTuple):
    #: Its name in the address.
    key: str
    label: str
    #: The wording of making no choice.
    default: str
    #: Whether entries with a value are parts of the entry without one.
    breakdown: bool = False


class Slot(NamedTuple):
    entry: Entry | None
    #: Whether the entry worked and another in its place failed, or the reverse.
    varies: bool


@dataclass
class Row:
    name: str
    title: str
    href: str
    #: The case, if this row is one of its further variants.
    parent: str = ""
    badge: str = ""
    #: Further words that the filter finds it by.
    keywords: str = ""
    #: By column key, the most fitting first.
    entries: Mapping[str, Sequence[Entry]] = field(default_factory=dict)


@dataclass
class Grid:
    name: str
    #: What a row is.
    noun: str
    #: What the address of every cell starts with.
    link: str
    facets: Sequence[Facet]
    columns: Sequence[Column]
    rows: Sequence[Row]
    meanings: Mapping[str, tuple[str, str]]
    #: The exporters behind the cells that each track shows until a choice is made.
    sources: Mapping[Track, str] = field(default_factory=dict)

    @property
    def page_rows(self) -> int:
        return max(PAGE_CELLS // max(len(self.columns), 1), 20)

    @property
    def can_vary(self) -> bool:
        return not any(facet.breakdown for facet in self.facets)

    def pages(self) -> list[Sequence[Row]]:
        return [self.rows[at : at + self.page_rows] for at in range(0, max(len(self.rows), 1), self.page_rows)]

    def slots(self, row: Row) -> Iterator[Slot]:
        can_vary = self.can_vary
        for column in self.columns:
            entries = row.entries.get(column.key, ())
            varies = can_vary and len(entries) > 1 and {True, False} <= {entry.look.failed for entry in entries}
            yield Slot(entries[0] if entries else None, varies)

    def choices(self) -> list[tuple[Facet, list[str]]]:
        """Return each facet with the values that occur."""
        combinations = {entry.facets for entry in self._entries()}
        return [
            (facet, sorted({values[place] for values in combinations} - {""}, key=natural))
            for place, facet in enumerate(self.facets)
        ]

    @cached_property
    def legend(self) -> list[tuple[str, str, str]]:
        """The tone, word and meaning of those states that occur."""
        tones = {entry.look.tone for entry in self._entries()} | {NOT_RUN.tone}
        return [(tone, *meaning) for tone, meaning in self.meanings.items() if tone in tones]

    @property
    def tags(self) -> list[tuple[str, str]]:
        """The tags that occur, with their meanings."""
        used = {entry.look.tag for entry in self._entries()}
        if any(slot.varies for row in self.rows for slot in self.slots(row)):
            used.add("varies")
        return [(tag, meaning) for tag, meaning in TAGS.items() if tag in used]

    def as_data(self) -> dict[str, Any]:
        looks, facets, dates = Numbering(), Numbering(), Numbering()
        rows = [
            {
                **{key: getattr(row, key) for key in ("name", "title", "href", "parent", "badge", "keywords")},
                "slots": [
                    [(looks[e.look], facets[e.facets], dates[e.date], e.ref) for e in row.entries.get(column.key, ())]
                    for column in self.columns
                ],
            }
            for row in self.rows
        ]
        return {
            "rows": rows,
            "looks": [look._asdict() for look in looks],
            "combinations": list(facets),
            "dates": list(dates),
            "facets": [facet._asdict() for facet in self.facets],
            "tracks": [column.track.label for column in self.columns],
            **{key: getattr(self, key) for key in ("noun", "link", "page_rows", "can_vary")},
        }

    def _entries(self) -> Iterator[Entry]:
        return (entry for row in self.rows for entries in row.entries.values() for entry in entries)


class Numbering(dict[Any, int]):
    """Numbers values as they are first asked for, so that data names each of them once."""

    def __missing__(self, value: Hashable) -> int:
        self[value] = len(self)
        return self[value]


def across(entries: Mapping[str, Entry], columns: Sequence[Column]) -> list[Slot]:
    """Lay out a row that has at most one entry in each column."""
    return [Slot(entries.get(column.key), varies=False) for column in columns]


def tracks(columns: Sequence[Column]) -> list[tuple[Track, list[Column]]]:
    return [(track, list(members)) for track, members in groupby(columns, key=lambda column: column.track)]

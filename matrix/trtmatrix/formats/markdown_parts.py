"""The parts that every Markdown summary is made of."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from trtmatrix.logs import one_line

#: These limits keep the summary of any run below GitHub's limit of 1 MiB for a job summary.
ITEM_LIMIT = 20
CELL_LIMIT = 8

#: A cause, and a line for each of its cells.
CauseItem = tuple[str, list[str]]


def code(text: str, limit: int = 300) -> str:
    """Put text in a code span, so that it cannot become markup, a link or a mention of a user."""
    line = one_line(text, limit) or "-"
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{line}{padding}{fence}"


def table_row(fields: Iterable[str]) -> str:
    """A bar ends a table's cell even inside a code span, so it is escaped."""
    return "| " + " | ".join(field.replace("|", "\\|") for field in fields) + " |"


def section(title: str, items: Sequence[CauseItem]) -> list[str]:
    """Return no lines if there are no items."""
    return ["", f"## {title}", "", *_listing(items)] if items else []


def _listing(items: Sequence[CauseItem]) -> Iterator[str]:
    for heading, lines in items[:ITEM_LIMIT]:
        yield f"- {heading}"
        yield from (f"  - {line}" for line in lines[:CELL_LIMIT])
        if len(lines) > CELL_LIMIT:
            yield f"  - and {len(lines) - CELL_LIMIT} more"
    if rest := items[ITEM_LIMIT:]:
        yield f"- and {len(rest)} more causes, in {sum(len(lines) for _, lines in rest)} cells"

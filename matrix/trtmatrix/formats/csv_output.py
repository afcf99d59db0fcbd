"""CSV: one row for each cell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from trtmatrix.config.entries import describe_settings
from trtmatrix.files import replacing
from trtmatrix.formats.cells import JudgedCell
from trtmatrix.knowledge.latency import latency_of
from trtmatrix.logs import printable

#: Users' scripts read these columns, so new columns go at the end.
COLUMNS: dict[str, Callable[[JudgedCell], object]] = {
    "case": lambda row: row.result.case,
    "variant": lambda row: row.result.variant,
    "opset": lambda row: row.result.opset,
    "precision": lambda row: row.result.precision,
    "exporter": lambda row: row.result.exporter,
    "target": lambda row: row.result.target,
    "frontend": lambda row: row.result.frontend,
    "settings": lambda row: describe_settings(row.result.settings),
    "product": lambda row: row.result.observed.product,
    "version": lambda row: row.result.observed.version,
    "gpu": lambda row: row.result.gpu,
    "driver": lambda row: row.result.observed.driver,
    "outcome": lambda row: row.result.outcome,
    "stage": lambda row: row.result.stage,
    "status": lambda row: row.judgement.status,
    "change": lambda row: " ".join(dict.fromkeys(change.kind for change in row.changes)),
    "blame": lambda row: row.result.blame,
    "message": lambda row: row.result.message,
    "error": lambda row: row.result.verdict.error,
    "latency_ms": lambda row: latency.median if (latency := latency_of(row.result)) else None,
    "flaky": lambda row: row.result.flaky,
    "trigger_absent": lambda row: row.result.trigger_absent,
    "reused": lambda row: row.result.reused,
    "run": lambda row: row.result.run,
    "unconfirmed": lambda row: row.result.unconfirmed,
}


def write_csv(path: Path, cells: Sequence[JudgedCell]) -> None:
    import pandas as pd  # It loads slowly, and most commands write no CSV.

    table = [[_field(read(row)) for read in COLUMNS.values()] for row in cells]
    frame = pd.DataFrame(table, columns=list(COLUMNS), dtype=object)
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        frame.to_csv(stream, index=False, lineterminator="\r\n")


def _field(value: object) -> str:
    """Format a value here, because pandas would write a NaN as an empty field and an optional integer as 13.0."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = printable(value)
    # A spreadsheet would run such text as a formula, quoted or not. A leading apostrophe marks it as text.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith("\t") else text

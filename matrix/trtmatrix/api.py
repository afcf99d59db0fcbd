"""Stored results as a pandas DataFrame."""

from __future__ import annotations

import os
from dataclasses import fields
from operator import attrgetter
from pathlib import Path

import pandas as pd

from trtmatrix.config.corpus import load_corpus
from trtmatrix.errors import InputError
from trtmatrix.knowledge.expectations import judge
from trtmatrix.knowledge.table import CellRow, cell_row
from trtmatrix.store.store import Store, is_private

_COLUMNS = [field.name for field in fields(CellRow)]
_TYPES = {
    **dict.fromkeys(_COLUMNS, "string"),
    **dict.fromkeys(("silent", "trigger_absent", "flaky", "unconfirmed", "unsupported_gpu"), "bool"),
    **dict.fromkeys(("error", "build_seconds", "latency_ms"), "float64"),
    "opset": "Int64",
}


def load_results(out: str | os.PathLike[str] = "reports", *, history: bool = False) -> pd.DataFrame:
    """Return the newest conclusive result of each cell in the store at `out`, with the columns of ``compat.json``.

    With `history`, return every stored result, oldest first. Either way `status` is judged by today's case files.
    """
    store = Store(Path(out))
    if not store.runs():
        raise InputError(f"There are no results in {out}. Make some with `trtmatrix run --out {out}`.")
    cases = store.cases() | load_corpus().files
    values = attrgetter(*_COLUMNS)
    private = {run.id for run in store.runs() if is_private(run)}
    rows = []
    for result in store.results() if history else store.latest().values():
        # A user's model may share its name with a case of the corpus.
        file = None if result.run in private else cases.get(result.case)
        rows.append(values(cell_row(result, judge(result, file.expect if file else ()).status)))
    frame = pd.DataFrame(rows, columns=_COLUMNS).astype(_TYPES)
    return frame.assign(date=pd.to_datetime(frame["date"], utc=True))

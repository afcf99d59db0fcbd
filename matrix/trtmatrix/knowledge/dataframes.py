"""Results and operator support as pandas DataFrames. pandas loads slowly, so import this module only where needed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import fields
from operator import attrgetter

import pandas as pd

from trtmatrix.knowledge.operator_support import OperatorTestOutcome, operator_support
from trtmatrix.knowledge.table import CellRow
from trtmatrix.store.records import Result, gc_paused, newest_conclusive

_RESULT_TYPES = {
    **{field.name: "string" for field in fields(CellRow)},
    **dict.fromkeys(("silent", "trigger_absent", "flaky", "unconfirmed", "unsupported_gpu"), "bool"),
    **dict.fromkeys(("error", "build_seconds", "latency_ms"), "float64"),
    "opset": "Int64",
}
_SUPPORT_TYPES = {
    **dict.fromkeys(("operator", "column", "gpu", "product", "version", "level"), "string"),
    **dict.fromkeys(("tests", *(f"tests_{outcome}" for outcome in OperatorTestOutcome)), "int64"),
}


def results_frame(rows: Iterable[CellRow]) -> pd.DataFrame:
    """Return a frame with one column for each field of `CellRow`."""
    values = attrgetter(*_RESULT_TYPES)
    frame = pd.DataFrame([values(row) for row in rows], columns=list(_RESULT_TYPES)).astype(_RESULT_TYPES)
    return frame.assign(date=pd.to_datetime(frame["date"], utc=True))


@gc_paused()
def operator_support_frame(results: Iterable[Result]) -> pd.DataFrame:
    """Return one row for each operator, column and GPU, with the support level that the operator pages show.

    `results` are a store's, oldest first. The newest conclusive result of each cell counts. `tests` is the number of
    ONNX's tests of the operator, and ``tests_pass``, ``tests_wrong`` and so on divide that number by outcome.
    """
    rows = []
    for operator, targets in operator_support(newest_conclusive(results).values()).items():
        for target, support in targets.items():
            observed = max(support.results, key=lambda result: (bool(result.observed.version), result.run)).observed
            by_outcome = Counter(test.outcome for test in support.tests)
            counts = (len(support.tests), *(by_outcome[outcome] for outcome in OperatorTestOutcome))
            rows.append((operator, *target, observed.product, observed.version, support.level.value, *counts))
    return pd.DataFrame(rows, columns=list(_SUPPORT_TYPES)).astype(_SUPPORT_TYPES)

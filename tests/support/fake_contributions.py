"""Fake contributions, for testing the code that reads them. None is a measurement."""

from support.fake_results import attempt
from trtmatrix.contributions.records import CONTROLS, Cell, Column, Contribution, Verdict
from trtmatrix.contributions.redaction import Redactor
from trtmatrix.enums import Stage
from trtmatrix.files import digest
from trtmatrix.store.records import ExportInfo, Observed, Result

CONTENT = digest("content")
T4, H100 = ("Tesla T4", "7.5"), ("NVIDIA H100", "9.0")
_CONTROL_VERDICTS = ("pass", "fail compare", "fail compare", "fail parse unknown operator")


def _attempt(words):
    return attempt(words, silent=words.startswith("fail compare"))


def cell(words, content=CONTENT, **fields):
    """`words` are those of `fake_results.attempt`. A failure at `compare` is silent."""
    return Cell(graph=digest("graph"), content=content, verdict=Verdict.of(_attempt(words), Redactor()), **fields)


def column(cells, gpu=T4, version="10.8.0.43", second=0, **fields):
    return Column(
        product="tensorrt",
        version=version,
        gpu=gpu[0],
        compute_capability=gpu[1],
        reach=Stage.COMPARE,
        date=f"2026-01-01T00:00:{second:02}Z",
        controls=dict(zip(CONTROLS, map(cell, _CONTROL_VERDICTS), strict=True)),
        cells={name: cell(each) if isinstance(each, str) else each for name, each in cells.items()},
        **fields,
    )


def contribution(cells, source=0, name="", **fields):
    """Contributions with another `source`, from 0 to 59, are independent. `fields` are those of its one column."""
    columns = (column(cells, **{"second": source} | fields),)
    return Contribution(
        format=1, source=digest(source), name=name, trtmatrix="0.1.0", onnx="1.24.0", code=digest(), columns=columns
    )


def our_result(words, gpu=T4, version="10.8.0.43", content=CONTENT, case="pool", **fields):
    observed = Observed(product="tensorrt", version=version, gpu=gpu[0], compute_capability=gpu[1])
    export = ExportInfo(verdict=attempt("pass verify"), content=content)
    return Result(
        case=case, target="trt", gpu=gpu[0], observed=observed, export=export, attempts=(_attempt(words),), **fields
    )

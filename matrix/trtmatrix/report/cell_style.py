"""The words and the CSS class for each state of a cell. states.css gives each class its icon and colour."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from trtmatrix.enums import Outcome, Stage
from trtmatrix.knowledge.conditions import Failure
from trtmatrix.knowledge.expectations import Status
from trtmatrix.knowledge.snapshot import CellState, cell_state
from trtmatrix.verdict.attempt import Attempt


class CellStyle(NamedTuple):
    css_class: str
    word: str
    #: The second line.
    note: str = ""
    #: A key of `TAGS`.
    tag: str = ""
    #: The third line.
    extra: str = ""
    #: None if the result is not conclusive.
    failed: bool | None = None
    #: Whether the filter "Silently wrong" selects it.
    is_wrong: bool = False


NOT_RUN = CellStyle("none", "not run")
IN_OTHER_COLUMN = CellStyle("other", "other settings")

#: The legend, in its order: the word and the meaning of each CSS class.
MEANINGS = {
    "pass": ("Pass", "the engine ran on a GPU, and its outputs match the reference"),
    "built": ("Built", "the engine was built but not run, so its outputs are unchecked"),
    "ran": (
        "Ran",
        "the engine ran, but its outputs are unchecked: there is no reference, the model is too sensitive to rounding,"
        " or the engine does not use the requested precision",
    ),
    "fail": ("Fail", "TensorRT reported an error at the stage shown"),
    "wrong": ("Wrong", "the output is wrong, and no error was reported"),
    "model": ("Model", "the model itself overflows at this precision, or cannot run at a size that it declares"),
    "crash": ("Crash", "the worker process crashed"),
    "timeout": ("Timeout", "the worker process exceeded the time limit"),
    "torch": ("Export", "PyTorch wrote no ONNX file, or a file whose outputs are wrong"),
    "absent": ("No trigger", "the operator that triggers the bug is not in the export, so this does not show a fix"),
    "skipped": ("Skipped", "this cell cannot run on the host that tried it"),
    "error": ("Host error", "a problem on the host stopped the test. This says nothing about the model"),
    "other": ("other settings", "this release has a result only with other builder settings or another front end"),
    "none": ("not run", "this cell has no result"),
}

TAGS = {
    "new": "the failure matches no known failure of the case. New failures have a solid colour, known failures a tint",
    "unexpected": "the case expects a failure here, and the cell did not fail",
    "flaky": "repeated attempts gave different verdicts",
    "once": "the failure is unconfirmed: it was seen once, in a worker that had already run other cells",
    "varies": "the cell fails with some exporters, opsets, GPUs or precisions only. The case's page shows them all",
    "crash": "at least one test crashed or hung",
}

#: The kinds of failure of a release, the worst first.
FAILURE_STYLES: dict[Failure, CellStyle] = {
    "wrong": CellStyle("wrong", "Silently wrong"),
    "crash": CellStyle("crash", "Crashes or hangs"),
    "fail": CellStyle("fail", "Refused"),
}

_STATUS_TAGS: dict[Status | None, str] = {Status.UNEXPECTED_FAILURE: "new", Status.UNEXPECTED_PASS: "unexpected"}


def verdict_style(verdict: Attempt, *, trigger_absent: bool = False) -> CellStyle:
    return style_of(cell_state(verdict, trigger_absent=trigger_absent))


@cache
def style_of(state: CellState) -> CellStyle:
    outcome, stage = state.outcome, state.stage
    tag = _STATUS_TAGS.get(state.status) or ("flaky" if state.flaky else "once" if state.unconfirmed else "")
    is_exporter_stage = stage is not None and stage.is_exporter_stage
    if state.model_fault:
        return CellStyle("model", MEANINGS["model"][0], state.model_fault.replace("-", " "), tag, failed=True)
    if outcome.is_failure:
        is_wrong = state.silent and stage is not Stage.EXPORT
        css_class = "torch" if is_exporter_stage else "wrong" if is_wrong else str(outcome)
        word = MEANINGS["wrong" if is_wrong else outcome][0]
        return CellStyle(css_class, word, str(stage or ""), tag, failed=True, is_wrong=is_wrong)
    if not outcome.is_success:
        return CellStyle(str(outcome), MEANINGS[outcome][0], "", tag)
    if state.trigger_absent:
        return CellStyle("absent", MEANINGS["absent"][0], str(outcome), tag)
    if outcome is Outcome.PASS:
        return CellStyle("pass", MEANINGS["pass"][0], "", tag, failed=False)
    return CellStyle(
        str(outcome), "Exported" if is_exporter_stage else MEANINGS[outcome][0], "unchecked", tag, failed=False
    )

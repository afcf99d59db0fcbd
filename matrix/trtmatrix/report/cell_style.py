"""How each state of a cell is worded. The style sheet gives each tone its icon and colour."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from trtmatrix.enums import Outcome, Stage
from trtmatrix.knowledge.expectations import Status
from trtmatrix.verdict.attempt import Attempt


class Look(NamedTuple):
    tone: str
    word: str
    note: str = ""
    #: A word that calls for attention.
    tag: str = ""
    #: A third line.
    extra: str = ""
    #: None if it is no evidence either way.
    failed: bool | None = None


NOT_RUN = Look("none", "not run")

#: The legend, in its order.
MEANINGS = {
    "pass": ("Pass", "ran on a GPU and matched the reference"),
    "built": ("Built", "the engine was built but never run, so its numbers are unchecked"),
    "ran": ("Ran", "its numbers are unchecked: it has no reference, is too sensitive, or did not use the precision"),
    "fail": ("Fail", "TensorRT refused it at the stage shown"),
    "wrong": ("Wrong", "the output is wrong, and nothing complained"),
    "model": ("Model", "the model itself overflows at this precision, or cannot run at a size that it declares"),
    "crash": ("Crash", "the process died"),
    "timeout": ("Timeout", "the process hung"),
    "torch": ("Export", "PyTorch wrote no file, or a wrong one"),
    "absent": ("No trigger", "the export lacks the operator that carries the bug, so this is no fix"),
    "skipped": ("Skipped", "this cell cannot exist on the host that tried it"),
    "error": ("Host error", "the host broke, which says nothing about the model"),
    "none": ("not run", "nobody has tried it"),
}

TAGS = {
    "new": "solid colour: no known failure of the case matches it. A tinted failure is a known one",
    "unexpected": "a failure was expected here, and did not happen",
    "flaky": "its attempts disagreed",
    "once": "the failure is unconfirmed: it was seen once, in a worker that had served other cells",
    "varies": "another exporter, opset, GPU or precision gives the opposite answer. The case's page has them all",
    "crash": "at least one test crashed or hung",
}

_STATUS_TAGS = {Status.UNEXPECTED_FAILURE: "new", Status.UNEXPECTED_PASS: "unexpected"}


def look_of(
    verdict: Attempt, status: Status | None = None, *, absent: bool = False, flaky: bool = False, once: bool = False
) -> Look:
    tag = _STATUS_TAGS.get(status, "") if status else ""
    doubt = "flaky" if flaky else "once" if once else ""
    if verdict.is_models_fault:
        return Look("model", MEANINGS["model"][0], str(verdict.reason).replace("-", " "), tag or doubt, failed=True)
    return _look(verdict.outcome, verdict.stage, verdict.silent, absent, tag or doubt)


@cache
def _look(outcome: Outcome, stage: Stage | None, silent: bool, absent: bool, tag: str) -> Look:
    exporters = stage is not None and stage.is_exporters
    if outcome.is_failure:
        if exporters:
            word = "Wrong" if stage is Stage.VERIFY and silent else outcome.capitalize()
            return Look("torch", word, str(stage), tag, failed=True)
        tone = "wrong" if silent else str(outcome)
        return Look(tone, MEANINGS[tone][0], str(stage or ""), tag, failed=True)
    if not outcome.is_success:
        return Look(str(outcome), MEANINGS[outcome][0], "", tag)
    if absent:
        return Look("absent", "No trigger", str(outcome), tag)
    if outcome is Outcome.PASS:
        return Look("pass", "Pass", "", tag, failed=False)
    return Look(str(outcome), "Exported" if exporters else MEANINGS[outcome][0], "unchecked", tag, failed=False)

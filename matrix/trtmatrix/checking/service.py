"""The request that makes an export of a user's file. A worker in the controller's own Python answers it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from trtmatrix.catalog.case import Form
from trtmatrix.checking.choosing import Choice, choose_samples
from trtmatrix.checking.wishes import Wishes
from trtmatrix.exporting.reference import Runtime
from trtmatrix.exporting.sealing import seal
from trtmatrix.store.records import ExportFacts
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.vocabulary import Outcome, Stage
from trtmatrix.worker import channel

_ADVICE = "Give sizes that the model works at with --shapes, or real inputs with --inputs."


def seal_file(folder: str, runtimes: list[Runtime], path: str, wishes: dict[str, Any]) -> dict[str, Any]:
    asked = Wishes(**wishes)
    channel.enter(Stage.VERIFY)
    choice = choose_samples(Path(path), asked, runtimes)
    if choice.failure and not choice.samples:
        return {"facts": ExportFacts(verdict=choice.failure).model_dump()}
    if not choice.is_usable:
        message = f"none of the sizes that were tried suits the model: {choice.problem}"
        verdict = Attempt(outcome=Outcome.SKIPPED, stage=Stage.VERIFY, message=message, advice=_ADVICE)
        return {"facts": ExportFacts(verdict=verdict).model_dump()}
    form = Form(kind="onnx", **asked.model_dump(include={"precision", "settings", "compare", "timeout"}))
    form = form.model_copy(update={"precision": "fp32"}) if asked.reference_only else form
    return seal_choice(Path(folder), form, choice, Path(path))


def seal_choice(folder: Path, form: Form, choice: Choice, model: Path | None = None) -> dict[str, Any]:
    form = form.model_copy(update={"profile": choice.profile})
    authority = choice.runtime or "author"
    known: dict[str, Any] = {"expected": choice.expected, "can_simulate": choice.runtime == "onnxruntime"}
    sealed = seal(folder, form, choice.samples, [], authority=authority, model=model, **known)
    # A model that cannot be run is still built for its sizes.
    sealed["workload"]["profile"] |= {name: bounds.model_dump() for name, bounds in choice.profile.items()}
    sealed["workload"]["compared_as"] = choice.compared_as
    verdict = sealed["facts"]["verdict"]
    verdict |= {"message": choice.problem, "notes": [*choice.notes, *verdict["notes"]]}
    if choice.failure:  # Targets still run it at the sizes that work.
        verdict |= choice.failure.model_dump(exclude_unset=True)
    return sealed

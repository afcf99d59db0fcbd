"""Says for `check` whether a rule fits the nodes at fault, so that it can name the `fix` command."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from trtmatrix.enums import Allow, Reason
from trtmatrix.errors import HostError, StoppedError
from trtmatrix.files import code_digest
from trtmatrix.runner.matrix import Summary
from trtmatrix.session import Session
from trtmatrix.store.records import CellId, Result
from trtmatrix.verdict.attempt import Record
from trtmatrix.workflows.diagnosis.results import Diagnoses, cached
from trtmatrix.workflows.fix.records import Original, Request
from trtmatrix.workflows.fix.trials import Obstacle, Trials


class _Hint(Record):
    fits: bool
    kinds: tuple[Allow, ...] = ()


def fix_commands(session: Session, summary: Summary, diagnoses: Diagnoses) -> dict[CellId, Sequence[str]]:
    """Return the words of the command for each cell. A rule that fits may still fail: only `fix` tries it."""
    sources = {source.label: source for source in summary.plan.model_sources}

    def hint_for(cell: Result) -> _Hint | None:
        failure, diagnosis = cell.verdict, diagnoses.of(cell)
        if failure.reason == Reason.OVERFLOW or diagnoses.findings_of(cell).overflows:
            return _Hint(fits=True)
        obstacle = Obstacle(cell, failure, diagnosis)
        if not (failure.outcome.is_failure and obstacle.labels):
            return None

        def find() -> tuple[_Hint | None, bool]:
            with suppress(HostError, StoppedError):
                original = Original.of(session.export(source := sources[cell.model_id]), source)
                request = Request(
                    labels=(*obstacle.labels, *obstacle.related_labels), kinds=tuple(Allow), skips_global=True
                )
                proposal = Trials(session, original, Path()).ask((), request)
                return _Hint(fits=bool(proposal.edits), kinds=proposal.kinds), not proposal.problem
            return None, False

        key = [
            cell.export and cell.export.source,
            obstacle.labels,
            code_digest("graph/rewrites/*.py", "workflows/fix/*.py"),
        ]
        return cached(session, _Hint, key, cell.title, find, reuse=summary.plan.reuse and bool(key[0]))

    cells = [each for each in summary.results if each.arguments and not session.control.stopped]
    hints = zip(cells, session.map(hint_for, cells), strict=True)
    fitting = [(cell, hint) for cell, hint in hints if hint and hint.fits]
    return {cell.cell: _command(cell, [each for each in fitting if _is_alike(each[0], cell)]) for cell, _ in fitting}


def _is_alike(one: Result, other: Result) -> bool:
    """Say whether one command can name the targets of both cells."""
    return all(getattr(one, name) == getattr(other, name) for name in ("model_id", "arguments", "frontend", "settings"))


def _command(cell: Result, members: Sequence[tuple[Result, _Hint]]) -> list[str]:
    model, *options = cell.arguments or ()
    options = options[2:] if options[:1] == ["--name"] else options
    targets = list(dict.fromkeys(each.target for each, _ in members))
    own = [word for option in cell.options(targets) for word in option]
    allowed = [word for kind in Allow if any(kind in hint.kinds for _, hint in members) for word in ("--allow", kind)]
    stem = Path(model.rpartition(".py:")[0] or model).name.removesuffix(".onnx")
    return ["trtmatrix", "fix", model, *options, *own, *allowed, "--output", f"./{stem}.fixed.onnx"]

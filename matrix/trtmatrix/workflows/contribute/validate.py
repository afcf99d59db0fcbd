"""The workflow of `validate`: checks contributions before they are merged. It needs no GPU, TensorRT or PyTorch.

It finds mistakes and damage. It cannot prove that a result was measured, since anyone can compute the hashes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path

from trtmatrix.contributions.files import read_contribution
from trtmatrix.contributions.records import Cell, Contribution, model_name, model_title, split_name
from trtmatrix.enums import SWEEP, ExitCode, Outcome
from trtmatrix.errors import HostError, InputError
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import ModelSource
from trtmatrix.session import Session
from trtmatrix.sources.cases import case_sources
from trtmatrix.workflows.contribute import models

_SUITES = ("onnx", SWEEP)
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Validation:
    path: Path
    #: Why the file is refused. Empty if it is accepted.
    refusal: str = ""
    contribution: Contribution | None = None
    #: The names of the models whose graph was made again, and has the same hash.
    rebuilt: set[str] = field(default_factory=set)
    #: Those of them whose inputs or expected outputs differ from this host's, as they may on another CPU.
    other_values: set[str] = field(default_factory=set)
    #: The PyTorch cases. Their definition is the same, but their graph was not made again.
    exported: set[str] = field(default_factory=set)


def validate(session: Session, paths: Sequence[Path]) -> list[Validation]:
    """Raises HostError if this host cannot make a graph, which says nothing about the files."""
    checker = _Checker(session)
    return [checker.check(path) for path in paths]


def exit_code(validations: Sequence[Validation]) -> ExitCode:
    return ExitCode.USAGE if any(each.refusal for each in validations) else ExitCode.OK


class _Checker:
    def __init__(self, session: Session) -> None:
        self._session = session
        variants = [variant for case in models.shipped_corpus().cases.values() for variant in case.variants]
        self._variants = {model_name(each.case.name, each.name): each for each in variants}
        self._graphs: dict[str, ModelSource] = {models.name_of(each): each for each in case_sources(variants, [])}
        self._controls = {models.name_of(each): each for each in models.control_models()}
        self._listed_suites: set[str | None] = set()

    def check(self, path: Path) -> Validation:
        try:
            contribution = read_contribution(path)
        except InputError as error:
            return Validation(path, str(error))
        found = Validation(path, contribution=contribution)
        cells = [each for column in contribution.columns for each in column.cells.items()]
        controls = [each for column in contribution.columns for each in column.controls.items()]
        cause = self._definition_problem(cells, contribution) or self._graph_problem(cells, controls, found)
        return Validation(path, f"{path} is refused: {cause}") if cause else found

    def _definition_problem(self, cells: Sequence[tuple[str, Cell]], contribution: Contribution) -> str:
        tomorrow = datetime.now(UTC) + timedelta(days=1)
        if late := [each.date for each in contribution.columns if datetime.fromisoformat(each.date) > tomorrow]:
            return f"it is dated in the future, {late[0]}. Set the host's clock, and make it again."
        suites = {split_name(name)[0] for name, _ in cells}
        for suite in _SUITES:
            if suite in suites - self._listed_suites:
                listed = models.suite_models(self._session.catalog, suite, (), self._session.listener.progress)
                self._graphs |= {models.name_of(each): each for each in listed}
                self._listed_suites.add(suite)
        if unknown := {name for name, _ in cells if name not in self._graphs and name not in self._variants}:
            return (
                f"it has models that are neither in the corpus nor in a suite: {_some(unknown)}.{_advice(contribution)}"
            )
        definitions = {name: models.definition(variant) for name, variant in self._variants.items()}
        if edited := {name for name, cell in cells if cell.definition != definitions.get(name)}:
            return f"these cases differ from the corpus: {_some(edited)}.{_advice(contribution)}"
        if mixed := {name for name, cell in cells if (cell.torch is None) != (name in self._graphs)}:
            return f"only PyTorch cases have a release of torch, and each has one. These do not fit: {_some(mixed)}"
        return ""

    def _graph_problem(
        self, cells: Sequence[tuple[str, Cell]], controls: Sequence[tuple[str, Cell]], found: Validation
    ) -> str:
        assert found.contribution is not None
        # The controls share one graph, and differ only in their references. Those are exact on every CPU.
        exports = dict(self._exports({name: self._controls[name] for name, _ in controls}))
        differing = {name for name, cell in controls if not all(_matches(cell, exports[name]))}
        exports = dict(self._exports({name: self._graphs[name] for name, _ in cells if name in self._graphs}))
        for name, cell in cells:
            if name not in exports:
                found.exported.add(name)
                continue
            has_same_graph, has_same_values = _matches(cell, exports[name])
            (found.rebuilt if has_same_graph else differing).add(name)
            if not has_same_values:
                found.other_values.add(name)
        if not differing:
            return ""
        return (
            f"these graphs have another hash, opset or precision here: {_some(differing)}.{_advice(found.contribution)}"
        )

    def _exports(self, sources: dict[str, ModelSource]) -> Iterator[tuple[str, Export]]:
        for name, export in zip(sources, self._session.map(self._session.export, sources.values()), strict=True):
            if (verdict := export.manifest.facts.verdict).outcome is Outcome.ERROR:
                raise HostError(f"{model_title(name)} cannot be made here: {verdict.message}", advice=verdict.advice)
            yield name, export


def _matches(cell: Cell, export: Export) -> tuple[bool, bool]:
    """Say whether the graphs are the same, and whether the values are too."""
    if export.manifest.workload is None:
        return False, False
    facts = export.manifest.facts
    graph = models.graph_hash(export), facts.opset, export.workload.precision
    return (cell.graph, cell.opset, cell.precision) == graph, cell.content == facts.content


def _some(names: set[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(model_title, sorted(names)[:_NAMES_SHOWN])) + more


def _advice(contribution: Contribution) -> str:
    if contribution.onnx != version("onnx"):
        return f" It was made with onnx {contribution.onnx}, and this is {version('onnx')}. Check it with that onnx."
    return " If the corpus has changed since it was made, check it at that commit, or make it again."

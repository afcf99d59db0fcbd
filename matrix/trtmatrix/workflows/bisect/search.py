"""The workflow of `bisect`: searches the releases of each product, and for a torch case the exporters too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, TypeVar

from trtmatrix.config.entries import Exporter, Target
from trtmatrix.enums import ExitCode
from trtmatrix.errors import HostError, StoppedError
from trtmatrix.export.manifest import Export
from trtmatrix.session import Session
from trtmatrix.store.records import Result
from trtmatrix.versions import release
from trtmatrix.workflows.bisect.history import Blame, History, Step, blame
from trtmatrix.workflows.load_model import LoadedModel, ModelRequest, load_model

Member = TypeVar("Member")


class BisectResult(NamedTuple):
    results: list[Result]
    histories: list[History]
    #: For a torch case.
    blames: list[Blame]
    #: False if the session was stopped first. What was found until then is still valid.
    is_finished: bool

    @property
    def exit_code(self) -> ExitCode:
        has_answer = any(each.is_conclusive for each in self.histories) or any(each.side for each in self.blames)
        return ExitCode.OK if has_answer and self.is_finished else ExitCode.INCOMPLETE


def bisect(session: Session, request: ModelRequest, *, thorough: bool = False) -> BisectResult:
    """With `thorough`, try every release."""
    model = load_model(session, request)
    search = _Bisection(model, thorough)
    search.run(model.targets, model.exporters)
    can_blame = model.exporters and any(result.outcome.is_conclusive for result in search.results)
    blames = blame(search.results) if can_blame else []
    return BisectResult(search.results, search.histories, blames, search.is_finished)


class _Bisection:
    def __init__(self, model: LoadedModel, thorough: bool) -> None:
        self.histories: list[History] = []
        self.is_finished = False
        self._model, self._session, self._thorough = model, model.session, thorough
        self._exports: dict[str | None, Export] = {}
        self._cells: dict[tuple[str | None, str], Result] = {}

    @property
    def results(self) -> list[Result]:
        return list(self._cells.values())

    def run(self, targets: Sequence[Target], exporters: Sequence[Exporter] = ()) -> None:
        with suppress(StoppedError):
            exporters = sorted(exporters, key=lambda exporter: release(self._torch_version(exporter)))
            names: list[str | None] = [exporter.name for exporter in reversed(exporters)]
            fixed_exporter = self._first_with_file(names or [None])
            rows = self._by_product(targets)
            if self._export(fixed_exporter).manifest.workload is None:
                self._cell(fixed_exporter, targets[-1])
                rows = {}
            for product, row in rows.items():
                self._search_targets(product, row, fixed_exporter)
            if len(exporters) > 1:
                self._vary_exporter(exporters, {target.column: target for target in targets}, fixed_exporter)
            self.is_finished = True

    def _search_targets(self, product: str, targets: list[Target], exporter: str | None) -> None:
        def step(target: Target) -> Step:
            result = self._cell(exporter, target)
            return Step(target.column, result.observed.version, result.target_verdict or result.verdict, result)

        self._search(History(product, [target.column for target in targets], exporter or ""), targets, step)

    def _vary_exporter(
        self, exporters: Sequence[Exporter], targets: dict[str, Target], fixed_exporter: str | None
    ) -> None:
        answers = [step for history in self.histories for step in history.answers]
        failing = [step for step in answers if step.verdict.outcome.is_failure]
        working = [step for step in answers if step.verdict.outcome.is_success]
        target = targets[[*targets, *(step.name for step in (*working, *failing))][-1]]

        def step(exporter: Exporter) -> Step:
            result = self._cell(exporter.name, target)
            return Step(
                exporter.name,
                self._export(exporter.name).manifest.facts.versions.get("torch", ""),
                result.verdict,
                result,
            )

        for mode in dict.fromkeys(exporter.mode for exporter in exporters):
            row = [exporter for exporter in exporters if exporter.mode == mode]
            self._search(History(f"torch ({mode})", [exporter.name for exporter in row], target.column), row, step)
        # Try another exporter on another target too. Otherwise a failure that needs both sides is blamed on one.
        others = [name for name, export in self._exports.items() if name != fixed_exporter and export.manifest.workload]
        differing = [
            name for name in others if self._cell(name, target).outcome != self._cell(fixed_exporter, target).outcome
        ]
        ends = [step.name for step in (*working[:1], *answers[:1]) if step.name != target.column]
        for name in (differing or others)[:1] if ends else ():
            self._cell(name, targets[ends[0]])

    def _search(self, history: History, row: Sequence[Member], step: Callable[[Member], Step]) -> None:
        def take(position: int) -> None:
            history.steps[position] = step(row[position])

        def probe(positions: list[int]) -> States:
            self._session.map(take, positions)
            return history.states

        self.histories.append(history)
        binary_search(len(row), probe, thorough=self._thorough)

    def _by_product(self, targets: Sequence[Target]) -> dict[str, list[Target]]:
        """TensorRT-RTX 1.7 is not older than TensorRT 8, so each product has a row of its own."""
        unknown = [target for target in targets if not (target.product and target.version)]
        observed = {
            column.target.column: column.observed for column in self._session.map(self._session.column, unknown)
        }
        rows: defaultdict[str, list[tuple[str, Target]]] = defaultdict(list)
        for target in targets:
            facts = observed.get(target.column) or target
            rows[facts.product or "unknown product"].append((facts.version, target))
        return {
            product: [target for _, target in sorted(row, key=lambda each: release(each[0]))]
            for product, row in sorted(rows.items())
        }

    def _torch_version(self, exporter: Exporter) -> str:
        with suppress(HostError):  # The exporter's cell will report the error.
            return exporter.version or self._session.export_service.exporter_versions(exporter)["torch"]
        return ""

    def _first_with_file(self, names: list[str | None]) -> str | None:
        return next((name for name in names if self._export(name).manifest.workload), names[0])

    def _export(self, exporter: str | None) -> Export:
        if exporter not in self._exports:
            self._exports[exporter] = self._session.export(self._model.sources[exporter])
        return self._exports[exporter]

    def _cell(self, exporter: str | None, target: Target) -> Result:
        if (exporter, target.column) not in self._cells:
            result = self._cells[exporter, target.column] = self._model.run(self._export(exporter), target)
            self._session.listener.cell_done(result)
        return self._cells[exporter, target.column]


#: The state of each position that was tried. None if that release cannot be tested.
States = Mapping[int, Hashable | None]

#: Once a change is found, this many more releases are tried, in case it is not the only one.
SPOT_CHECKS = 2


def binary_search(count: int, probe: Callable[[list[int]], States], *, thorough: bool = False) -> None:
    """Call `probe` with positions to try. It returns the states of all that were tried so far."""
    states: States = probe(list(range(count))) if thorough else {}
    spot_checks = 0
    while True:
        known = sorted(position for position, state in states.items() if state is not None)
        untried = [position for position in range(count) if position not in states]
        gaps = {(low, high): [each for each in untried if low < each < high] for low, high in pairwise(known)}
        # The ends come first. If one cannot be tested, its neighbour takes its place.
        wanted = {each for each in untried[:1] if not known or each < known[0]}
        wanted |= {each for each in untried[-1:] if not known or each > known[-1]}
        wanted = wanted or {_middle(gap) for (low, high), gap in gaps.items() if gap and states[low] != states[high]}
        if not wanted:
            # Ends that agree say little: a fault may have come and gone between them.
            allowed = SPOT_CHECKS if len({states[each] for each in known}) > 1 else count.bit_length()
            if not untried or spot_checks >= allowed:
                return
            wanted, spot_checks = {_middle(max(gaps.values(), key=len))}, spot_checks + 1
        states = probe(sorted(wanted))


def _middle(positions: list[int]) -> int:
    return positions[len(positions) // 2]

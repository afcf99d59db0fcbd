"""Searches the releases of each product, and for a torch case the exporters too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import TypeVar

from trtmatrix.config.entries import Exporter, Target
from trtmatrix.errors import HostError, StoppedError
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import ModelSource
from trtmatrix.runner.cell_runner import CellRunner
from trtmatrix.store.records import Result
from trtmatrix.versions import release
from trtmatrix.workflows.bisect.history import History, Step

Member = TypeVar("Member")


class Bisection:
    def __init__(
        self,
        cell_runner: CellRunner,
        model_sources: Mapping[str | None, ModelSource],
        on_result: Callable[[Result], None],
        *,
        thorough: bool = False,
    ) -> None:
        """`recipes` go by the exporter's name, which is None for a bare graph."""
        self.histories: list[History] = []
        #: Whether it was stopped before the end. What it had found still stands.
        self.is_cut_short = True
        self._cell_runner, self._model_sources, self._on_result, self._thorough = (
            cell_runner,
            model_sources,
            on_result,
            thorough,
        )
        self._exports: dict[str | None, Export] = {}
        self._cells: dict[tuple[str | None, str], Result] = {}

    @property
    def results(self) -> list[Result]:
        return list(self._cells.values())

    def run(self, targets: Sequence[Target], exporters: Sequence[Exporter] = ()) -> None:
        with suppress(StoppedError):
            exporters = sorted(exporters, key=lambda exporter: release(self._torch_version(exporter)))
            names: list[str | None] = [exporter.name for exporter in reversed(exporters)]
            held = self._first_with_file(names or [None])
            rows = self._by_product(targets)
            if self._export(held).manifest.workload is None:
                self._cell(held, targets[-1])
                rows = {}
            for product, row in rows.items():
                self._search_targets(product, row, held)
            if len(exporters) > 1:
                self._vary_exporter(exporters, {target.column: target for target in targets}, held)
            self.is_cut_short = False

    def _search_targets(self, product: str, targets: list[Target], exporter: str | None) -> None:
        def step(target: Target) -> Step:
            result = self._cell(exporter, target)
            return Step(target.column, result.observed.version, result.target_verdict or result.verdict, result)

        self._search(History(product, [target.column for target in targets], exporter or ""), targets, step)

    def _vary_exporter(self, exporters: Sequence[Exporter], targets: dict[str, Target], held: str | None) -> None:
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
        # The square's last corner: without it, a failure that takes both sides would be put down to one.
        others = [name for name, export in self._exports.items() if name != held and export.manifest.workload]
        differing = [name for name in others if self._cell(name, target).outcome != self._cell(held, target).outcome]
        ends = [step.name for step in (*working[:1], *answers[:1]) if step.name != target.column]
        for name in (differing or others)[:1] if ends else ():
            self._cell(name, targets[ends[0]])

    def _search(self, history: History, row: Sequence[Member], step: Callable[[Member], Step]) -> None:
        def take(position: int) -> None:
            history.steps[position] = step(row[position])

        def probe(positions: list[int]) -> States:
            self._cell_runner.each(take, positions)
            return history.states

        self.histories.append(history)
        binary_search(len(row), probe, thorough=self._thorough)

    def _by_product(self, targets: Sequence[Target]) -> dict[str, list[Target]]:
        """TensorRT-RTX 1.7 is not older than TensorRT 8, so each product has a row of its own."""
        unknown = [target for target in targets if not (target.product and target.version)]
        observed = {
            column.target.column: column.observed
            for column in self._cell_runner.each(self._cell_runner.column, unknown)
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
        with suppress(HostError):  # Its cell will say what is wrong.
            return exporter.version or self._cell_runner.export_service.exporter_versions(exporter)["torch"]
        return ""

    def _first_with_file(self, names: list[str | None]) -> str | None:
        return next((name for name in names if self._export(name).manifest.workload), names[0])

    def _export(self, exporter: str | None) -> Export:
        if exporter not in self._exports:
            self._exports[exporter] = self._cell_runner.export(self._model_sources[exporter])
        return self._exports[exporter]

    def _cell(self, exporter: str | None, target: Target) -> Result:
        if (exporter, target.column) not in self._cells:
            result = self._cells[exporter, target.column] = self._cell_runner.run(self._export(exporter), target)
            self._on_result(result)
        return self._cells[exporter, target.column]


#: The answer for each position that was tried. None for one that cannot be tested.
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

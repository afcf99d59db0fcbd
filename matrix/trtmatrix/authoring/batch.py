"""Runs chosen cells in the background, so that pytest can report each while the workers stay warm for the next."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import NamedTuple

from trtmatrix.catalog.entries import Sign, Target
from trtmatrix.environments.control import Control
from trtmatrix.environments.kinds import default_options
from trtmatrix.errors import StoppedError
from trtmatrix.exporting.recipes import CaseRecipe
from trtmatrix.exporting.studio import Studio
from trtmatrix.running.local import default_jobs, local_benches
from trtmatrix.running.matrix import Plan, run_matrix
from trtmatrix.store.records import Label, Result
from trtmatrix.store.store import Store


class Cell(NamedTuple):
    recipe: CaseRecipe
    target: Target


@dataclass(frozen=True)
class _SparsePlan(Plan):
    """A selection by keyword is seldom every recipe on every target."""

    shares: dict[str, set[int]] = field(default_factory=dict)

    def share(self, target: Target) -> set[int]:
        return set(self.shares[target.column])


class Batch:
    def __init__(
        self, cells: Sequence[Cell], signs: Sequence[Sign], store: Store, *, jobs: int | None, reuse: bool
    ) -> None:
        self._control = Control.within(None)
        self._changed = threading.Condition()
        self._results: defaultdict[object, list[Result]] = defaultdict(list)
        self._gpu_kinds = 1
        self._is_over = False
        self._problem: Exception = StoppedError("the run ended before this cell")
        self._thread = threading.Thread(target=self._run, args=(_plan(cells, reuse), signs, store, jobs))
        self._thread.start()

    def results(self, cell: Cell) -> list[Result]:
        """Wait for the cell's result on each kind of GPU. Raises whatever ended the run before that."""
        with self._changed:
            found = self._results[_key(cell.recipe.label, cell.target.column)]
            self._changed.wait_for(lambda: self._is_over or len(found) >= self._gpu_kinds)
            if len(found) < self._gpu_kinds:
                raise self._problem
            return found

    def close(self) -> None:
        """Stop whatever is left, and wait for the workers to end."""
        self._control.stop()
        self._thread.join()

    def _run(self, plan: Plan, signs: Sequence[Sign], store: Store, jobs: int | None) -> None:
        try:
            with ExitStack() as stack:
                studio = Studio(self._control, default_options(), signs, jobs=jobs or default_jobs())
                stack.enter_context(closing(studio))
                benches = [stack.enter_context(closing(bench)) for bench in local_benches(studio, jobs)]
                self._gpu_kinds = len(benches)
                run_matrix(plan, benches, studio, store, self._collect)
        except Exception as error:  # It is raised again in the thread of each test that waits.
            self._problem = error
        finally:
            with self._changed:
                self._is_over = True
                self._changed.notify_all()

    def _collect(self, result: Result | None, total: int) -> None:
        if result is not None:
            with self._changed:
                self._results[_key(result, result.column)].append(result)
                self._changed.notify_all()


def _key(label: Label, column: str) -> object:
    return label.case, label.variant, label.opset, label.exporter, column


def _plan(cells: Sequence[Cell], reuse: bool) -> Plan:
    recipes = {cell.recipe.label: cell.recipe for cell in cells}
    labels = sorted(recipes, key=lambda label: label.exporter or "")  # Few exporters are then needed at a time.
    numbers = {label: number for number, label in enumerate(labels)}
    shares: defaultdict[str, set[int]] = defaultdict(set)
    for cell in cells:
        shares[cell.target.column].add(numbers[cell.recipe.label])
    return _SparsePlan(
        recipes=[recipes[label] for label in labels],
        targets=list({cell.target.column: cell.target for cell in cells}.values()),
        cases={label.case: recipe.variant.case.file for label, recipe in recipes.items()},
        reuse=reuse,
        shares=shares,
    )

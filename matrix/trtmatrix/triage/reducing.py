"""Cuts a model down to the fewest nodes that fail in the same way."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from trtmatrix import leftovers
from trtmatrix.catalog.entries import Target
from trtmatrix.checking.probing import Prober
from trtmatrix.errors import HostError, StoppedError
from trtmatrix.exporting.export import Export
from trtmatrix.running.bench import Order
from trtmatrix.triage.cutting import Cutter
from trtmatrix.triage.hints import hints
from trtmatrix.triage.shrinking import Nodes, shrink
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.signature import ended_alike
from trtmatrix.vocabulary import Outcome, Stage

#: After this many pieces in a row meet host trouble, the search has no judge left.
_MOST_ERRORS = 3


class Reduction:
    def __init__(
        self, prober: Prober, export: Export, target: Target, failure: Attempt, keep: Callable[[Export], None]
    ) -> None:
        """`keep` is given each smaller model that fails. Its files last only for the call."""
        #: How the smallest model so far failed.
        self.failure = failure
        self.builds = 1
        #: Whether the search ran to its end.
        self.is_finished = False
        #: False if the smallest model did not fail again in a fresh worker.
        self.is_confirmed = True
        self._prober, self._target, self._original, self._keep = prober, target, failure, keep
        self._whole = self.best = export
        self._errors = 0

    def run(self) -> None:
        self._keep(self._whole)
        with leftovers.scratch() as scratch, suppress(StoppedError):
            cutter = Cutter(self._whole, self._prober.studio, scratch)
            everything = tuple(range(len(cutter.anatomy.nodes)))
            shrink(
                everything,
                lambda nodes: self._fails(cutter, nodes, scratch / f"piece-{self.builds}"),
                hints(cutter.anatomy, self._original),
                dear=self._original.outcome is not Outcome.FAIL,
            )
            is_rejection = self.failure.outcome is Outcome.FAIL and not self.failure.cleared(Stage.BUILD)
            if not is_rejection and not self.failure.fresh_worker:
                again = self._try(self.best, Order(confirm=False, isolated=True))
                self.is_confirmed = ended_alike(again, self._original)
            self.is_finished = True

    def _fails(self, cutter: Cutter, nodes: Nodes, folder: Path) -> bool:
        piece = cutter.cut(nodes, folder, with_reference=self._original.silent)
        if piece is not None and ended_alike(verdict := self._try(piece, Order(confirm=False)), self._original):
            self._keep(piece)
            if self.best is not self._whole:
                shutil.rmtree(self.best.folder)
            self.best, self.failure = piece, verdict
            return True
        shutil.rmtree(folder, ignore_errors=True)
        return False

    def _try(self, piece: Export, order: Order) -> Attempt:
        self.builds += 1
        verdict = self._prober.run(piece, self._target, order).verdict
        self._errors = self._errors + 1 if verdict.outcome is Outcome.ERROR else 0
        if self._errors >= _MOST_ERRORS:
            raise HostError(verdict.message, advice=f"{verdict.advice} The smallest model so far is kept.".strip())
        return verdict

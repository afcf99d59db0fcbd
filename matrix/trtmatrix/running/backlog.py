"""The order in which a column's cells start."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Hashable

from trtmatrix.exporting.export import Export
from trtmatrix.verdict.attempt import Attempt

#: A cell that is thought to take longer than this starts in its turn, whatever its operators.
SHORT_SECONDS = 5.0

_SECONDS_PER_NODE = 0.3


def estimate_seconds(export: Export, last: Attempt | None) -> float:
    """Return the seconds that a cell is thought to take, which decide its turn."""
    if export.label.suite:
        # None is long enough to hold up thousands. A time budget is best spent on those that count for an operator.
        return _SECONDS_PER_NODE if export.manifest.facts.triggers else _SECONDS_PER_NODE / 2
    return sum(last.seconds.values()) if last else export.workload.nodes * _SECONDS_PER_NODE


class Backlog:
    """Long cells go first, so that none holds up the end of the run. Short ones with the same operators follow one
    another in one worker, since TensorRT compiles a pointwise kernel, for seconds, once in each process.
    """

    def __init__(self) -> None:
        #: The seconds that the queued cells are thought to take.
        self.seconds = 0.0
        #: For each kind, a heap. A long cell is a kind of its own.
        self._kinds: dict[Hashable, list[tuple[float, int, str]]] = {}
        self._running: dict[str, Hashable] = {}
        self._just_ended: Hashable = None
        self._arrivals = itertools.count()
        self._long = 0

    def __bool__(self) -> bool:
        return bool(self._kinds)

    def add(self, key: str, operators: tuple[str, ...], seconds: float) -> None:
        is_long = seconds > SHORT_SECONDS
        heapq.heappush(self._kinds.setdefault(key if is_long else operators, []), (-seconds, next(self._arrivals), key))
        self.seconds += seconds
        self._long += is_long

    def take(self) -> str:
        kind, self._just_ended = self._just_ended, None
        if self._long or kind not in self._kinds:
            busy = Counter(self._running.values())
            kind = min(self._kinds, key=lambda each: (busy[each], self._kinds[each][0]))
        priority, _, key = heapq.heappop(self._kinds[kind])
        if not self._kinds[kind]:
            del self._kinds[kind]
        self.seconds += priority
        self._long -= -priority > SHORT_SECONDS
        self._running[key] = kind
        return key

    def end(self, key: str) -> None:
        """Note that a cell has ended. Its worker is the next to be lent."""
        self._just_ended = self._running.pop(key)

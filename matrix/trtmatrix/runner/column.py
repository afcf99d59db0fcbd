"""One target on one kind of GPU, and the cells that are queued for it."""

from __future__ import annotations

import heapq
import itertools
import platform
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trtmatrix.config.entries import HostErrorPattern, Target
from trtmatrix.enums import SWEEP
from trtmatrix.export.manifest import Export
from trtmatrix.files import code_digest, digest, file_digest
from trtmatrix.runner.executor import Attempts, Executor
from trtmatrix.store.records import CellId, ModelId, Observed, Result
from trtmatrix.verdict.attempt import Attempt

#: The code that can change a target's verdict. Whole packages are named, so that a new module is not forgotten.
VERDICT_CODE = (
    "worker/**/*.py",
    "graph/*.py",
    "reference/*.py",
    "verdict/*.py",
    "export/reference_cache.py",
    "export/tasks.py",
    "runner/*.py",
    "environments/connection.py",
    "environments/host_errors.py",
)


#: A cell with a longer estimate than this is ordered by its duration, and not grouped by its operators.
SHORT_SECONDS = 5.0

_SECONDS_PER_NODE = 0.3


def estimate_seconds(export: Export, last: Attempt | None) -> float:
    """Return the cell's estimated duration, which decides its position in the queue."""
    if export.label.suite:
        # Every suite test is short. Under a time budget, those that count for the operator table go first.
        return _SECONDS_PER_NODE if export.manifest.facts.triggers else _SECONDS_PER_NODE / 2
    return sum(last.seconds.values()) if last else export.workload.nodes * _SECONDS_PER_NODE


class CellQueue:
    """Orders the cells of one column.

    Long cells go first, so that none delays the end of the run. Short cells with the same operators run one after
    another in one worker, since TensorRT takes seconds to compile a pointwise kernel, once in each process.
    """

    def __init__(self) -> None:
        #: The estimated duration of all queued cells.
        self.seconds = 0.0
        #: A heap for each set of operators. A long cell has a heap of its own.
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
        """Return the key of the cell to start next."""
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
        """Record that a cell has ended. Its worker is the next one that the pool hands out."""
        self._just_ended = self._running.pop(key)


@dataclass(eq=False)
class ColumnState:
    executor: Executor
    target: Target
    #: The positions of the model sources that have neither a queued cell nor a result in this column.
    awaited: set[int]
    #: Set once the target has passed the smoke test.
    observed: Observed | None = None
    #: Set if the target cannot be used. It is the verdict of every remaining cell.
    host_error: Attempt | None = None
    #: The exports that are waiting for a result, by key. Exports with equal workloads share one run.
    waiting: dict[str, list[Export]] = field(default_factory=dict)
    #: The attempts that this run has finished, by key.
    finished: dict[str, Attempts] = field(default_factory=dict)
    running: int = 0
    #: The most cells that have run at once, which is the number of workers that may be idle.
    peak_running: int = 0
    #: The number of consecutive workers that failed to start.
    failed_starts: int = 0
    queue: CellQueue = field(default_factory=CellQueue)
    #: The positions of the model sources that it should parse before they are exported.
    to_parse: deque[int] = field(default_factory=deque)
    _context: str = ""

    @property
    def is_done(self) -> bool:
        return not self.awaited and not self.waiting

    @property
    def gpu(self) -> str | None:
        return self.observed.gpu if self.observed else self.executor.gpu_name

    def open(self, observed: Observed, patterns: Sequence[HostErrorPattern], *, latency: bool) -> None:
        self.observed = observed
        self.peak_running = 1
        target = self.target
        self._context = digest(
            observed.model_dump(),
            target.model_dump(include={"pip", "python", "interpreter", "frontend", "settings", "env", "signs"}),
            [file_digest(Path(path)) if Path(path).is_file() else path for path in target.plugins],
            [pattern.model_dump() for pattern in patterns],
            latency,
            code_digest(*VERDICT_CODE),
            # Two environments can report one version and still differ, and so can two hosts without a GPU.
            (target.name, observed.gpu or platform.node()),
        )

    def key(self, export: Export) -> str:
        """Fingerprint everything that could change the target's verdict."""
        return digest(self._context, export.fingerprint)

    def enqueue(self, key: str, export: Export, seconds: float) -> None:
        if key not in self.waiting:
            # The sweep keeps its order, in which any beginning is a fair sample.
            self.queue.add(key, () if export.label.suite == SWEEP else export.workload.operators, seconds)
        self.waiting.setdefault(key, []).append(export)

    def cell(self, label: ModelId) -> CellId:
        return CellId(
            label.case, label.variant, label.opset, label.precision, label.exporter, self.target.column, self.gpu
        )

    def result(
        self, label: ModelId, export: Export | None, attempts: Attempts | None, key: str = "", *, reused: bool = False
    ) -> Result:
        target = self.target
        workload = export.manifest.workload if export else None
        if attempts and label.suite == SWEEP:
            attempts = attempts._replace(attempts=tuple(map(_without_routine_details, attempts.attempts)))
        return Result(
            **dict(label),
            target=target.name,
            frontend=target.frontend,
            settings=target.settings.changed(),
            case_settings=workload.settings.changed() if workload else {},
            gpu=self.gpu,
            observed=self.observed or Observed(product=target.product, version=target.version, image=target.image),
            export=export.manifest.facts if export else None,
            **(attempts._asdict() if attempts else {}),
            key=key,
            reused=reused,
        )


def _without_routine_details(attempt: Attempt) -> Attempt:
    """The log and the figures of each success would be most of the size of a stored sweep."""
    routine: dict[str, object] = {"log": "", "outputs": (), "seconds": {}, "tolerance": None, "max_abs": None}
    return attempt.model_copy(update=routine) if attempt.outcome.is_success else attempt

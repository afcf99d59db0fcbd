"""One target on one kind of GPU, and the cells that wait for it."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trtmatrix.catalog.entries import Sign, Target
from trtmatrix.exporting.export import Export
from trtmatrix.files import code_digest, digest, file_digest
from trtmatrix.running.backlog import Backlog
from trtmatrix.running.bench import Bench, Trial
from trtmatrix.store.records import CellId, Label, Observed, Result
from trtmatrix.verdict.attempt import Attempt

#: The code that can change a target's verdict. Whole packages are named, so that a new module is not forgotten.
VERDICT_CODE = (
    "worker/**/*.py",
    "comparing/*.py",
    "reference/*.py",
    "verdict/*.py",
    "exporting/references.py",
    "exporting/service.py",
    "running/*.py",
    "environments/connection.py",
    "environments/trouble.py",
)


@dataclass(eq=False)
class Column:
    bench: Bench
    target: Target
    #: The recipes, by number, that have not been queued or settled here.
    awaited: set[int]
    #: Set once the target has proved itself.
    observed: Observed | None = None
    #: Set if it cannot be used: the verdict of every cell that is left.
    trouble: Attempt | None = None
    #: The exports that wait for each workload, by key. Equal workloads are run once.
    waiting: dict[str, list[Export]] = field(default_factory=dict)
    #: What this run has found, by key.
    trials: dict[str, Trial] = field(default_factory=dict)
    running: int = 0
    #: The most cells that it has run at once, and so the number of workers that it may have idle.
    warmed: int = 0
    #: Workers that could not be started, in a row.
    failed_starts: int = 0
    queue: Backlog = field(default_factory=Backlog)
    _context: str = ""

    @property
    def is_done(self) -> bool:
        return not self.awaited and not self.waiting

    @property
    def has_work(self) -> bool:
        return bool(self.queue)

    @property
    def backlog(self) -> float:
        """The seconds that the queued cells are thought to take."""
        return self.queue.seconds

    @property
    def gpu(self) -> str | None:
        return self.observed.gpu if self.observed else self.bench.gpu_name

    def open(self, observed: Observed, signs: Sequence[Sign], *, latency: bool) -> None:
        self.observed = observed
        self.warmed = 1
        target = self.target
        self._context = digest(
            observed.model_dump(),
            target.model_dump(include={"pip", "python", "interpreter", "frontend", "settings", "env", "signs"}),
            [file_digest(Path(path)) if Path(path).is_file() else path for path in target.plugins],
            [sign.model_dump() for sign in signs],
            latency,
            code_digest(*VERDICT_CODE),
            # Two environments can report one version and still differ, and so can hosts with no GPU to tell them by.
            (target.name, observed.gpu or platform.node()),
        )

    def key(self, export: Export) -> str:
        """Fingerprint everything that could change the target's verdict."""
        return digest(self._context, export.fingerprint)

    def enqueue(self, key: str, export: Export, seconds: float) -> None:
        if key not in self.waiting:
            self.queue.add(key, export.workload.operators, seconds)
        self.waiting.setdefault(key, []).append(export)

    def take(self) -> str:
        """Return the key of the cell to start next."""
        return self.queue.take()

    def cell(self, label: Label) -> CellId:
        return CellId(
            label.case, label.variant, label.opset, label.precision, label.exporter, self.target.column, self.gpu
        )

    def result(
        self, label: Label, export: Export | None, trial: Trial | None, key: str = "", *, reused: bool = False
    ) -> Result:
        target = self.target
        workload = export.manifest.workload if export else None
        return Result(
            **dict(label),
            target=target.name,
            frontend=target.frontend,
            settings=target.settings.changed(),
            case_settings=workload.settings.changed() if workload else {},
            gpu=self.gpu,
            observed=self.observed or Observed(product=target.product, version=target.version, image=target.image),
            export=export.manifest.facts if export else None,
            **(trial._asdict() if trial else {}),
            key=key,
            reused=reused,
        )

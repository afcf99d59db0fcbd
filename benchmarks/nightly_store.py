"""Generates the store of a matrix in which every cell runs every night. None of its results is a measurement."""

from __future__ import annotations

import random
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

from trtmatrix.config.case import CaseFile
from trtmatrix.enums import Outcome, Stage
from trtmatrix.files import digest
from trtmatrix.store.records import ExportInfo, Observed, Result, RunHeader
from trtmatrix.store.store import RunWriter, Store
from trtmatrix.verdict.attempt import Attempt, Latency

TARGETS = [f"{major}.{minor}" for major in (8, 10) for minor in range(5)]
EXPORTERS = ("2.8", "2.14")
VARIANTS = ("default", "small")
CELLS_PER_CASE = len(TARGETS) * len(EXPORTERS) * len(VARIANTS)
#: The share of the cells that fail. The next three are shares of the cells in each night.
FAILING, CHANGING, FLAKY, HOST_ERRORS = 0.2, 0.005, 0.003, 0.005
#: Once in this many nights, a case is edited, and every reuse key changes.
EDIT_NIGHTS = 7
#: Once in this many nights, one target is skipped.
SKIP_NIGHTS = 30

_KNOWN = {"product": "tensorrt", "versions": "<10", "stage": "build", "message": "tactic", "evidence": "measured"}


def write_nights(root: Path, nights: int, cells: int) -> None:
    """The last night was yesterday, so that a run today starts a new night."""
    matrix = _Matrix(max(cells // CELLS_PER_CASE, 1))
    for night in range(nights):
        start = datetime.now(UTC) - timedelta(days=nights - night)
        header = RunHeader(id=f"{start:%Y%m%dT%H%M%S.%f}Z-0000", started=f"{start:%Y-%m-%dT%H:%M:%SZ}", trtmatrix="0")
        writer = RunWriter(Store(root).folder, header)
        matrix.write_night(writer, night)
        writer.finish()


class _Matrix:
    def __init__(self, cases: int) -> None:
        self._random = random.Random(0)
        self._edits = {f"nightly-{number}": 0 for number in range(cases)}
        self._fails: dict[tuple[str, ...], bool] = {}

    def write_night(self, writer: RunWriter, night: int) -> None:
        if night % EDIT_NIGHTS == EDIT_NIGHTS - 1:
            self._edits[self._random.choice(list(self._edits))] += 1
        skipped = self._random.choice(TARGETS) if night % SKIP_NIGHTS == SKIP_NIGHTS - 1 else None
        date = writer.header.started
        for case, edits in self._edits.items():
            writer.add_case(case, CaseFile.model_validate({"title": f"Generated {case}", "expect": [_KNOWN]}))
            for variant, torch in product(VARIANTS, EXPORTERS):
                export = self._export(torch, digest(case, variant, edits), date)
                for version in TARGETS:
                    cell = case, variant, torch, version
                    attempts = self._attempts(cell, date, is_skipped=version == skipped)
                    result = Result(
                        case=case,
                        variant=variant,
                        opset=13,
                        exporter=f"torch-{torch}",
                        target=f"trt-{version}",
                        gpu="NVIDIA H100",
                        observed=Observed(product="tensorrt", version=f"{version}.0.1", driver="580.1"),
                        export=export,
                        attempts=attempts,
                        flaky=len(attempts) > 1,
                        key=digest(cell, night // EDIT_NIGHTS),
                        run=writer.header.id,
                    )
                    writer.add(result)

    def _export(self, torch: str, source: str, date: str) -> ExportInfo:
        seconds = {Stage.EXPORT: round(self._random.random(), 3)}
        verdict = Attempt(outcome=Outcome.PASS, stage=Stage.VERIFY, seconds=seconds, date=date)
        versions = {"torch": f"{torch}.0", "onnx": "1.24.0", "python": "3.11.7"}
        return ExportInfo(verdict=verdict, mode="torchscript", versions=versions, source=source, content=source)

    def _attempts(self, cell: tuple[str, ...], date: str, *, is_skipped: bool) -> tuple[Attempt, ...]:
        draw = self._random.random
        if is_skipped:
            return (Attempt(outcome=Outcome.SKIPPED, message="No GPU is visible.", date=date),)
        if draw() < HOST_ERRORS:
            return (Attempt(outcome=Outcome.ERROR, message="No space left on device", date=date),)
        # A new draw changes the verdict with this probability.
        if cell not in self._fails or draw() < CHANGING / (2 * FAILING * (1 - FAILING)):
            self._fails[cell] = draw() < FAILING
        if draw() < FLAKY:
            return self._failure(cell, date), self._pass(date), self._pass(date)
        return (self._failure(cell, date) if self._fails[cell] else self._pass(date),)

    def _failure(self, cell: tuple[str, ...], date: str) -> Attempt:
        """Its log has 2 kB, and is like no other."""
        message = f"Could not find any tactic for node /{cell[0]}/Conv_{len(cell[1])}"
        log = "".join(f"[I] Tactic {at:#018x} took {self._random.random():.3f} ms\n" for at in range(45)) + message
        return Attempt(outcome=Outcome.FAIL, stage=Stage.BUILD, message=message, log=log, date=date, fresh_worker=True)

    def _pass(self, date: str) -> Attempt:
        median = round(self._random.gauss(1, 0.02), 4)
        return Attempt(
            outcome=Outcome.PASS,
            stage=Stage.COMPARE,
            error=self._random.random() * 1e-5,
            tolerance=1e-3,
            seconds={stage: round(self._random.random(), 3) for stage in (Stage.PARSE, Stage.BUILD, Stage.RUN)},
            latency=Latency(median=median, low=round(median - 0.01, 4), high=round(median + 0.01, 4), samples=50),
            date=date,
        )

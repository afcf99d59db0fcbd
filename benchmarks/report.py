"""Times the report on synthetic stores: python benchmarks/report.py [CELLS]...

Each site is written by a new process, to measure its peak memory, and is then opened from disk in Chromium.
"""

from __future__ import annotations

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from trtmatrix.config.case import CaseFile
from trtmatrix.enums import Outcome, Stage
from trtmatrix.report.site import write_site
from trtmatrix.store.records import ExportInfo, Observed, Result
from trtmatrix.store.store import Store
from trtmatrix.verdict.attempt import Attempt, Latency

TARGETS = [(f"trt-{major}.{minor}", f"{major}.{minor}.0.1") for major in (7, 8, 9, 10) for minor in range(10)]
EXPORTERS = ("2.8", "2.14")
VARIANTS = ("default", "small")
CELLS_PER_CASE = len(TARGETS) * len(EXPORTERS) * len(VARIANTS)
FILTERS = [("exporter", "torch-2.8"), ("show", "failing"), ("q", "case-1"), ("q", ""), ("show", ""), ("exporter", "")]

#: Both end after the frame that shows the result has been painted.
PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));"
OPEN = f"""async () => {{
  while (!document.querySelector("[data-ready]")) await new Promise(requestAnimationFrame);
  {PAINTED} return performance.now(); }}"""
FILTER = f"""async ([name, value]) => {{
  const [field, start] = [document.querySelector("[data-grid]").elements[name], performance.now()];
  field.value = value; field.dispatchEvent(new Event("input", {{ bubbles: true }}));
  {PAINTED} return performance.now() - start; }}"""


def random_attempt(rng: random.Random, case: str) -> Attempt:
    """One attempt in five fails, with a unique log of 2 kB."""
    seconds = {Stage.PARSE: rng.random(), Stage.BUILD: 10 * rng.random()}
    if rng.random() < 0.2:
        message = f"No {rng.choice('abcdefg')}-tactic for node /{case}/Conv_{rng.randrange(99)}"
        log = "".join(f"[I] Tactic {rng.getrandbits(64):x} took {rng.random():.6f} ms\n" for _ in range(45))
        return Attempt(outcome=Outcome.FAIL, stage=Stage.BUILD, message=message, seconds=seconds, log=log + message)
    median = rng.gauss(1, 0.04)
    latency = Latency(median=median, low=median * 0.99, high=median * 1.01, samples=50)
    error = rng.random() * 1e-5
    return Attempt(
        outcome=Outcome.PASS, stage=Stage.COMPARE, error=error, tolerance=1e-3, seconds=seconds, latency=latency
    )


def synthetic_cases(cells: int) -> dict[str, CaseFile]:
    """No failure is expected, which is the most work for the report."""
    return {f"case-{at}": CaseFile(title=f"Synthetic case {at}") for at in range(max(cells // CELLS_PER_CASE, 1))}


def fill_store(store: Store, cells: int) -> None:
    """Store a run with all the cells, and a second that repeats a tenth of them with new verdicts."""
    rng = random.Random(0)
    files = synthetic_cases(cells)
    names = list(files)
    for cases in (names, names[::10]):
        run = store.begin()
        for case in cases:
            run.add_case(case, files[case])
            for variant, torch in ((variant, torch) for variant in VARIANTS for torch in EXPORTERS):
                verdict = Attempt(outcome=Outcome.PASS, stage=Stage.VERIFY, seconds={Stage.EXPORT: rng.random()})
                versions = {"torch": f"{torch}.0", "onnx": "1.24.0", "python": "3.11.7"}
                export = ExportInfo(verdict=verdict, mode="torchscript", versions=versions, opset=13)
                for target, version in TARGETS:
                    observed = Observed(product="tensorrt", version=version, versions={"cuda": "12.4"}, driver="580.1")
                    result = Result(case=case, variant=variant, opset=13, exporter=f"torch-{torch}", target=target)
                    fields = {"gpu": "NVIDIA H100", "observed": observed, "export": export, "run": run.header.id}
                    run.add(result.model_copy(update=fields | {"attempts": (random_attempt(rng, case),)}))
        run.finish()


def write_in_subprocess(root: Path, cells: int) -> tuple[float, float, float]:
    """Return the seconds, the CPU seconds and the peak megabytes that a fresh process takes to write the site."""
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, __file__, "--write", root, str(cells)]).pid, 0)
    if status:
        raise SystemExit("The site could not be written.")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def time_page(page: Page, index: Path) -> tuple[float, list[float]]:
    """Return the milliseconds until the filters work (the median of five visits), and those of each filter."""
    opened, filtered = [], []
    for _ in range(5):
        page.goto("about:blank")
        page.goto(index.as_uri(), wait_until="commit")
        opened.append(page.evaluate(OPEN))
        for choice in FILTERS:
            filtered.append(page.evaluate(FILTER, choice))
            page.locator(".grid:not([aria-busy])").wait_for()
    return statistics.median(opened), filtered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        write_site(Store(options.write), synthetic_cases(options.cells[0]))
        return
    print("| Cells | Write (CPU) | Peak memory | Unchanged | Site | Front page | Filter: median, slowest |")
    print("|---|---|---|---|---|---|---|")
    for cells in options.cells:
        with tempfile.TemporaryDirectory() as folder:
            store = Store(Path(folder))
            fill_store(store, cells)
            seconds, cpu_seconds, megabytes = write_in_subprocess(store.root, cells)
            cases, start = synthetic_cases(cells), time.perf_counter()
            index = write_site(store, cases)
            again = time.perf_counter() - start
            files = [path.stat().st_size for path in index.parent.rglob("*") if path.is_file()]
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                opened, filtered = time_page(browser.new_page(viewport={"width": 1440, "height": 900}), index)
        columns = [
            f"{len(cases) * CELLS_PER_CASE:,}",
            f"{seconds:.1f} s ({cpu_seconds:.1f} s)",
            f"{megabytes:.0f} MB",
            f"{again:.2f} s",
            f"{len(files):,} files, {sum(files) / 1e6:.0f} MB",
            f"{opened:.0f} ms",
            f"{statistics.median(filtered):.0f} ms, {max(filtered):.0f} ms",
        ]
        print(f"| {' | '.join(columns)} |", flush=True)


if __name__ == "__main__":
    main()

"""Measures the memory of a long run: the main process, its workers and the GPUs."""

from __future__ import annotations

import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.timing import TRTMATRIX, print_heading, print_row, timed, write_cases

PARTS = 5


class Sample(NamedTuple):
    """Sizes are resident MiB."""

    cells: int
    main_process: int
    largest_worker: int
    all_workers: int
    gpu: int


def measure(folder: Path, store: Path | None, small: int | None, arguments: Sequence[str]) -> None:
    """Run ``trtmatrix run ARGUMENTS``, and print the peaks in each fifth of the cells that it stores."""
    out = (store or folder / "reports").resolve()
    if small:
        write_cases(folder, small)
        arguments = arguments if "--case" in arguments else ["--case", "small-*", *arguments]
    samples: list[Sample] = []
    earlier = set(out.glob("runs/*"))

    def watch(pid: int) -> None:
        main_process, cells, offset = psutil.Process(pid), 0, 0
        while main_process.status() != psutil.STATUS_ZOMBIE:
            for path in set(out.glob("runs/*.jsonl")) - earlier:
                with suppress(OSError, psutil.Error), path.open("rb") as stream:
                    stream.seek(offset)
                    lines = [line for line in stream if line.endswith(b"\n")]
                    offset += sum(map(len, lines))
                    cells += sum(line.startswith(b'{"cell"') for line in lines)
                    workers = [_resident(each) for each in main_process.children(recursive=True)]
                    samples.append(
                        Sample(cells, _resident(main_process), max(workers, default=0), sum(workers), _gpu())
                    )
            time.sleep(1)

    command = [*TRTMATRIX, "run", *arguments, "--out", out]
    done = timed(command, folder=folder if small else None, allowed=(0, 1, 3), watch=watch)
    total = samples[-1].cells if samples else 0
    print(f"\n{total:,} cells in {done.seconds:.0f} s. Peaks, in MiB:")
    print_heading("Cells", "Main process", "Largest worker", "All workers", "GPU")
    for part in range(PARTS):
        low, high = total * part // PARTS, total * (part + 1) // PARTS
        if within := [sample[1:] for sample in samples if low < sample.cells <= high]:
            print_row(f"{low + 1:,} to {high:,}", *(f"{max(sizes):,}" for sizes in zip(*within, strict=True)))


def _resident(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss) >> 20
    except psutil.Error:
        return 0


def _gpu() -> int:
    if not shutil.which("nvidia-smi"):
        return 0
    command = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    words = subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()
    return sum(int(word) for word in words if word.isdigit())

"""Measures the peak memory of `check` and `compare` on a model with one large input."""

from __future__ import annotations

import math
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import psutil

from benchmarks.timing import TRTMATRIX, print_heading, print_row, timed

#: The most memory, as a multiple of the input's size.
GOAL = 5


def measure(folder: Path, target: str, mebibytes: int) -> None:
    """The model is one Relu over an image, so its output is as large as its input."""
    side = math.isqrt((mebibytes << 20) // 4 // 3)
    sizes = f"1,3,{side},{side}"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        work = Path(temporary)
        for name, shape in (("fixed", sizes), ("dynamic", "1,3,height,width"), ("batch", "batch,3,height,width")):
            graph = f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}"
            onnx.save(
                onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["" : 13]> {graph}'), work / f"{name}.onnx"
            )
        x = np.random.default_rng(0).standard_normal((1, 3, side, side), np.float32)
        np.savez(work / "x.npz", x=x)
        np.savez(work / "y.npz", y=np.maximum(x, 0, out=x))
        del x

        check, shapes = ("check", "--target", target, "--jobs", "1"), ("--shapes", f"x:{sizes.replace(',', 'x')}")
        commands = {
            "`check`, a fixed shape": (*check, "fixed.onnx"),
            "`check --shapes`": (*check, "dynamic.onnx", *shapes),
            "`check --inputs`": (*check, "dynamic.onnx", "--inputs", "x.npz"),
            "`check --shapes`, a dynamic batch": (*check, "batch.onnx", *shapes),
            "`check --inputs`, a dynamic batch": (*check, "batch.onnx", "--inputs", "x.npz"),
            "`check --precision fp16`": (*check, "fixed.onnx", "--precision", "fp16"),
            "`compare`": ("compare", "fixed.onnx", "--inputs", "x.npz", "--outputs", "y.npz"),
        }
        print(f"\nOne input of {mebibytes} MiB on {target}. The peak is that of all processes together.")
        print_heading("Command", "Peak, MiB", "Times the input", f"Goal of {GOAL}")
        for title, arguments in commands.items():
            peak = _peak_bytes([*TRTMATRIX, *arguments], work) >> 20
            print_row(title, f"{peak:,}", f"{peak / mebibytes:.1f}", "met" if peak <= GOAL * mebibytes else "missed")


def _peak_bytes(command: Sequence[object], folder: Path) -> int:
    """Sample the resident memory of the command and its workers. It includes mapped files and libraries."""
    totals = [0]

    def watch(pid: int) -> None:
        main_process = psutil.Process(pid)
        while main_process.status() != psutil.STATUS_ZOMBIE:
            with suppress(psutil.Error):
                processes = (main_process, *main_process.children(recursive=True))
                totals.append(sum(each.memory_info().rss for each in processes))
            time.sleep(0.01)

    done = timed(command, folder=folder, allowed=(0, 3), watch=watch)
    if "--memory" in done.text or not any(words in done.text for words in ("builds", "correct", "runs", ": matches")):
        raise SystemExit(f"{done.text}The command did not do its whole work.")
    return max(totals)

"""Times `trtmatrix check` on many small files, and on a large model that the parser refuses."""

from __future__ import annotations

import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx

from benchmarks import graphs
from benchmarks.baselines import Baselines
from benchmarks.timing import TRTMATRIX, Timed, print_heading, print_row, timed
from trtmatrix.store.store import Store

#: The least speed-up over the Polygraphy loop.
SPEED_UP_GOAL = 6
#: The first verdict may take this multiple of the bare parser's time, plus these seconds.
PARSER_MULTIPLE, PARSER_SECONDS = 1.5, 3


def measure_files(folder: Path, name: str, count: int, sample: int, repeats: int) -> None:
    """The methods take turns, so that a change in the host's load affects them all."""
    baselines = Baselines(name, folder)
    rounds = []
    for _ in range(repeats):
        with _new_folder(folder) as work:
            models = [work / f"small-{number:05}.onnx" for number in range(count)]
            for number, model in enumerate(models):
                onnx.save(graphs.build(number), model)
            check = timed(_check(name, work, *models), allowed=(0, 3))
            outcomes = Counter(result.outcome for result in Store(work / "out").results())
            if outcomes != {baselines.outcome: count}:
                raise SystemExit(f"The check did not do the same work as the others: {dict(outcomes)}")
            rounds.append((baselines.polygraphy_loop(models, sample), baselines.floor(models), check))

    loop, floor, check = map(_median, zip(*rounds, strict=True))
    print(f"\n{count} small files on {baselines.description}. Each figure is the median of {repeats}.")
    print_heading("Method", "Seconds", "CPU seconds", "Speed-up over Polygraphy")
    methods = {f"Polygraphy loop, scaled from a sample of {min(sample, count)}": loop, "Floor": floor}
    for method, done in (methods | {"`check --jobs 1`": check}).items():
        print_row(method, f"{done.seconds:.1f}", f"{done.cpu_seconds:.1f}", f"{loop.seconds / done.seconds:.1f}")
    print(f"\nThe goal of {SPEED_UP_GOAL} times is {_met(loop.seconds >= SPEED_UP_GOAL * check.seconds)}.")


def measure_refusal(folder: Path, name: str, model: Path | None, repeats: int, layers: int) -> None:
    """Without a `model`, one with `layers` layers of 1 MiB is generated."""
    baselines = Baselines(name, folder)
    rounds = []
    for _ in range(repeats):
        with _new_folder(folder) as work:
            copy = work / (model.name if model else "generated.onnx")
            copy.write_bytes(model.read_bytes() if model else _refused_model(layers).SerializeToString())
            rounds.append((baselines.parse(copy).seconds, *_until_refusal(_check(name, work, copy))))
            size = copy.stat().st_size >> 20

    parser, first, whole = map(statistics.median, zip(*rounds, strict=True))
    print(f"\n{copy.name}, {size} MiB, on {baselines.description}. Each figure is the median of {repeats}.")
    print_heading("Work", "Seconds")
    for work_done, seconds in (("The bare parser", parser), ("`check`, first verdict", first), ("`check`, all", whole)):
        print_row(work_done, f"{seconds:.1f}")
    goal = PARSER_MULTIPLE * parser + PARSER_SECONDS
    print(f"\nThe goal of {goal:.1f} s for the first verdict is {_met(first <= goal)}.")


def _check(target: str, work: Path, *models: Path) -> list[object]:
    return [*TRTMATRIX, "check", *models, "--target", target, "--jobs", "1", "--out", work / "out"]


@contextmanager
def _new_folder(parent: Path) -> Iterator[Path]:
    """Files in it have new paths, so nothing about them is in trtmatrix's cache."""
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        yield Path(folder)


def _until_refusal(command: list[object]) -> tuple[float, float]:
    """Return the seconds until the command prints a failure at `parse`, and until it ends."""
    start = time.perf_counter()
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        lines = [(time.perf_counter() - start, line) for line in process.stdout or ()]
    whole, refusals = time.perf_counter() - start, [seconds for seconds, line in lines if "fail at parse" in line]
    if not refusals:
        raise SystemExit("".join(line for _, line in lines) + "The parser did not refuse the model.")
    return refusals[0], whole


def _refused_model(layers: int) -> onnx.ModelProto:
    """Return dense layers over a dynamic sequence, and then a Resize in a mode that TensorRT does not have."""
    nodes = "".join(f"m{at} = MatMul(x{at}, w{at})  x{at + 1} = Tanh(m{at})  " for at in range(layers))
    nodes += f'y = Resize <coordinate_transformation_mode = "tf_crop_and_resize"> (x{layers}, roi, scales)'
    signature = "g (float[batch,length,512] x0) => (float[batch,length,512] y)"
    constants = "<float[6] roi = {0,0,0,1,1,1}, float[3] scales = {1,1,1}>"
    model = onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["" : 13]> {signature} {constants} {{ {nodes} }}')
    weights = np.random.RandomState(0).standard_normal((512, 512)).astype(np.float32) / 22
    model.graph.initializer.extend(onnx.numpy_helper.from_array(weights, f"w{at}") for at in range(layers))
    return model


def _median(runs: tuple[Timed, ...]) -> Timed:
    return sorted(runs, key=lambda each: each.seconds)[len(runs) // 2]


def _met(is_met: bool) -> str:
    return "met" if is_met else "missed"

"""Measures trtmatrix on this host, and prints Markdown tables. With no part named: throughput, rerun, check."""

from __future__ import annotations

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    check_memory,
    check_speed,
    history,
    memory,
    predictions,
    reduction,
    repairs,
    rerun,
    throughput,
    written_files,
)
from trtmatrix.environments.factory import host_memory
from trtmatrix.errors import HostError, InputError


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("nox -s bench --", description=__doc__, allow_abbrev=False)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="Work here, and keep the stores for the next time.")
    parts = parser.add_subparsers(dest="part")
    speed = parts.add_parser("throughput", help=throughput.__doc__)
    speed.add_argument("--target", default="rtx-1.7")
    speed.add_argument("--cells", type=_positive, default=100)
    speed.add_argument("--sample", type=_positive, default=10, help="How many Polygraphy commands are timed.")
    speed.add_argument("--jobs", nargs="+", default=["1", "default"], metavar="N|default")
    again = parts.add_parser("rerun", help=rerun.__doc__)
    again.add_argument("--cells", type=_positive, default=10_000)
    again.add_argument("--only", choices=("help", "local", "many"))
    check = parts.add_parser("check", help=f"{check_speed.__doc__} {check_memory.__doc__}")
    check.add_argument("--only", choices=("files", "refusal", "input"))
    check.add_argument("--target", default="rtx-1.7")
    check.add_argument("--repeats", type=_positive, default=3, help="How many times each timing is made.")
    check.add_argument("--files", type=_positive, default=100)
    check.add_argument("--sample", type=_positive, default=10, help="How many Polygraphy commands are timed.")
    check.add_argument("--model", type=_file, help="One file that the parser refuses. Default: a generated one.")
    check.add_argument("--mebibytes", type=_positive, default=250, help="Of the input, and of the generated model.")
    reduce = parts.add_parser("reduce", help=reduction.__doc__)
    reduce.add_argument("--voice", type=_file, required=True, help="The voice's ONNX file.")
    reduce.add_argument("--target", default="rtx-1.7")
    fix = parts.add_parser("repairs", help=repairs.__doc__)
    fix.add_argument("exports", type=Path, metavar="DIR", help="A folder that `trtmatrix export` wrote.")
    fix.add_argument("--target", default="rtx-1.7")
    files = parts.add_parser("written-files", help=written_files.__doc__)
    files.add_argument("models", nargs="+", metavar="CASE|MODEL.onnx")
    files.add_argument("--target", default="rtx-1.6")
    files.add_argument("--jobs", type=_positive)
    predict = parts.add_parser("predict", help=predictions.__doc__)
    predict.add_argument("--target", action="append", help="May be repeated. Default: rtx-1.7.")
    predict.add_argument("--seed", type=int, default=1000)
    predict.add_argument("--graphs", type=_positive, default=1000)
    predict.add_argument("--jobs", type=_positive)
    predict.add_argument("--stored", action="store_true", help="Run nothing, and use the results under --keep.")
    year = parts.add_parser("history", help=history.__doc__)
    year.add_argument("--nights", type=_positive, nargs="+", default=[36, 365])
    year.add_argument("--cells", type=_positive, default=2000, help="In each night.")
    year.add_argument("--repeats", type=_positive, default=3, help="How many times each timing is made.")
    year.add_argument("--target", default="rtx-1.7", help="Of the two new cells.")
    long_run = parts.add_parser("memory", help=f"{memory.__doc__} Other options go to `trtmatrix run`.")
    long_run.add_argument("--out", type=Path, metavar="DIR")
    long_run.add_argument("--small", type=_positive, metavar="N", help="Run N small graphs instead of the corpus.")
    options, options.rest = parser.parse_known_args(words)
    if options.rest and options.part != "memory":
        parser.error(f"unrecognized arguments: {' '.join(options.rest)}")
    return options


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"'{text}' is not a file")
    return Path(text)


def measure(options: argparse.Namespace, folder: Path) -> None:
    if options.part == "throughput":
        throughput.measure(folder / "throughput", options.target, options.cells, options.sample, options.jobs)
    elif options.part == "check":
        folder, target = folder / "check", options.target
        if options.only in (None, "files"):
            check_speed.measure_files(folder, target, options.files, options.sample, options.repeats)
        if options.only in (None, "refusal"):
            check_speed.measure_refusal(folder, target, options.model, options.repeats, options.mebibytes)
        if options.only in (None, "input"):
            check_memory.measure(folder, target, options.mebibytes)
    elif options.part == "reduce":
        reduction.measure(folder / "reduce", options.target, options.voice)
    elif options.part == "repairs":
        repairs.measure(folder / "repairs", options.target, options.exports)
    elif options.part == "written-files":
        written_files.measure(folder / "written-files", options.target, options.models, options.jobs)
    elif options.part == "predict":
        work = options.target or ["rtx-1.7"], options.seed, options.graphs, options.jobs
        predictions.measure(folder / "predict", *work, only_stored=options.stored)
    elif options.part == "history":
        history.measure(folder / "history", options.target, options.nights, options.cells, options.repeats)
    elif options.part == "memory":
        memory.measure(folder / "memory", options.out, options.small, options.rest)
    elif options.part == "rerun":
        rerun.print_header()
        if options.only in (None, "help"):
            rerun.measure_help(folder)
        if options.only in (None, "local"):
            rerun.measure_local(folder / "local")
        if options.only in (None, "many"):
            rerun.measure_many(folder / "many", options.cells)
    else:
        for part in ("throughput", "rerun", "check"):
            measure(parse([part]), folder)


def main() -> None:
    options = parse(sys.argv[1:])
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every command would compile its modules again.
    cores, gibibytes = len(os.sched_getaffinity(0)), host_memory() / 2**30
    print(f"{cores} cores, {gibibytes:.0f} GiB, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        try:
            measure(options, folder)
        except (InputError, HostError) as error:
            sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()

"""Runs small cells in three ways: trtmatrix, one Polygraphy command each, and a bare loop in one process."""

from __future__ import annotations

import json
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.timing import TRTMATRIX, print_heading, print_row, timed, write_cases
from trtmatrix.config.catalog import load_catalog
from trtmatrix.config.entries import Target
from trtmatrix.enums import Outcome, Stage
from trtmatrix.environments.factory import default_options, environment_for
from trtmatrix.environments.interpreter import Interpreter
from trtmatrix.environments.run_control import RunControl
from trtmatrix.sources.export_folder import read_export_folder
from trtmatrix.store.records import Result
from trtmatrix.store.store import Store

_POLYGRAPHY = "import sys; from polygraphy.tools import main; sys.exit(main())"


def measure(folder: Path, name: str, cells: int, sample: int, jobs: Sequence[str]) -> None:
    """Every method starts from the same ONNX files, with the environment installed and read once."""
    [target] = load_catalog().select_targets([name])
    python, variables = _with_polygraphy(target)
    write_cases(folder, cells)
    shutil.rmtree(folder / "exports", ignore_errors=True)
    export = timed([*TRTMATRIX, "export", "--case", "small-*", "--output", "exports"], folder=folder)
    models = [each.model for each in read_export_folder(folder / "exports")[0]]

    first, *others = _run(folder, name, "--case", "small-00000", "--jobs", "1")[1]
    if failed := [each for each in (first, *others) if not each.outcome.is_success]:
        raise SystemExit(f"{failed[0].title} on {name}: {failed[0].outcome}: {failed[0].message}")
    observed, runs = first.observed, first.outcome is Outcome.PASS
    module = "tensorrt" if observed.product == "tensorrt" else "tensorrt_rtx"
    arguments = (module, json.dumps(target.settings.changed()), "run" if runs else "build")
    floor = timed([python, Path(__file__).with_name("floor.py"), *arguments, *models], variables=variables)

    variables |= {"POLYGRAPHY_USE_TENSORRT_RTX": "1"} if module == "tensorrt_rtx" else {}
    action = ["run", "--trt"] if runs else ["convert", "--convert-to", "trt", "--output", str(folder / "engine")]
    options = json.loads(next(line for line in floor.text.splitlines() if line.startswith(("[]", '["'))))
    commands = [[python, "-c", _POLYGRAPHY, action[0], model, *action[1:], *options] for model in models[:sample]]
    timed(commands[0], variables=variables)  # Compiles its modules.
    loop = sum(timed(command, variables=variables).seconds for command in commands) / len(commands) * cells

    print(f"\n{cells} small cells on {first.column} ({observed.version}), {observed.gpu or 'no GPU'}.")
    print(f"Exporting them, which no row includes, took {export.seconds:.1f} s.")
    print_heading("Method", "Seconds", "Per cell", "Speed-up over Polygraphy", "Time over the floor", "Parse and build")

    def row(method: str, seconds: float, building: str = "") -> None:
        overhead = f"{seconds / floor.seconds - 1:+.0%}"
        print_row(method, f"{seconds:.1f}", f"{seconds / cells:.3f} s", f"{loop / seconds:.1f}", overhead, building)

    row(f"Polygraphy loop, scaled from a sample of {len(commands)}", loop)
    row("Floor", floor.seconds)
    for count in jobs:
        seconds, results = _run(folder, name, *(() if count == "default" else ("--jobs", count)))
        outcomes = Counter(str(result.outcome) for result in results)
        if outcomes != {first.outcome: cells} or len({result.key for result in results}) != cells:
            raise SystemExit(f"The run did not do the same work as the others: {dict(outcomes)}")
        stages = [attempt.seconds for result in results for attempt in result.attempts]
        building = sum(each[Stage.PARSE] + each[Stage.BUILD] for each in stages)
        row("trtmatrix" if count == "default" else f"trtmatrix `--jobs {count}`", seconds, f"{building:.1f} s")


def _run(folder: Path, target: str, *options: str) -> tuple[float, list[Result]]:
    """Time a run into an empty store, with its report."""
    store = Store(folder / "reports")
    shutil.rmtree(store.root, ignore_errors=True)
    done = timed([*TRTMATRIX, "run", "--from", "exports", "--target", target, *options], folder=folder)
    return done.seconds, list(store.results())


def _with_polygraphy(target: Target) -> tuple[Path, dict[str, str]]:
    """Return the target's Python and its variables. A virtual environment is copied, with Polygraphy added."""
    if unknown := set(target.settings.changed()) - {"tactic_sources", "optimization_level"}:
        raise SystemExit(f"The floor and the Polygraphy loop do not support {', '.join(sorted(unknown))}.")
    extended = target.model_copy(update={"pip": (*target.pip, "polygraphy")}) if target.pip else target
    environment = environment_for(extended, default_options())
    if not isinstance(environment, Interpreter):
        raise SystemExit("Name a virtual environment or an interpreter. For an image, run the benchmark inside it.")
    environment.prepare(RunControl())
    return environment.python, {"CUDA_MODULE_LOADING": "LAZY", **environment.variables(), **target.env}

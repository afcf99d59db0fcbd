"""What trtmatrix is compared with: a loop over Polygraphy commands, and bare TensorRT in one process."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import onnx

from benchmarks import graphs
from benchmarks.timing import TRTMATRIX, Timed, timed
from trtmatrix.config.catalog import load_catalog
from trtmatrix.config.entries import Target
from trtmatrix.enums import Outcome
from trtmatrix.environments.factory import default_options, environment_for
from trtmatrix.environments.interpreter import Interpreter
from trtmatrix.environments.run_control import RunControl
from trtmatrix.store.store import Store

_POLYGRAPHY = "import sys; from polygraphy.tools import main; sys.exit(main())"


class Baselines:
    """Creating it installs the target and uses each method once, so that no timing includes that."""

    def __init__(self, name: str, folder: Path) -> None:
        [self._target] = load_catalog().select_targets([name])
        self._python, self._variables = with_polygraphy(self._target)
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as work:
            model, store = Path(work, "first.onnx"), Store(Path(work, "out"))
            onnx.save(graphs.build(0), model)
            timed([*TRTMATRIX, "check", model, "--target", name, "--out", store.root], allowed=(0, 1, 3))
            (first,) = store.results()
            if not first.outcome.is_success:
                raise SystemExit(f"A small graph on {name}: {first.outcome}: {first.message}")
            #: What trtmatrix gives for a correct model on this host.
            self.outcome = first.outcome
            self.description = f"{first.column} ({first.observed.version}), {first.observed.gpu or 'no GPU'}"
            self._module = "tensorrt" if first.observed.product == "tensorrt" else "tensorrt_rtx"
            lines = self.floor([model]).text.splitlines()
            self._options = json.loads(next(line for line in lines if line.startswith(("[]", '["'))))
            self.polygraphy_loop([model], 1)

    def floor(self, models: Sequence[Path]) -> Timed:
        return self._bare("run" if self.outcome is Outcome.PASS else "build", models)

    def parse(self, model: Path) -> Timed:
        return self._bare("parse", [model])

    def polygraphy_loop(self, models: Sequence[Path], sample: int) -> Timed:
        """Time the first `sample` models, and scale that to all of them."""
        convert = ["convert", "--convert-to", "trt", "--output", str(self._folder / "engine")]
        action, *more = ["run", "--trt"] if self.outcome is Outcome.PASS else convert
        commands = [[self._python, "-c", _POLYGRAPHY, action, each, *more, *self._options] for each in models[:sample]]
        runs, scale = [timed(command, variables=self._variables) for command in commands], len(models) / len(commands)
        return Timed(scale * sum(run.seconds for run in runs), scale * sum(run.cpu_seconds for run in runs), 0, "")

    def _bare(self, last_stage: str, models: Sequence[Path]) -> Timed:
        arguments = (self._module, json.dumps(self._target.settings.changed()), last_stage, *models)
        return timed([self._python, Path(__file__).with_name("floor.py"), *arguments], variables=self._variables)


def with_polygraphy(target: Target) -> tuple[Path, dict[str, str]]:
    """Return the target's Python and its variables. A virtual environment is copied, with Polygraphy added."""
    if unknown := set(target.settings.changed()) - {"tactic_sources", "optimization_level"}:
        raise SystemExit(f"The floor and the Polygraphy loop do not support {', '.join(sorted(unknown))}.")
    extended = target.model_copy(update={"pip": (*target.pip, "polygraphy")}) if target.pip else target
    environment = environment_for(extended, default_options())
    if not isinstance(environment, Interpreter):
        raise SystemExit("Name a virtual environment or an interpreter. For an image, run the benchmark inside it.")
    environment.prepare(RunControl())
    product = {"POLYGRAPHY_USE_TENSORRT_RTX": "1"} if target.product == "tensorrt-rtx" else {}
    return environment.python, {"CUDA_MODULE_LOADING": "LAZY", **product, **environment.variables(), **target.env}

"""Checks the files that `fix` writes without its proof: Polygraphy runs each on new inputs. It needs a GPU."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.baselines import with_polygraphy
from benchmarks.timing import print_heading, print_row
from trtmatrix.config.catalog import load_catalog
from trtmatrix.enums import Allow
from trtmatrix.errors import InputError
from trtmatrix.export.manifest import Export
from trtmatrix.graph.arrays import Arrays
from trtmatrix.graph.queries import load_graph, ports
from trtmatrix.reference.runtimes import run_reference
from trtmatrix.session import Session
from trtmatrix.workflows.fix.command import FixResult, fix
from trtmatrix.workflows.load_model import FileOptions, ModelRequest
from trtmatrix.workflows.selection import TargetOptions

#: The kinds of change after which a file must still give the original's outputs.
_KINDS = (Allow.PRECISION, Allow.STATIC_SHAPES, Allow.FREEZE_INPUT)
_SAMPLES, _SECONDS = 5, 600
#: The largest error that counts as right, as a fraction of an output's largest value.
_LIMIT = 0.01


def measure(folder: Path, target_name: str, models: Sequence[str], jobs: int | None) -> None:
    """Each model is a case, or an ONNX file. A file gets the inputs of the .npz file beside it, if there is one."""
    catalog = load_catalog()
    [target] = catalog.select_targets([target_name])
    python, variables = with_polygraphy(target)

    def row(model: str) -> tuple[object, ...]:
        work = folder / target_name / model.replace("/", "--")
        work.mkdir(parents=True, exist_ok=True)
        inputs = [path for path in [Path(model).with_suffix(".npz")] if path.is_file()]
        request = ModelRequest(model, FileOptions(inputs=inputs or None), TargetOptions([target_name]))
        try:
            result = fix(session, request, work / "fixed.onnx", _KINDS)
        except InputError as error:
            return model, "", "", error
        rules = ", ".join(dict.fromkeys(each["rule"] for each in result.rewrites))
        if not result.output or not (rules or result.settings):
            return model, "", "", "It needs no repair" if result.output else "No file"
        job = json.dumps(_job(result, target.settings.changed()))
        command = [python, Path(__file__).with_name("polygraphy_run.py"), job, result.output]
        return model, rules, *_check(result, command, variables, work)

    print_heading("Model", "Rules", "Largest error", "Result")
    with Session(catalog, jobs=jobs) as session:
        session.map(lambda model: print_row(*row(model)), models)


def _job(result: FixResult, settings: dict[str, object]) -> dict[str, object]:
    """The flags are those of the trtexec line that `fix` prints."""
    assert result.output is not None
    [line] = result.trtexec.values()
    return {
        "profile": {name: bounds.model_dump() for name, bounds in result.original.workload.profile.items()},
        "settings": settings | result.cells[0].settings,
        "flags": [flag for flag in ("fp16", "int8") if f"--{flag}" in line.split()],
        "strongly_typed": result.cells[0].observed.is_strongly_typed,
    }


def _check(result: FixResult, command: list[object], variables: dict[str, str], work: Path) -> tuple[str, str]:
    assert result.output is not None
    inputs = {port["name"]: port["shape"] for port in ports(load_graph(result.output)) if port["is_input"]}
    given, random = samples_that_fit(list(result.original.inputs()), inputs), np.random.default_rng(0)
    samples = [_new_values(given[number % len(given)], {*inputs}, random) for number in range(_SAMPLES)]
    if (expected := _reference(result.original, samples)) is None:
        return "", "Not checked: no runtime gives the original's outputs"
    paths = [work / f"sample-{number}.npz" for number in range(_SAMPLES)]
    for path, sample in zip(paths, samples, strict=True):
        np.savez(path, allow_pickle=False, **sample)
    words = list(map(str, [*command, *paths]))
    done = subprocess.run(words, env=variables, capture_output=True, text=True, timeout=_SECONDS, check=False)
    (work / "log").write_text(done.stdout + done.stderr)
    if done.returncode:
        return "", f"Not checked: Polygraphy failed, see {work / 'log'}"
    error = largest_error([dict(np.load(path.with_suffix(".outputs.npz"))) for path in paths], expected)
    return f"{error:.1e}", "Right" if error <= _LIMIT else "WRONG"


def samples_that_fit(samples: Sequence[Arrays], shapes: Mapping[str, Sequence[int] | None]) -> list[Arrays]:
    """The written file's inputs have `shapes`. A size or an input that `fix` made constant is the first sample's."""

    def fits(name: str, values: np.ndarray) -> bool:
        if name not in shapes:
            return np.array_equal(values, samples[0][name])
        sizes = zip(shapes[name] or (), values.shape, strict=False)
        return all(wanted == size for wanted, size in sizes if wanted >= 0)

    return [sample for sample in samples if all(fits(*each) for each in sample.items())]


def _new_values(sample: Arrays, names: set[str], random: np.random.Generator) -> Arrays:
    """Shuffle the data, and shrink each float by up to half. Integers beside floats are often indices, and stay."""
    floats = {name for name in names & sample.keys() if sample[name].dtype.kind == "f"}
    new = {name: np.array(values) for name, values in sample.items()}
    for name in sorted(floats or names & sample.keys()):
        values = random.permutation(new[name].ravel()).reshape(new[name].shape)
        new[name] = np.asarray(values * random.uniform(0.5, 1, values.shape) if floats else values, values.dtype)
    return new


def _reference(original: Export, samples: Sequence[Arrays]) -> list[Arrays] | None:
    """Use the first runtime that also gives the expected outputs of the model's own first sample."""
    first, expected = next(original.inputs()), next(original.expected(), None)
    for runtime in ("onnxruntime", "onnx.reference") if expected else ():
        outputs = run_reference(runtime, original.model, [first, *samples], {}).outputs
        if outputs and expected and largest_error(outputs[:1], [expected]) <= _LIMIT:
            return outputs[1:]
    return None


def largest_error(actual: Sequence[Arrays], expected: Sequence[Arrays]) -> float:
    errors = [0.0]
    for outputs, wanted in zip(actual, expected, strict=True):
        for name, values in wanted.items():
            if name not in outputs or outputs[name].shape != values.shape:
                return np.inf
            found, right = outputs[name].astype(float), values.astype(float)
            differs = (found != right) & ~(np.isnan(found) & np.isnan(right))
            scale = np.abs(right[np.isfinite(right)]).max(initial=1e-30)
            errors.append(np.abs(found[differs] - right[differs]).max(initial=0) / scale)
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))

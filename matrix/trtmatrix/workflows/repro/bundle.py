"""The workflow of `repro`: writes a folder that shows one failure without trtmatrix."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trtmatrix.config.catalog import Catalog
from trtmatrix.config.entries import Target
from trtmatrix.errors import InputError
from trtmatrix.export.cache import ExportCache
from trtmatrix.export.manifest import FP16_MODEL, MODEL, TENSORS, Export
from trtmatrix.export.reference_cache import ReferenceCache
from trtmatrix.files import PACKAGE
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays, to_tensor
from trtmatrix.graph.files import save_model, save_samples
from trtmatrix.reference.comparison import rules_with
from trtmatrix.reference.simulation import Simulation
from trtmatrix.runner.attempt import job_for
from trtmatrix.runner.output_check import simulated_precision
from trtmatrix.session import Session
from trtmatrix.store.records import Result
from trtmatrix.workflows.load_model import ModelRequest, load_model, newest_failure
from trtmatrix.workflows.repro import commands
from trtmatrix.workflows.repro.issue_text import issue_text

_SCRIPT, _JOB = "repro.py", "job.json"
_TORCH_FILES = ("exporter.py", "torch_export.py", "modelfile.py", "module_*.py", "weights.py", "draw.py")
#: The parts of the worker that talk to the main process or to torch.
_NOT_NEEDED = ("__pycache__", "boot.py", *_TORCH_FILES)
_STAGES_TIMED = 4


def repro(session: Session, request: ModelRequest, output: Path, on_results: Callable[[list[Result]], None]) -> Result:
    """Return the failure that the folder shows. `on_results` gets the result of each target, also if none fails."""
    model = load_model(session, request)
    check_destination(output)
    export = model.export()
    results = session.map(lambda target: model.run_first(export, target), model.targets)
    on_results(results)
    failed = newest_failure(results)
    target = model.targets[results.index(failed)]
    export = session.without_unsupported_settings(export, target)
    write_bundle(output, export, target, failed, results, session.catalog, ReferenceCache(session.export_service))
    return failed


def check_destination(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Remove it, or choose another --output.")


def write_bundle(
    folder: Path,
    export: Export,
    target: Target,
    failed: Result,
    results: Sequence[Result],
    catalog: Catalog,
    references: ReferenceCache,
) -> None:
    """Write the folder whole or not at all. `failed` is the target's result, and `results` are those of all targets."""
    check_destination(folder)
    with ExportCache(folder.absolute().parent).draft() as draft:
        job = job_for(target, export)._asdict()
        _write_models(draft, job)
        _write_job(draft, export, target, failed, job, catalog, _simulation(export, failed, references))
        shutil.copyfile(PACKAGE / "workflows" / "repro" / "script.py", draft / _SCRIPT)
        shutil.copytree(PACKAGE / "worker", draft / "runner", ignore=shutil.ignore_patterns(*_NOT_NEEDED))
        for plugin in target.plugins:
            if Path(plugin).is_file():
                shutil.copy(plugin, draft)
        samples = list(export.inputs())
        save_samples(samples, draft / "inputs")
        files = _write_raw_inputs(draft, samples[0] if samples else {}, commands.narrows_integers(failed.observed))
        lines = commands.commands(export, target, failed, job["settings"], files, catalog)
        (draft / "ISSUE.md").write_text(issue_text(export, failed, results, lines), encoding="utf-8")
        draft.rename(folder)


def _write_models(folder: Path, job: dict[str, Any]) -> None:
    """Copy the models, and change the job to name the copies."""
    names = {job["fp16_model"]: FP16_MODEL} | {job["model"]: MODEL}  # They may be one file.
    for path in filter(None, names):
        save_model(queries.load_graph(Path(path)), Path(path).parent, folder / names[path])
    job |= {key: names[job[key]] for key in ("model", "fp16_model") if job[key]}


def _simulation(export: Export, failed: Result, references: ReferenceCache) -> Simulation:
    """The script may be run on a release that gets further, so it needs the allowances whatever the failure was."""
    observed = failed.observed
    uses_tf32 = observed.uses_tf32 or export.workload.precision == "tf32"
    if observed.product == "tensorrt-rtx" and not failed.settings.get("true_fp32"):
        uses_tf32 = True
    precision = simulated_precision(export, strongly_typed=observed.is_strongly_typed, uses_tf32=uses_tf32)
    return references.simulation(export, precision) if export.workload.expected else Simulation(precision)


def _write_job(
    folder: Path,
    export: Export,
    target: Target,
    failed: Result,
    job: dict[str, Any],
    catalog: Catalog,
    simulation: Simulation,
) -> None:
    workload = export.workload
    shutil.copyfile(export.folder / TENSORS, folder / TENSORS)
    with (folder / TENSORS).open("ab") as stream:
        index = simulation.write(stream)
    corrected = index["corrected"] or [{} for _ in workload.expected]
    rules = rules_with(simulation, workload.compared_as, workload.compare)
    spec = {
        "product": failed.observed.product,
        "frontend": target.frontend,
        "stage": (failed.target_verdict or failed.verdict).stage,
        "plugins": [Path(path).name if Path(path).is_file() else path for path in target.plugins],
        "seconds": _STAGES_TIMED * workload.longest_timeout + 60,
        "job": job | {"tensors": TENSORS},
        "expected": [slots | better for slots, better in zip(workload.expected, corrected, strict=True)],
        "allowances": index["allowances"],
        **rules._asdict(),
        "signs": [sign.model_dump() for sign in (*target.signs, *catalog.signs)],
    }
    (folder / _JOB).write_text(json.dumps(spec, indent=1) + "\n", encoding="utf-8")


def _write_raw_inputs(folder: Path, sample: Arrays, narrow: bool) -> dict[str, str]:
    """Write the first sample as trtexec reads it: bare values, in the type that the engine takes."""
    files = {name: f"input-{number}.bin" for number, name in enumerate(sample, 1)}
    for name, values in sample.items():
        if values.dtype == np.float64 or (narrow and values.dtype == np.int64):
            values = values.astype(np.float32 if values.dtype == np.float64 else np.int32)
        (folder / files[name]).write_bytes(to_tensor(values).data)
    return files

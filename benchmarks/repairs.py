"""Counts the failing models that `fix`, Polygraphy, onnxslim and onnxsim each repair."""

from __future__ import annotations

import importlib
import multiprocessing
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import onnx_ir as ir

from benchmarks.timing import TRTMATRIX, print_heading, print_row, timed
from trtmatrix.config.catalog import load_catalog
from trtmatrix.config.entries import Target
from trtmatrix.errors import InputError
from trtmatrix.export.manifest import Export
from trtmatrix.session import Session
from trtmatrix.sources.export_folder import read_export_folder
from trtmatrix.sources.onnx_suite.source import REALISTIC_VARIANT
from trtmatrix.store.records import Result
from trtmatrix.store.store import Store
from trtmatrix.workflows.fix.matrix import is_repairable

#: Each tool's package, the module of its command, and the command's arguments.
TOOLS = {
    "polygraphy": ("polygraphy.tools", ["surgeon", "sanitize", "--fold-constants", "{0}", "--output", "{1}"]),
    "onnxslim": ("onnxslim.cli", ["{0}", "{1}"]),
    "onnxsim": ("onnxsim", ["{0}", "{1}"]),
}
_TOOL_SECONDS = 300
_COMMON_TYPES = {ir.DataType.FLOAT, ir.DataType.INT32, ir.DataType.INT64, ir.DataType.BOOL}


def measure(folder: Path, target_name: str, source: Path) -> None:
    """`source` is a folder that `trtmatrix export` wrote."""
    catalog = load_catalog()
    [target] = catalog.select_targets([target_name])
    exports = {each.label: each for each in _counted(read_export_folder(source)[0])}
    shutil.rmtree(chosen := folder / "exports", ignore_errors=True)
    for export in exports.values():
        shutil.copytree(export.folder, chosen / export.folder.name)
    store = Store(folder / "out")
    timed(
        [*TRTMATRIX, "run", "--from", chosen, "--target", target_name, "--fix", "--out", store.root], allowed=(0, 1, 3)
    )
    latest = (each for each in store.latest().values() if each.column == target.column and each.model_id in exports)
    if not (failing := list(filter(is_repairable, latest))):
        raise SystemExit(f"None of the {len(exports)} models fails on {target.column}.")
    host = failing[0].observed.gpu or "no GPU, so a repair only has to build"
    print(f"{len(failing)} of {len(exports)} models fail on {target.column} ({host}).")

    def print_share(name: str, repaired: int) -> None:
        print_row(name, repaired, f"{repaired / len(failing):.0%}")

    print_heading("Tool", "Repaired", "Share")
    repairs = [each.repair for each in failing if each.repair and each.repair.verdict and not each.repair.unproved]
    print_share("`fix`", sum(not each.kinds for each in repairs))
    print_share("`fix`, with every kind allowed", len(repairs))
    with Session(catalog) as session:
        for tool in TOOLS:
            works = _tool_check(session, tool, target, folder)
            repaired = session.map(works, [(exports[each.model_id], each) for each in failing])
            print_share(f"{tool} {version(tool)}", sum(repaired))


def _counted(exports: Sequence[Export]) -> list[Export]:
    """Of ONNX's suite, take each test once: in its realistic form, and only if its tensors have common types."""
    realistic = {each.label.case for each in exports if each.label.variant == REALISTIC_VARIANT}

    def counts(export: Export) -> bool:
        if export.label.suite is None:
            return True
        if export.label.case in realistic and export.label.variant != REALISTIC_VARIANT:
            return False
        graph = ir.load(export.model).graph
        values = [*graph.inputs, *graph.outputs, *graph.initializers.values()]
        return all(isinstance(each.type, ir.TensorType) and each.dtype in _COMMON_TYPES for each in values)

    return [each for each in exports if each.manifest.workload and counts(each)]


def _tool_check(session: Session, tool: str, target: Target, folder: Path) -> Callable[[tuple[Export, Result]], bool]:
    """A tool's file is run with the original's inputs and reference. It gets no comparison on the CPU."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__, "onnxruntime", *(module for module, _ in TOOLS.values())])

    def works(pair: tuple[Export, Result]) -> bool:
        export, cell = pair
        shutil.rmtree(work := folder / tool / export.folder.name, ignore_errors=True)
        work.mkdir(parents=True)
        process = processes.Process(target=_run_tool, args=(tool, export.model, work / "model.onnx"))
        process.start()
        process.join(_TOOL_SECONDS)
        process.kill()
        with suppress(FileNotFoundError, InputError):  # It wrote no file, or one with other inputs or outputs.
            verdict = session.run(session.derive(export, ir.load(work / "model.onnx")), target).target_verdict
            return verdict is not None and verdict.outcome.is_success and verdict.cleared(cell.verdict.stage)
        return False

    return works


def _run_tool(tool: str, model: Path, output: Path) -> None:
    """Run the tool's command in this process, which the tool may crash. Its text goes into a file beside `output`."""
    with output.with_name("log").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    module, arguments = TOOLS[tool]
    sys.argv = [tool, *(each.format(model, output) for each in arguments)]
    importlib.import_module(module).main()

"""The public Python API. Each function runs the workflow of the command that has its name."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trtmatrix import tempfiles
from trtmatrix.config.catalog import load_catalog
from trtmatrix.config.corpus import load_corpus
from trtmatrix.config.entries import setting_words
from trtmatrix.enums import Stage
from trtmatrix.errors import InputError, suggest
from trtmatrix.knowledge.expectations import judge
from trtmatrix.knowledge.table import cell_row
from trtmatrix.runner.executor import CellOptions
from trtmatrix.session import Session
from trtmatrix.sources.check_options import describe_shapes
from trtmatrix.sources.module_spec import is_torch_module, pickled_module
from trtmatrix.store.store import is_private
from trtmatrix.workflows import check as check_workflow
from trtmatrix.workflows import compare as compare_workflow
from trtmatrix.workflows import predict as predict_workflow
from trtmatrix.workflows import run as run_workflow
from trtmatrix.workflows import upgrade as upgrade_workflow
from trtmatrix.workflows.check import CheckResult
from trtmatrix.workflows.compare import CompareResult
from trtmatrix.workflows.fix import command as fix_workflow
from trtmatrix.workflows.fix.command import FixResult
from trtmatrix.workflows.load_model import FileOptions, ModelRequest
from trtmatrix.workflows.maintenance import open_results
from trtmatrix.workflows.predict import PredictResult
from trtmatrix.workflows.run import RunResult
from trtmatrix.workflows.selection import TargetOptions, parse_size, select_models
from trtmatrix.workflows.upgrade import UpgradeResult

if TYPE_CHECKING:
    import pandas as pd

FilePath = str | os.PathLike[str]
#: ``"x:1x3x8x8"`` or ``{"x": (1, 3, 8, 8)}``. By axis name, ``"batch=1"`` or ``{"batch": 1}``.
Shapes = str | Mapping[str, Sequence[int] | int]
#: The path of a ``.npz`` file, or arrays by name.
Sample = FilePath | Mapping[str, Any]
#: Paths of ONNX files and ``"FILE.py:FUNCTION"``, or one ``torch.nn.Module``.
Models = FilePath | Sequence[FilePath] | Callable[..., Any]
#: Samples. For a ``torch.nn.Module``, its example inputs: a tuple of arguments, or a dictionary of keyword arguments.
Inputs = Sample | Sequence[Any]


def check(
    models: Models = (),
    inputs: Inputs = (),
    *,
    targets: str | Sequence[str] = (),
    shapes: Shapes | Sequence[Shapes] = (),
    min_shapes: Shapes | None = None,
    opt_shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
    exporters: str | Sequence[str] = (),
    opsets: int | Sequence[int] = (),
    trtexec: str | None = None,
    precision: str | None = None,
    rtol: float | None = None,
    timeout: float | None = None,
    frontends: str | Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    plugins: FilePath | Sequence[FilePath] = (),
    require: str = "compare",
    fresh: bool = False,
    jobs: int | None = None,
    memory: str | None = None,
    time_budget: float | None = None,
    out: FilePath = "trtmatrix-private",
    save_engine: FilePath | None = None,
    diagnosis: bool = True,
) -> CheckResult:
    """Find out which releases run your ONNX files or your torch module correctly, as ``trtmatrix check`` does.

    A model that fails gives a result whose ``ok`` is False. Raises `InputError` for a bad file or argument.
    """
    target_options, stage = _target_options(targets, frontends, settings, plugins), _stage(require)
    folder = None if save_engine is None else Path(save_engine)
    sizes, exports = _sizes(shapes, min_shapes, opt_shapes, max_shapes), (_listed(exporters), _opsets(opsets))
    with _model_files(models, inputs) as (paths, files), _session(jobs, memory, time_budget) as session:
        options = FileOptions(*sizes, files, trtexec, precision, rtol, timeout, *exports)
        return check_workflow.check(
            session,
            paths,
            options,
            target_options,
            Path(out),
            require=stage,
            fresh=fresh,
            save_engine=folder,
            with_diagnosis=diagnosis,
        )


def upgrade(
    models: Models = (),
    inputs: Inputs = (),
    *,
    from_target: str,
    to_target: str,
    shapes: Shapes | Sequence[Shapes] = (),
    min_shapes: Shapes | None = None,
    opt_shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
    exporters: str | Sequence[str] = (),
    opsets: int | Sequence[int] = (),
    trtexec: str | None = None,
    precision: str | None = None,
    rtol: float | None = None,
    timeout: float | None = None,
    frontend: str | None = None,
    settings: Mapping[str, Any] | None = None,
    plugins: FilePath | Sequence[FilePath] = (),
    latency: bool = False,
    require: str = "compare",
    fresh: bool = False,
    jobs: int | None = None,
    memory: str | None = None,
    time_budget: float | None = None,
    out: FilePath = "trtmatrix-private",
    diagnosis: bool = True,
) -> UpgradeResult:
    """Find out what breaks and what is fixed between two targets, as ``trtmatrix upgrade`` does.

    A regression gives a result whose ``ok`` is False. Raises `InputError` for a bad file or argument.
    """
    target_options, stage = _target_options((), frontend or (), settings, plugins), _stage(require)
    sizes, exports = _sizes(shapes, min_shapes, opt_shapes, max_shapes), (_listed(exporters), _opsets(opsets))
    with _model_files(models, inputs) as (paths, files), _session(jobs, memory, time_budget) as session:
        options = FileOptions(*sizes, files, trtexec, precision, rtol, timeout, *exports)
        names = from_target, to_target
        return upgrade_workflow.upgrade(
            session,
            paths,
            options,
            names,
            target_options,
            Path(out),
            require=stage,
            fresh=fresh,
            latency=latency,
            with_diagnosis=diagnosis,
        )


def fix(
    model: FilePath | Callable[..., Any],
    inputs: Inputs = (),
    *,
    output: FilePath,
    targets: str | Sequence[str] = (),
    allow: str | Sequence[str] = (),
    shapes: Shapes | Sequence[Shapes] = (),
    min_shapes: Shapes | None = None,
    opt_shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
    exporter: str | None = None,
    opset: int | None = None,
    trtexec: str | None = None,
    precision: str | None = None,
    rtol: float | None = None,
    timeout: float | None = None,
    frontends: str | Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    plugins: FilePath | Sequence[FilePath] = (),
    require: str = "compare",
    jobs: int | None = None,
    memory: str | None = None,
    time_budget: float | None = 1800,
) -> FixResult:
    """Write one file that works on all the targets, as ``trtmatrix fix`` does.

    If no repair is found, no file is written, and the result's ``output`` is None. Raises `InputError` for a bad file
    or argument, and `HostError` if no target can be used.
    """
    target_options, stage = _target_options(targets, frontends, settings, plugins), _stage(require)
    sizes, kinds = _sizes(shapes, min_shapes, opt_shapes, max_shapes), fix_workflow.parse_kinds(_listed(allow))
    _opsets(() if opset is None else opset)
    with _model_files(model, inputs) as (paths, files), _session(jobs, memory, time_budget) as session:
        if len(paths) != 1:
            raise InputError(f"fix takes one model, not {len(paths)}.")
        options = FileOptions(sizes[0] or None, *sizes[1:], files or None, trtexec, precision, rtol, timeout)
        request = ModelRequest(str(paths[0]), options, target_options, [exporter] if exporter else None, opset)
        return fix_workflow.fix(session, request, Path(output), kinds, require=stage)


def predict(models: FilePath | Sequence[FilePath], targets: str | Sequence[str] = ()) -> PredictResult:
    """Say which nodes are known to fail on which release, as ``trtmatrix predict`` does. It needs no TensorRT.

    Raises `InputError` for a bad file or argument.
    """
    with _session(1, None, None) as session:
        return predict_workflow.predict(session, [_path(each) for each in _listed(models)], _listed(targets))


def run(
    cases: str | Sequence[str] = (),
    *,
    targets: str | Sequence[str] = (),
    exporters: str | Sequence[str] = (),
    opsets: int | Sequence[int] = (),
    profile: str = "local",
    suite: str | None = None,
    frontends: str | Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    plugins: FilePath | Sequence[FilePath] = (),
    require: str | None = None,
    fresh: bool = False,
    fix: bool = False,
    jobs: int | None = None,
    memory: str | None = None,
    time_budget: float | None = None,
    out: FilePath = "reports",
) -> RunResult:
    """Export cases, run them on each target and store the results, as ``trtmatrix run`` does.

    An unexpected verdict gives a result whose ``ok`` is False. Raises `InputError` for a bad argument.
    """
    catalog, target_options = load_catalog(), _target_options(targets, frontends, settings, plugins)
    selection = select_models(catalog, profile, _listed(cases), _listed(exporters), _listed(opsets), suite)
    stage = None if require is None else _stage(require)
    plan = run_workflow.plan_run(catalog, selection, target_options, CellOptions(), require=stage, fresh=fresh)
    with _session(jobs, memory, time_budget) as session:
        return run_workflow.run(session, plan, Path(out), selection.problems, fix=fix)


def compare(
    model: FilePath,
    inputs: Sample | Sequence[Sample],
    outputs: Sample | Sequence[Sample],
    *,
    precision: str | None = None,
    rtol: float | None = None,
    memory: str | None = None,
) -> CompareResult:
    """Judge the outputs that an engine gave for these inputs, as ``trtmatrix compare`` does. It needs no GPU.

    `precision` is what the engine computes in. Raises `InputError` for a bad file or argument.
    """
    with _npz_files(inputs) as given, _npz_files(outputs) as produced, _session(1, memory, None) as session:
        return compare_workflow.compare(session, _path(model), given, produced, precision, rtol)


def load_results(out: FilePath = "reports", *, history: bool = False) -> pd.DataFrame:
    """Return the newest conclusive result of each cell in the store at `out`, with the columns of ``compat.json``.

    With `history`, return every stored result, oldest first. In both cases `status` follows today's case files.
    """
    from trtmatrix.knowledge.dataframes import results_frame

    store = open_results(Path(out))
    cases, private = store.cases() | load_corpus().files, {run.id for run in store.runs() if is_private(run)}
    rows = []
    for result in store.results() if history else store.latest().values():
        case = None if result.run in private else cases.get(result.case)  # A user's model may have a case's name.
        rows.append(cell_row(result, judge(result, case.expect if case else ()).status))
    return results_frame(rows)


def load_operator_support(out: FilePath = "reports") -> pd.DataFrame:
    """Return the support level of each ONNX operator on each target and GPU, as the report's operator pages show it."""
    from trtmatrix.knowledge.dataframes import operator_support_frame

    return operator_support_frame(open_results(Path(out)).results())


def _session(jobs: int | None, memory: str | None, time_budget: float | None) -> Session:
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}.")
    return Session(load_catalog(), jobs=jobs, memory=parse_size(memory), time_budget=time_budget)


def _listed(value: object) -> list[Any]:
    """Accept one value in place of a list of values."""
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _path(model: object) -> Path:
    if is_torch_module(model):
        raise InputError("A torch module goes alone, with its example inputs: check(module, (x,)).")
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"Give the path of an ONNX file, not a {type(model).__name__}.")
    return Path(model)


def _opsets(opsets: int | Sequence[int]) -> list[int]:
    if wrong := [each for each in _listed(opsets) if not isinstance(each, int) or each < 1]:
        raise InputError(f"opsets: {wrong[0]!r} is not an opset, such as 17.")
    return _listed(opsets)


def _stage(name: str) -> Stage:
    if name not in list(Stage):
        raise InputError(f"require: there is no stage '{name}'. {suggest(name, Stage)}")
    return Stage(name)


def _sizes(
    shapes: Shapes | Sequence[Shapes], *bounds: Shapes | None
) -> tuple[list[str], str | None, str | None, str | None]:
    """Return the first four fields of `FileOptions`."""
    smallest, usual, largest = (None if each is None else _shapes_text(each) for each in bounds)
    return [_shapes_text(each) for each in _listed(shapes)], smallest, usual, largest


def _shapes_text(shapes: Shapes) -> str:
    if isinstance(shapes, str):
        return shapes
    if not isinstance(shapes, Mapping):
        raise InputError('Give shapes by input name or axis name, such as {"x": (1, 3, 8, 8)} or {"batch": 1}.')
    return describe_shapes(
        {name: tuple(each) if isinstance(each, Iterable) else (each,) for name, each in shapes.items()}
    )


def _target_options(
    names: str | Sequence[str],
    frontends: str | Sequence[str],
    settings: Mapping[str, Any] | None,
    plugins: FilePath | Sequence[FilePath],
) -> TargetOptions:
    paths = [Path(each) for each in _listed(plugins)]
    return TargetOptions(_listed(names), _listed(frontends), list(setting_words(settings or {})), paths)


@contextmanager
def _model_files(models: Models, inputs: Inputs) -> Iterator[tuple[list[Path], list[Path]]]:
    """Give the paths of the models, and those of the samples."""
    if is_torch_module(models):
        with pickled_module(models, inputs) as path:
            yield [path], []
    else:
        paths = [_path(each) for each in _listed(models)]
        with _npz_files(inputs) as files:
            yield paths, files


@contextmanager
def _npz_files(samples: Sample | Sequence[Sample]) -> Iterator[list[Path]]:
    """Give a file for each sample. Arrays are written to temporary files, since a worker reads them."""
    import numpy as np

    from trtmatrix.graph.files import save_samples

    files = []
    with tempfiles.scratch() as folder:
        for number, sample in enumerate(_listed(samples), 1):
            if isinstance(sample, Mapping):
                arrays = {name: np.asarray(value) for name, value in sample.items()}
                if unusable := [name for name, array in arrays.items() if array.dtype.kind in "OSU"]:
                    raise InputError(f"The array '{unusable[0]}' does not hold numbers.")
                files += save_samples([arrays], folder / f"sample-{number}")
            elif isinstance(sample, str | os.PathLike):
                files.append(Path(sample))
            else:
                raise InputError('Give a sample as arrays by name, such as {"x": array}, or as a .npz file.')
        yield files

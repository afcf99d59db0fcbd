"""Inspects a user's torch module, and exports it to ONNX with the weights that it has."""

import contextlib
import hashlib
import importlib.util
import os
import sys
import traceback
import warnings
from typing import Any, Dict, Iterator, List, Sequence, Tuple

import torch

from . import channel, tensors
from .exporter import ExportReply, ExportStatus, ModuleInfo
from .modelfile import causes, is_user_file, module_files
from .module_io import UsageError
from .module_loader import describe_place, users_line
from .module_run import EagerRun, listed
from .module_samples import OptionError
from .torch_export import describe_failure, write_onnx

_OLDEST_OPSET = 7


def inspect_module(source: Dict[str, Any], options: Dict[str, Any]) -> ModuleInfo:
    """`source` holds the arguments of `ModuleLoader`."""
    try:
        run = EagerRun(source, options)
        reference_problem = run.reference_problem()
        if not reference_problem:
            run.compare_with_caller()
    except (Exception, SystemExit) as error:
        return _problem(error)
    has_dynamo = _release(torch.__version__) >= (2, 6)  # Earlier ones ignore some of the arguments.
    return ModuleInfo(
        state=run.state,
        sources=run.loader.digest(),
        libraries=_libraries_digest(),
        files=run.loader.files(),
        precision=run.precision(),
        profile=run.plan.profile,
        reference_problem=reference_problem,
        notes=list(run.notes()),
        opsets=_opsets(),
        has_dynamo=has_dynamo,
        has_onnxscript=importlib.util.find_spec("onnxscript") is not None,
    )


def export_module(source: Dict[str, Any], options: Dict[str, Any], opset: int, mode: str, folder: str) -> ExportReply:
    """Write ``model.onnx`` and ``eager.bin``, which holds the inputs and eager PyTorch's outputs."""
    try:
        run = EagerRun(source, options)
    except (Exception, SystemExit) as error:
        info = _problem(error)
        status = ExportStatus.MISSING_PACKAGE if info.lacks_package else ExportStatus.BROKEN_CASE
        return ExportReply(status, info.problem)
    varied = run.varied() if mode == "torchscript" else None
    reply = ExportReply(ExportStatus.DONE, state=run.state)

    channel.enter("export")
    try:
        with _traced_constants() as places:
            inputs = run.inputs(run.plan.traced)
            write_onnx(run.flat.exportable(), inputs, list(run.outputs[0]), run.plan.axes, opset, mode, folder)
    except Exception as error:
        (status, message), line = describe_failure(error), users_line(error)
        reply = reply._replace(status=status, message=message, notes=["Raised at " + line] if line else [])
    else:
        pairs = [*zip(run.samples, run.outputs), *([varied] if varied and places else [])]
        with open(os.path.join(folder, "eager.bin"), "wb") as stream:
            samples, outputs = ([tensors.write(stream, each) for each in group] for group in zip(*pairs))
        reply = reply._replace(samples=samples, outputs=outputs, notes=_tracer_notes(places, bool(varied)))
    # Some files are imported only during an export.
    return reply._replace(sources=run.loader.imported_files())


@contextlib.contextmanager
def _traced_constants() -> Iterator[List[Tuple[str, int]]]:
    """Collect each file and line where the tracer turns a tensor into a Python value, as in ``if x.sum() > 0``."""
    places: List[Tuple[str, int]] = []
    with warnings.catch_warnings():
        warnings.simplefilter("default", torch.jit.TracerWarning)
        show = warnings.showwarning

        def note(message: Any, category: Any, filename: str, lineno: int, *more: Any) -> None:
            if str(message).startswith("Converting a tensor to"):
                places.append((filename, lineno))
            show(message, category, filename, lineno, *more)

        warnings.showwarning = note  # type: ignore[assignment]
        yield places


def _tracer_notes(places: List[Tuple[str, int]], is_varied: bool) -> List[str]:
    """Libraries mostly compare sizes in this way, so only the user's lines are named."""
    own = list(dict.fromkeys(describe_place(path, line) for path, line in places if is_user_file(path)))
    where = f" at {listed(own)}" if own else ""
    if places and is_varied:
        return [f"The tracer made a constant of a tensor{where}, so the last sample has other values."]
    return [f"The tracer made a constant of a tensor{where}, so the file may not suit other inputs."] if own else []


def _problem(error: BaseException) -> ModuleInfo:
    channel.log(traceback.format_exc())
    text = str(error) if isinstance(error, (UsageError, OptionError)) else channel.describe(error)
    line = users_line(error)
    return ModuleInfo(
        problem=text.rstrip(".") + (f" (at {line})" if line else ""),
        lacks_package=any(isinstance(cause, ModuleNotFoundError) for cause in causes(error)),
    )


def _libraries_digest() -> str:
    """Fingerprint the installed distributions, and the files imported from them, which people do edit by hand."""
    folders = [folder for folder in sys.path if os.path.isdir(folder) and not is_user_file(folder)]
    distributions = sorted(name for folder in folders for name in os.listdir(folder) if name.endswith("-info"))
    times = sorted((path, os.stat(path).st_mtime_ns) for path in module_files().values() if not is_user_file(path))
    return hashlib.sha256(ascii((distributions, times)).encode()).hexdigest()


def _release(version: str) -> Tuple[int, ...]:
    return tuple(int(part) for part in str(version).split(".")[:2])


def _opsets() -> Dict[str, Sequence[int]]:
    """Return the oldest and the newest opset that each mode can be asked for, where that is known."""
    opsets: Dict[str, Sequence[int]] = {}
    if _newest_torchscript_opset():
        opsets["torchscript"] = [_OLDEST_OPSET, _newest_torchscript_opset()]
    if "onnx" in sys.modules:
        # Before 2.9 there is no translation below opset 18, and before 2.8 none above it.
        release, newest = _release(torch.__version__), sys.modules["onnx"].defs.onnx_opset_version()
        opsets["dynamo"] = [_OLDEST_OPSET if release >= (2, 9) else 18, newest if release >= (2, 8) else 18]
    return opsets


def _newest_torchscript_opset() -> int:
    for module, name in (
        ("_constants", "ONNX_TORCHSCRIPT_EXPORTER_MAX_OPSET"),
        ("_constants", "ONNX_MAX_OPSET"),
        ("_constants", "onnx_main_opset"),
        ("symbolic_helper", "_onnx_main_opset"),
    ):
        with contextlib.suppress(ImportError, AttributeError):
            return int(getattr(importlib.import_module("torch.onnx." + module), name))
    return 0

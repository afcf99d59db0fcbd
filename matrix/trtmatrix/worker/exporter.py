"""The requests that an exporter's worker answers.

The main process imports this module to refer to its functions, so torch and numpy are imported inside them.
"""

import contextlib
import importlib
import inspect
import json
import os
import platform
from enum import Enum
from typing import Any, Callable, Dict, NamedTuple, Sequence

from . import channel
from .supervisor import die_with_parent, exit_like_child, exit_status

_DYNAMO_MODULES = (
    "torch._dynamo",
    "onnxscript.function_libs.torch_lib.ops",
    "onnxscript.optimizer",
    "torch.onnx._internal.exporter._compat",
)


class ExporterInfo(NamedTuple):
    """The reply to `identify`. JSON carries a reply as a list of its fields."""

    versions: Dict[str, str]
    #: Why this torch cannot export in the requested mode. Empty if it can.
    problem: str = ""


class ExportStatus(str, Enum):
    """How an export ended. Compare it with ``==``, since JSON turns it into a plain string."""

    DONE = "done"
    #: `torch.onnx.export` raised.
    REJECTED = "rejected"
    #: The case's own code raised.
    BROKEN_CASE = "broken-case"
    #: The model or the exporter needs a package that the environment lacks.
    MISSING_PACKAGE = "missing-package"


class ExportReply(NamedTuple):
    """The reply to `export`."""

    status: ExportStatus
    message: str = ""
    #: Where the tensors of each sample are in ``eager.bin``, by name.
    samples: Sequence[Dict[str, Any]] = ()
    outputs: Sequence[Dict[str, Any]] = ()
    #: The outputs for one sample from another seed, which show whether the outputs depend on the inputs.
    other_outputs: Sequence[Dict[str, Any]] = ()
    #: The files that the case imported.
    sources: Sequence[str] = ()
    #: Sentences for the user.
    notes: Sequence[str] = ()
    #: For a user's module, `ModuleInfo.state` at the time of this export.
    state: str = ""


class ModuleInfo(NamedTuple):
    """The reply to `inspect_module`."""

    #: Why the module cannot be checked, with the user's line if there is one. Then the other fields say nothing.
    problem: str = ""
    #: Whether that is a package which the environment lacks.
    lacks_package: bool = False
    #: Fingerprints: of the weights, the inputs and the outputs; of the user's code with the files and variables that
    #: it read; and of the installed packages.
    state: str = ""
    sources: str = ""
    libraries: str = ""
    #: The user's other files that it imported or read.
    files: Sequence[str] = ()
    #: A `Precision`: int8 if it is quantized, or else the coarsest type of its parameters and inputs.
    precision: Any = "fp32"
    #: The optimization profile, by input. Empty unless a range of sizes was asked for.
    profile: Dict[str, Dict[str, Sequence[int]]] = {}
    #: Why its outputs cannot serve as a reference. Empty if they can.
    reference_problem: str = ""
    #: Sentences about its inputs and outputs.
    notes: Sequence[str] = ()
    #: By mode, the oldest and the newest opset that this torch can be asked for, where that is known.
    opsets: Dict[str, Sequence[int]] = {}
    has_dynamo: bool = False
    has_onnxscript: bool = False


def identify(mode: str) -> ExporterInfo:
    """Return the versions that are installed. The imports made here are inherited by each export's process."""
    import numpy as np
    import torch

    versions = {"python": platform.python_version(), "numpy": np.__version__, "torch": str(torch.__version__)}
    if mode == "dynamo":
        if "dynamo" not in inspect.signature(torch.onnx.export).parameters:
            return ExporterInfo(versions, f"torch {torch.__version__} has no dynamo exporter")
        importlib.import_module("torch._dynamo")
        versions["onnxscript"] = importlib.import_module("onnxscript").__version__
    for name in ("onnx", "torchvision"):
        try:
            versions[name] = importlib.import_module(name).__version__
        except ModuleNotFoundError as missing:
            if missing.name != name:
                raise
    return ExporterInfo(versions)


def installed_versions(names: Sequence[str]) -> Dict[str, str]:
    """Return the version of each of these distributions that is installed. It needs Python 3.8."""
    metadata = importlib.import_module("importlib.metadata")
    versions = {}
    for name in names:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def export(**request: Any) -> ExportReply:
    """Export a case."""
    from .torch_export import export_case

    return _export_in_fork(export_case, request)


def inspect_module(**request: Any) -> ModuleInfo:
    """Load a user's module and run it, without exporting it."""
    from . import module_export

    event = _in_fork(module_export.inspect_module, request)
    return ModuleInfo(*event["value"]) if event["event"] == "reply" else ModuleInfo(problem=event["message"])


def export_module(**request: Any) -> ExportReply:
    """Export a user's module."""
    from . import module_export

    # Imported before the fork, so that only the first export waits for them. The export itself reports a failure.
    for name in _DYNAMO_MODULES if request["mode"] == "dynamo" else ():
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    return _export_in_fork(module_export.export_module, request)


def _export_in_fork(function: Callable[..., ExportReply], request: Dict[str, Any]) -> ExportReply:
    event = _in_fork(function, request)
    if event["event"] == "reply":
        return ExportReply(*event["value"])
    return ExportReply(ExportStatus.BROKEN_CASE, event["message"])


def _in_fork(function: Callable[..., Any], request: Dict[str, Any]) -> Any:
    """Answer in a forked process. Models and failed exports leave global state in torch, such as symbolics."""
    path = os.path.abspath("reply.json")  # The child may change its directory.
    child = os.fork()
    if child == 0:
        try:
            die_with_parent()
            event = channel.answer(function, request)
            with open(path, "w") as stream:
                json.dump(event, stream)
            channel.send({"event": "flushed"})
            os._exit(0)
        finally:
            os._exit(1)
    status = exit_status(os.waitpid(child, 0)[1])
    if status != 0 or not os.path.exists(path):
        exit_like_child(status)
    with open(path) as stream:
        event = json.load(stream)
    os.remove(path)
    return event

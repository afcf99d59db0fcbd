"""The requests that an exporter's worker answers.

The main process imports this module to refer to its functions, so torch and numpy are imported inside them.
"""

import importlib
import inspect
import json
import os
import platform
from enum import Enum
from typing import Any, Dict, NamedTuple, Sequence

from . import channel
from .supervisor import die_with_parent, exit_like_child, exit_status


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


def export(**request: Any) -> ExportReply:
    """Export in a forked process. Cases and failed exports leave global state in torch, such as symbolics."""
    from .torch_export import export_case

    child = os.fork()
    if child == 0:
        try:
            die_with_parent()
            event = channel.answer(export_case, request)
            with open("reply.json", "w") as stream:
                json.dump(event, stream)
            channel.send({"event": "flushed"})
            os._exit(0)
        finally:
            os._exit(1)
    status = exit_status(os.waitpid(child, 0)[1])
    if status != 0:
        exit_like_child(status)
    with open("reply.json") as stream:
        event = json.load(stream)
    return (
        ExportReply(*event["value"])
        if event["event"] == "reply"
        else ExportReply(ExportStatus.BROKEN_CASE, event["message"])
    )

"""The requests that an exporter's worker answers.

The main process imports this module to refer to its functions, so torch and numpy are imported inside them.
"""

import importlib
import inspect
import json
import os
import platform
from typing import Any, Dict

from . import channel
from .supervisor import die_with_parent, end_likewise, exit_status


def identify(mode: str) -> Dict[str, Any]:
    """Return the versions that are installed. The imports made here are inherited by each export's process."""
    import numpy as np
    import torch

    versions = {"python": platform.python_version(), "numpy": np.__version__, "torch": str(torch.__version__)}
    if mode == "dynamo":
        if "dynamo" not in inspect.signature(torch.onnx.export).parameters:
            return {"versions": versions, "absent": "torch {} has no dynamo exporter".format(torch.__version__)}
        importlib.import_module("torch._dynamo")
        versions["onnxscript"] = importlib.import_module("onnxscript").__version__
    for name in ("onnx", "torchvision"):
        try:
            versions[name] = importlib.import_module(name).__version__
        except ModuleNotFoundError as missing:
            if missing.name != name:
                raise
    return {"versions": versions}


def export(**request: Any) -> Dict[str, Any]:
    """Export in a process of its own. Cases and failed exports leave global state in torch, such as symbolics."""
    from .torch_export import export_case

    child = os.fork()
    if child == 0:
        try:
            die_with_parent()
            reply = channel.answer(export_case, request)
            with open("reply.json", "w") as stream:
                json.dump(reply, stream)
            channel.send({"event": "flushed"})
            os._exit(0)
        finally:
            os._exit(1)
    status = exit_status(os.waitpid(child, 0)[1])
    if status != 0:
        end_likewise(status)
    with open("reply.json") as stream:
        reply = json.load(stream)
    return dict(reply["value"]) if "value" in reply else {"broken_case": reply["message"]}

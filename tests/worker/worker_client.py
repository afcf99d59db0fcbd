"""Drives a real worker by hand, with graphs written in ONNX's text form."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from trtmatrix.config.entries import Target as TargetEntry
from trtmatrix.environments.base import HostOptions
from trtmatrix.environments.connection import Worker, WorkerReply
from trtmatrix.environments.interpreter import Interpreter
from trtmatrix.environments.run_control import RunControl
from trtmatrix.environments.venv import VirtualEnvironment
from trtmatrix.worker import tensors
from trtmatrix.worker.job import CellReply, Status, TargetInfo
from trtmatrix.worker.log_parser import find_logged_error
from trtmatrix.worker.target import identify, run_cell


def graph(text, opset=13):
    return onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["" : {opset}, "custom" : 1]> {text}')


@dataclass
class Cell:
    response: WorkerReply
    outputs: list[dict[str, np.ndarray]]

    @property
    def reply(self):
        assert self.response.ending == "reply", self.response.log
        return CellReply(*self.response.value)

    @property
    def rejection(self):
        """The message, if the model was rejected."""
        return self.reply.message if self.reply.status == Status.REJECTED else ""

    @property
    def skip_reason(self):
        """The message, if the cell is unsupported."""
        return self.reply.message if self.reply.status == Status.UNSUPPORTED else ""

    @property
    def cause(self):
        return find_logged_error(self.response.log, self.response.stage).message

    def output(self, name, sample=0):
        assert self.reply.outputs, (self.reply, self.response.log)
        return self.outputs[sample][name]


class Target:
    def __init__(self, python, frontend="python", plugins=(), env=None):
        entry = TargetEntry(name="under-test", interpreter=str(python), env=env or {})
        environment = python if isinstance(python, Interpreter) else Interpreter(entry, HostOptions(memory=4 << 30))
        self.worker = Worker(environment, RunControl())
        self.python, self.frontend = python, frontend
        found = self.worker.call(identify, 60, product=None, frontend=frontend, plugins=[*map(str, plugins)])
        assert found.ending == "reply", found.log
        self.identity = TargetInfo(*found.value)
        self.release = tuple(map(int, self.identity.version.split(".")[:2]))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.worker.close()

    def run(self, model, *samples, timeout=60, **changes):
        """Take a model, or the path of one, through the stages. The profile spans the samples."""
        folder = self.worker.scratch
        path = model if isinstance(model, Path) else folder / "model.onnx"
        if path is not model:
            onnx.save(model, path)
        body = onnx.load(path, load_external_data=False).graph
        with (folder / "inputs.bin").open("wb") as stream:
            slots = [tensors.write(stream, {k: tensors.from_array(v) for k, v in each.items()}) for each in samples]
        job = {
            "model": str(path),
            "fp16_model": None,
            "precision": "fp32",
            "settings": {},
            "ports": [_io_tensor(value, True) for value in body.input]
            + [_io_tensor(value, False) for value in body.output],
            "operators": sorted({node.op_type for node in body.node}),
            "profile": {name: _span([np.shape(each[name]) for each in samples]) for name in samples[0]},
            "tensors": str(folder / "inputs.bin"),
            "samples": slots,
            "feedback": {},
            "engine": str(folder / "model.engine"),
            "outputs": str(folder / "outputs.bin"),
            "build": True,
            "run": True,
            "latency": False,
        } | changes
        response = self.worker.call(run_cell, timeout, frontend=self.frontend, job=job)
        written = [tensors.read(job["outputs"], each) for each in CellReply(*response.value or ()).outputs]
        return Cell(response, [{name: tensors.to_array(value) for name, value in each.items()} for each in written])


def _io_tensor(value, is_input):
    kind = value.type.tensor_type
    return {
        "name": value.name,
        "dtype": onnx.TensorProto.DataType.Name(kind.elem_type).lower(),
        "shape": [size.dim_value if size.HasField("dim_value") else -1 for size in kind.shape.dim],
        "is_input": is_input,
    }


def _span(shapes):
    return {"min": np.min(shapes, 0).tolist(), "opt": list(shapes[0]), "max": np.max(shapes, 0).tolist()}


def installed(*requirements, python=""):
    """Return a virtual environment that holds these, from the cache if it has been made before."""
    entry = TargetEntry(name="under-test", pip=requirements, python=python)
    environment = VirtualEnvironment(entry, HostOptions(memory=4 << 30))
    environment.prepare(RunControl())
    return environment


def site_packages(environment):
    return next(environment.folder.glob("lib/*/site-packages"))

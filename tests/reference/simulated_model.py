"""Small models, and engines for them that are written in numpy and share no code with the simulation."""

import tempfile
from pathlib import Path

import numpy as np

from support import networks
from trtmatrix.config.case import CompareOptions
from trtmatrix.reference.allowances import simulate
from trtmatrix.reference.comparison import judge_outputs, rules_for, rules_with
from trtmatrix.reference.runtimes import run_reference


class Model:
    """A graph, its inputs and its reference at one precision."""

    def __init__(self, body, precision, inputs, outputs="float y", opset=17, compare=None, **weights):
        self.inputs = {name: np.asarray(value) for name, value in inputs.items()}
        kinds = {"float32": "float"}
        ports = [f"{kinds.get(x.dtype.name, x.dtype.name)}{list(x.shape) or ''} {n}" for n, x in self.inputs.items()]
        outputs = ", ".join(each.strip().replace(" ", "[] ") for each in outputs.split(","))
        self._precision, self._given = precision, CompareOptions(**compare or {})
        with tempfile.TemporaryDirectory() as folder:
            text = f"g ({', '.join(ports)}) => ({outputs}) {{ {body} }}"
            path = networks.write(Path(folder, "model.onnx"), text, opset, **weights)
            reference_run = run_reference("onnxruntime", path, [self.inputs], {})
            assert reference_run.outputs, reference_run.problem
            (self.expected,) = reference_run.outputs
            rules = rules_for(precision, self._given)
            self.simulation = simulate(path, [self.inputs], [self.expected], precision, rules, {})
        assert self.simulation.problem == ""

    @property
    def y(self):
        return self.expected["y"].copy()

    def judge(self, y=None, **outputs):
        actual = {name: np.asarray(value) for name, value in (outputs | {"y": y}).items()}
        rules = rules_with(self.simulation, self._precision, self._given)
        return judge_outputs([actual], [self.expected], self.simulation, rules)


class Engine:
    """Computes as a GPU of one precision may: in another order, with TF32 truncated and FP16 summed in FP16."""

    def __init__(self, precision):
        self._precision = precision

    def keep(self, x):
        with np.errstate(over="ignore"):
            return np.asarray(x, np.float16 if self._precision == "fp16" else np.float32).astype(np.float32)

    def matmul(self, a, b):
        a, b = self.keep(a), self.keep(b)
        if self._precision == "tf32":
            a, b = ((each.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32) for each in (a, b))
        total = 0
        for start in reversed(range(0, len(b), 16)):
            total = self.keep(total + a[..., start : start + 16] @ b[start : start + 16])
        return total


def normal(rng, *shape, scale=1.0):
    return (scale * rng.standard_normal(shape)).astype(np.float32)

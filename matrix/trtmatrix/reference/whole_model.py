"""Runs a model so that two forms of it can be compared, also if it has random or custom operators."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays
from trtmatrix.reference.evaluator import Evaluator, NodeError, Value, widen
from trtmatrix.reference.runtimes import Infer, load_runtime
from trtmatrix.worker import channel

_UNKNOWN = Value(...)


class RunError(Exception):
    """The model cannot run on these inputs."""

    def __init__(self, message: str, node: str | None = None, operator: str | None = None) -> None:
        super().__init__(message)
        self.node, self.operator = node, operator


class ModelRunner:
    """It uses ONNX Runtime where that can run the whole model, and otherwise runs one node at a time.

    Then a random operator gets values that depend only on its name. A custom operator is not run: its inputs are
    returned with the outputs, and the nodes after it are listed in `skipped`.
    """

    def __init__(self, path: Path, *, by_node: bool = False) -> None:
        self._path = path
        #: The outputs of the nodes that could not be run.
        self.skipped: set[str] = set()
        #: Why ONNX Runtime does not load the model, unless it only lacks a kernel.
        self.load_error = ""
        self._infer: Infer | None = None
        try:
            self._infer = None if by_node else load_runtime("onnxruntime", path)
        except MemoryError:
            raise
        except Exception as error:  # It has no base class for its errors.
            self.load_error = "" if "NOT_IMPLEMENTED" in str(error) else channel.describe(error)

    @property
    def is_whole(self) -> bool:
        return self._infer is not None

    def run(self, sample: Arrays) -> Arrays:
        """The elements of a sequence come back as ``NAME[0]``, ``NAME[1]`` and so on. Raises RunError."""
        failure = ""
        if self._infer is not None:
            try:
                return _flattened(self._infer(sample))
            except MemoryError:
                raise
            except Exception as error:
                is_plain = all(value.dtype.isbuiltin == 1 for value in sample.values())
                failure = channel.describe(error) if is_plain and "numpy" not in str(error).lower() else ""
        if failure:
            raise RunError(failure)
        return self._run_by_node(sample)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self._path)

    def _run_by_node(self, sample: Arrays) -> Arrays:
        found: dict[str, Any] = {}

        def step(node: ir.Node, operands: list[Value]) -> list[Value]:
            name = node.outputs[0].name or ""
            if not any(each is _UNKNOWN for each in operands):
                try:
                    results = self._evaluator.compute(node, operands)
                    return [_seeded(node, results[0])] if node.op_type in queries.RANDOM_OPERATORS else results
                except NodeError:
                    if onnx.defs.has(node.op_type, node.domain):
                        raise
                found.update({f"input {at} of '{name}'": each.data for at, each in enumerate(operands)})
            self.skipped.update(value.name or "" for value in node.outputs)
            return [_UNKNOWN] * len(node.outputs)

        try:
            outputs = self._evaluator.run({name: widen(array) for name, array in sample.items()}, step)
        except NodeError as error:
            raise RunError(str(error), error.node, error.operator) from None
        except MemoryError:
            raise
        except Exception as error:  # Such as an If whose condition comes from a custom operator.
            raise RunError(channel.describe(error)) from None
        return _flattened(found | {name: value.data for name, value in outputs.items() if value is not _UNKNOWN})


def _seeded(node: ir.Node, value: Value) -> Value:
    random = np.random.default_rng(zlib.crc32((node.outputs[0].name or "").encode()))
    draw = random.standard_normal if "Normal" in node.op_type else random.random
    return value._replace(data=np.asarray(draw(value.data.shape), value.data.dtype))


def _flattened(outputs: Mapping[str, Any]) -> Arrays:
    arrays: Arrays = {}
    for name, value in outputs.items():
        if isinstance(value, list | dict):
            items = enumerate(value) if isinstance(value, list) else value.items()
            arrays |= _flattened({f"{name}[{key}]": each for key, each in items})
        elif value is not None:
            arrays[name] = np.asarray(value)
    return arrays

"""Reads the node tests of the installed onnx."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto

from trtmatrix.config.case import CompareOptions
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays, has_raw_form
from trtmatrix.graph.single_node import only_node
from trtmatrix.reference.comparison import DEFAULTS


@dataclass(frozen=True)
class NodeTest:
    name: str
    model: ModelProto
    #: None if an input or output is a string, sequence or optional, which no engine can be given.
    inputs: Arrays | None
    outputs: Arrays | None
    #: The relative tolerance that ONNX itself allows.
    rtol: float = 1e-3

    @property
    def node(self) -> NodeProto | None:
        """The node under test. A decomposition, or any other graph of several nodes, tests no single operator."""
        return None if "_expanded" in self.name else only_node(self.model)

    @property
    def is_random(self) -> bool:
        """Whether its expected outputs depend on one implementation's random numbers."""
        return bool(queries.random_operators(self.model)) or queries.has_active_dropout(self.model, self.inputs or {})

    @property
    def rules(self) -> CompareOptions:
        """Our tolerance for the test's types, or ONNX's own where that is looser."""
        rtol = self.rtol if self.rtol > DEFAULTS[queries.own_precision(self.model)].rtol else None
        # ONNX gives the selected boxes no order. Its tests list them by class, and TensorRT by score.
        is_unordered = self.node is not None and self.node.op_type == "NonMaxSuppression"
        return CompareOptions(rtol=rtol, sets=(tuple(queries.output_types(self.model)),) if is_unordered else ())


def load_node_tests() -> Iterator[NodeTest]:
    """This takes seconds: onnx computes every test's outputs as it is imported."""
    with warnings.catch_warnings(action="ignore"):  # The tests overflow and divide by zero on purpose.
        from onnx.backend.test.loader import load_model_tests

        found = load_model_tests(kind="node")
    for test in sorted(found, key=lambda each: each.name):
        assert test.model is not None and test.data_sets
        given, wanted = test.data_sets[0]
        inputs, outputs = _arrays(queries.real_inputs(test.model), given), _arrays(test.model.graph.output, wanted)
        if inputs is None or outputs is None:
            inputs = outputs = None
        yield NodeTest(test.name, test.model, inputs, outputs, test.rtol)


def _arrays(ports: Sequence[ValueInfoProto], values: Sequence[Any]) -> Arrays | None:
    values = [onnx.numpy_helper.to_array(value) if isinstance(value, TensorProto) else value for value in values]
    if not all(port.type.HasField("tensor_type") for port in ports) or not all(map(has_raw_form, values)):
        return None
    return {port.name: np.asarray(value) for port, value in zip(ports, values, strict=True)}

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
        """The node under test. A decomposition, or any other graph of several nodes, speaks for no one operator."""
        nodes = [node for node in self.model.graph.node if node.op_type != "Constant"] or self.model.graph.node
        return nodes[0] if len(nodes) == 1 and "_expanded" not in self.name else None

    @property
    def is_random(self) -> bool:
        """Whether its expected outputs are just one draw of one generator."""
        return any(
            node.op_type in queries.RANDOM_OPERATORS or self._drops_out(node) for node in queries.all_nodes(self.model)
        )

    @property
    def rules(self) -> CompareOptions:
        """Our tolerance for the test's types, or ONNX's own where that is looser."""
        rtol = self.rtol if self.rtol > DEFAULTS[queries.own_precision(self.model)].rtol else None
        # ONNX gives the selected boxes no order. Its tests list them by class, and TensorRT by score.
        is_unordered = self.node is not None and self.node.op_type == "NonMaxSuppression"
        return CompareOptions(rtol=rtol, sets=((self.model.graph.output[0].name,),) if is_unordered else ())

    def _drops_out(self, node: NodeProto) -> bool:
        if node.op_type != "Dropout" or len(node.input) < 3 or not node.input[2]:
            return False
        ratio, training = ((self.inputs or {}).get(name, True) for name in node.input[1:])
        return bool(training) and bool(ratio)


def load_node_tests() -> Iterator[NodeTest]:
    """This takes seconds: onnx works out every test's outputs as it is imported."""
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

"""Decides whether a generated graph is valid, and what its correct outputs are. It runs in the ONNX worker.

A runtime can be wrong. So there is no reference where the two runtimes disagree, or where only onnx.reference runs.
"""

from __future__ import annotations

import copy
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, numpy_helper

from trtmatrix.config.case import CompareOptions
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays, is_exact, numpy_type, widened
from trtmatrix.graph.files import write_graph
from trtmatrix.graph.node_features import NodeFeatures, features_of_nodes
from trtmatrix.reference.comparison import compare, loosest
from trtmatrix.reference.runtimes import Runtime, run_reference
from trtmatrix.sources.generated.build import GeneratedGraph
from trtmatrix.sources.generated.choices import UnfitError

_WIDER_FLOATS, _WIDER_INTEGERS = (TensorProto.FLOAT,), (TensorProto.INT64, TensorProto.INT32, TensorProto.FLOAT)
#: onnx.reference ignores some attributes and inputs of these, or the meaning that they had before opset 13.
_INCOMPLETE_IN_REFERENCE = {"BatchNormalization", "GRU", "LSTM", "RNN", "Loop", "Softmax", "LogSoftmax", "Hardmax"}
#: A stable graph keeps its outputs when each input changes by this fraction.
_PERTURBATION = 2e-4
_LARGEST_OUTPUT = 1e4


class Reference(NamedTuple):
    #: For each sample. None if there is none.
    outputs: list[Arrays] | None
    #: Why there is none.
    problem: str = ""
    #: False if the outputs rest on ONNX Runtime alone.
    is_confirmed: bool = False


def check_graph(graph: GeneratedGraph, path: Path, runtimes: Sequence[Runtime], *, may_widen: bool) -> Reference:
    """Write the model to `path`, and find its reference. Raises UnfitError if it may be invalid.

    With `may_widen`, ONNX Runtime computes in a wider type where it has no kernel for a type.
    """
    model = graph.model
    write_graph(model, path)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        runs = {runtime: _outputs(runtime, graph, path, may_widen) for runtime in runtimes}
    results = [outputs for outputs in runs.values() if outputs is not None]
    if not results:
        raise UnfitError("no reference runtime can run it")
    _declare_outputs(model, results[0])
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise UnfitError(str(error)) from None
    write_graph(model, path)
    if "LpPool" in queries.operators(model) and any(map(_has_unclear_size, features_of_nodes(copy.deepcopy(model)))):
        raise UnfitError("the specification's formula and its shape inference give other sizes for this LpPool")
    if not graph.is_defined:
        return Reference(None, "the specification does not define its values")
    if runs.get("onnxruntime") is None:
        return Reference(None, "only onnx.reference can run it")
    disagree = compare(results[-1], results[0], queries.own_precision(model), CompareOptions()).problem
    if disagree and _INCOMPLETE_IN_REFERENCE.isdisjoint(queries.operators(model)):
        return Reference(None, "the two reference runtimes disagree")
    if not all(np.isfinite(widened(each)).all() for outputs in results[0] for each in outputs.values()):
        return Reference(None, "an output is NaN or infinite")
    return Reference(results[0], is_confirmed=len(results) > 1 and not disagree)


def _has_unclear_size(node: NodeFeatures) -> bool:
    """Only for the other pooling operators does the specification drop a window that starts after the input."""
    return node.operator == "LpPool" and node.features.get("the last window") == "past the input"


def instability(graph: GeneratedGraph, path: Path, expected: list[Arrays]) -> str:
    """Return why a correct engine might give other outputs than `expected`, or nothing."""
    if any(np.abs(widened(each)).max(initial=0) > _LARGEST_OUTPUT for outputs in expected for each in outputs.values()):
        return "an output is very large"
    rng = np.random.RandomState(0)

    def perturbed(values: np.ndarray) -> np.ndarray:
        step = 0 if is_exact(values) else _PERTURBATION * (8 if values.dtype.itemsize < 4 else 1)
        return (
            np.asarray(values * (1 + step * rng.choice([-1, 1], values.shape))).astype(values.dtype) if step else values
        )

    moved = graph._replace(
        samples=[{name: perturbed(each) for name, each in sample.items()} for sample in graph.samples]
    )
    outputs, precision = _outputs("onnxruntime", moved, path), loosest("tf32", queries.own_precision(graph.model))
    is_stable = outputs is not None and not compare(outputs, expected, precision, CompareOptions()).problem
    return "" if is_stable else "a tiny change of its inputs changes an output"


def _outputs(runtime: Runtime, graph: GeneratedGraph, path: Path, may_widen: bool = False) -> list[Arrays] | None:
    """Return the runtime's outputs in the declared types, or None if it cannot run the graph."""
    outputs = run_reference(runtime, path, graph.samples, {}).outputs
    if outputs is None and runtime == "onnxruntime" and may_widen:
        outputs = _outputs_in_wider_type(graph, path.with_name("wider.onnx"))
    types = {name: numpy_type(kind) for name, kind in queries.output_types(graph.model).items() if kind}
    return outputs and [
        {name: each.astype(types.get(name, each.dtype)) for name, each in run.items()} for run in outputs
    ]


def _outputs_in_wider_type(graph: GeneratedGraph, path: Path) -> list[Arrays] | None:
    tensors = [*graph.samples[0].values(), *map(numpy_helper.to_array, graph.model.graph.initializer)]
    wider = {each.dtype: _WIDER_INTEGERS if is_exact(each) else _WIDER_FLOATS for each in tensors}
    for narrow, wide in ((narrow, wide) for narrow, types in wider.items() for wide in types):
        model, kind = copy.deepcopy(graph.model), numpy_type(wide)
        for value in model.graph.input:
            if numpy_type(value.type.tensor_type.elem_type) == narrow:
                value.type.tensor_type.elem_type = wide
        for value in model.graph.output:
            value.ClearField("type")
        for tensor in model.graph.initializer:
            if (values := numpy_helper.to_array(tensor)).dtype == narrow:
                tensor.CopyFrom(numpy_helper.from_array(values.astype(kind), tensor.name))
        samples = [
            {name: x.astype(kind) if x.dtype == narrow else x for name, x in each.items()} for each in graph.samples
        ]
        write_graph(model, path)
        outputs = run_reference("onnxruntime", path, samples, {}).outputs
        path.unlink()
        if outputs is not None:
            return outputs
    return None


def _declare_outputs(model: ModelProto, outputs: list[Arrays]) -> None:
    """Give a rank to each output that shape inference left without one. A runtime must confirm the other shapes."""
    for value in model.graph.output:
        tensor, arrays = value.type.tensor_type, [each[value.name] for each in outputs]
        if not tensor.HasField("shape"):
            kind = onnx.helper.np_dtype_to_tensor_dtype(arrays[0].dtype)
            value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, kind, [None] * arrays[0].ndim))
        sizes = [axis.dim_value if axis.HasField("dim_value") else None for axis in value.type.tensor_type.shape.dim]
        for array in arrays:
            if array.ndim != len(sizes) or any(
                size not in (None, real) for size, real in zip(sizes, array.shape, strict=True)
            ):
                raise UnfitError(f"shape inference gives {sizes} for '{value.name}', and a runtime gives {array.shape}")

"""Converts a graph to FP16. Strongly typed releases need that to build an FP16 engine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, numpy_helper

from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Array
from trtmatrix.worker import channel
from trtmatrix.worker.tolerance import FP16_MAX

#: A constant of at most this many values is a parameter, such as an epsilon. Among weights, tiny values are routine.
_PARAMETER_SIZE = 4
_CHANGES_NAMED = 3


class Conversion(NamedTuple):
    #: Why there is no equivalent FP16 graph, as a clause. Empty if there is one.
    problem: str = ""
    #: The constants that were changed by more than rounding, in words. Empty if there are none.
    changes: str = ""

    @property
    def notes(self) -> list[str]:
        notes = [f"For strongly typed releases, trtmatrix converts the graph to FP16. That changed {self.changes}."]
        return notes * bool(self.changes) + [f"Strongly typed releases are skipped: {self.problem}."] * bool(
            self.problem
        )


def write_fp16_model(source: Path, destination: Path) -> Conversion:
    """Write the model with FP16 arithmetic, and with its inputs and outputs unchanged."""
    from onnxruntime.transformers import float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    try:
        has_external_data = bool(queries.external_files(queries.load_graph(source)))
        model = queries.load_with_weights(source)
        extremes = dict(_extremes(model))
        model = float16.convert_float_to_float16(model, keep_io_types=True, disable_shape_infer=has_external_data)
        OnnxModel.graph_topological_sort(model.graph, is_deterministic=True)  # It appends its casts at the end.
        changes = _describe_changes(extremes, model)
        location = destination.name + ".data"
        onnx.save(model, destination, "protobuf", save_as_external_data=has_external_data, location=location)
        onnx.checker.check_model(destination, full_check=True)
    except OSError:
        raise
    except Exception as error:  # The converter raises all kinds. A broken conversion must never reach TensorRT.
        destination.unlink(missing_ok=True)
        return Conversion(f"the graph could not be converted to FP16: {channel.describe(error)}")
    if queries.own_precision(model) != "fp16":
        return Conversion("the graph has no arithmetic that can be done in FP16")
    return Conversion(changes=changes)


def changed_constants(original: ModelProto, converted: ModelProto) -> str:
    """Name the constants that a conversion to FP16 changed by more than rounding."""
    return _describe_changes(dict(_extremes(original)), converted)


def _constants(model: ModelProto) -> dict[str, TensorProto]:
    fills = (node for node in queries.all_nodes(model) if node.op_type == "ConstantOfShape")
    return queries.constants(model) | {node.output[0]: each.t for node in fills for each in node.attribute}


def _extremes(model: ModelProto) -> Iterator[tuple[str, tuple[int, float]]]:
    """Yield each constant that FP16 cannot hold, with the position and the value of its worst element."""
    for name, tensor in _constants(model).items():
        if tensor.data_type == TensorProto.FLOAT and (values := numpy_helper.to_array(tensor).ravel()).size:
            size: Array = np.where(np.isfinite(values), np.abs(values), 0)
            tiny = np.flatnonzero((size > 0) & (size < 2.0**-24))
            if size.max() > FP16_MAX or (tiny.size and values.size <= _PARAMETER_SIZE):
                position = int(size.argmax() if size.max() > FP16_MAX else tiny[0])
                yield name, (position, float(values[position]))


def _describe_changes(extremes: dict[str, tuple[int, float]], converted: ModelProto) -> str:
    tensors = _constants(converted)
    names: defaultdict[str, list[str]] = defaultdict(list)
    for name, (position, value) in sorted(extremes.items(), key=lambda each: -abs(each[1][1])):
        if name in tensors and tensors[name].data_type == TensorProto.FLOAT16:
            names[f"{value:g} to {numpy_helper.to_array(tensors[name]).ravel()[position]:g}"].append(name)
    changes = [
        f"{change} in '{first}'" + f" and {len(others)} more" * bool(others)
        for change, (first, *others) in names.items()
    ]
    more = f", and {len(changes) - _CHANGES_NAMED} other values" if len(changes) > _CHANGES_NAMED else ""
    return ", ".join(changes[:_CHANGES_NAMED]) + more

"""Rewrites a node test as an exporter would have written it: parameters as constants, and an everyday opset."""

from __future__ import annotations

import copy
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import onnx
from onnx import AttributeProto, ModelProto, NodeProto
from onnx.defs import OpSchema

from trtmatrix.graph import queries
from trtmatrix.reference.comparison import compare
from trtmatrix.reference.runtimes import Runtime, run_reference
from trtmatrix.sources.onnx_suite.node_tests import NodeTest

#: What deployed models mostly have. A test that lies within or below this keeps its opset.
USUAL_OPSETS = range(13, 18)

#: Attribute values that an older opset has under another name.
_FORMER_NAMES = {("GridSample", b"linear"): b"bilinear", ("GridSample", b"cubic"): b"bicubic"}

#: Every test of these asks for further outputs, which serve only for training.
_FIRST_OUTPUT_ONLY = {"LayerNormalization"}


def with_constant_inputs(test: NodeTest, runtimes: Sequence[Runtime], scratch: Path) -> NodeTest | None:
    """Return None if the test is realistic as it stands, or if no rewriting can be shown to mean the same."""
    if test.node is None or test.inputs is None:
        return None
    frozen, own = _for_inference(_with_constants(test)), queries.opset_of(test.model) or 0
    for opset in range(USUAL_OPSETS[0], own) if own > USUAL_OPSETS[-1] else ():
        older = _at_opset(frozen, own, opset)
        if older is not None and _is_valid(older) and (test.is_random or _agrees(older, test, runtimes, scratch)):
            return older
    # Making an input constant or dropping an output cannot change what the node means, so no runtime need be asked.
    return frozen if frozen is not test and _is_valid(frozen) else None


def _with_constants(test: NodeTest) -> NodeTest:
    node = test.node
    assert node is not None and test.inputs is not None
    schema = _schema(node, next(each.version for each in test.model.opset_import if each.domain == node.domain))
    roles = zip(node.input, schema.inputs if schema else (), strict=False)
    names = [name for name, role in roles if name in test.inputs and is_parameter(node.op_type, role.name)]
    if not names:
        return test
    model = copy.deepcopy(test.model)
    model.ir_version = max(model.ir_version, 4)  # Before that, an initializer had to be an input too.
    for value in [value for value in model.graph.input if value.name in names]:
        model.graph.input.remove(value)
        model.graph.initializer.append(onnx.numpy_helper.from_array(test.inputs[value.name], value.name))
    return replace(test, model=model, inputs={name: value for name, value in test.inputs.items() if name not in names})


def _for_inference(test: NodeTest) -> NodeTest:
    assert test.node is not None and test.outputs is not None
    if test.node.op_type not in _FIRST_OUTPUT_ONLY or len(test.node.output) == 1:
        return test
    kept = test.node.output[0]
    trimmed = replace(test, model=copy.deepcopy(test.model), outputs={kept: test.outputs[kept]})
    assert trimmed.node is not None
    del trimmed.node.output[1:], trimmed.model.graph.output[1:]
    return trimmed


def _at_opset(test: NodeTest, own: int, opset: int) -> NodeTest | None:
    """Return None if that opset has no words for the node."""
    assert test.node is not None
    new, old = _schema(test.node, own), _schema(test.node, opset)
    if test.node.domain or new is None or old is None or old.deprecated:
        return None
    if old.name == "GridSample" and opset < 20 and any(each.ndim != 4 for each in (test.inputs or {}).values()):
        return None  # Volumes came with opset 20, which neither the checker nor ONNX Runtime enforces.
    older = replace(test, model=copy.deepcopy(test.model))
    node = older.node
    assert node is not None
    for each in older.model.opset_import:
        each.version = opset if each.domain in queries.STANDARD_DOMAINS else each.version
    older.model.ir_version = queries.ir_version_for(opset)
    if not all(_carry_back(node, attribute, new, old) for attribute in list(node.attribute)):
        return None
    _turn_inputs_into_attributes(older.model, node, new, old)
    return older


def _carry_back(node: NodeProto, attribute: AttributeProto, new: OpSchema, old: OpSchema) -> bool:
    """Reword or drop the attribute for the `old` schema, and say whether that could be done."""
    name, value = attribute.name, onnx.helper.get_attribute_value(attribute)
    if name not in old.attributes:
        node.attribute.remove(attribute)
        default = new.attributes[name].default_value
        # Split once took the number of parts from the number of outputs.
        return name == "num_outputs" or bool(default.type and onnx.helper.get_attribute_value(default) == value)
    if attribute.type != AttributeProto.STRING or _documents(old, name, value) or not _documents(new, name, value):
        return True
    attribute.s = _FORMER_NAMES.get((node.op_type, value), value)
    return (node.op_type, value) in _FORMER_NAMES


def _documents(schema: OpSchema, attribute: str, value: bytes) -> bool:
    """Only the prose says which modes an opset has. The checker and the runtimes take a newer one without a word."""
    prose = f"{schema.attributes[attribute].description} {schema.doc}"
    return bool(re.search(rf"\b{re.escape(value.decode())}\b", prose))


def _turn_inputs_into_attributes(model: ModelProto, node: NodeProto, new: OpSchema, old: OpSchema) -> None:
    """The last input, such as a reduction's `axes`, may once have been an attribute."""
    role = new.inputs[len(node.input) - 1].name if 0 < len(node.input) <= len(new.inputs) else None
    constant = next((each for each in model.graph.initializer if each.name in node.input[-1:]), None)
    if role in old.attributes and constant is not None:
        value = onnx.numpy_helper.to_array(constant)
        if value.size:
            node.attribute.append(onnx.helper.make_attribute(role, value.tolist()))
        del node.input[-1]
        model.graph.initializer.remove(constant)


def _is_valid(test: NodeTest) -> bool:
    try:
        onnx.checker.check_model(test.model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def _agrees(older: NodeTest, original: NodeTest, runtimes: Sequence[Runtime], scratch: Path) -> bool:
    """Take the word of the first runtime that has the operator, unless it gets the original wrong as well."""
    for runtime in runtimes:
        passes = _passes(older, runtime, scratch)
        if passes or (passes is False and _passes(original, runtime, scratch) is not False):
            return passes
    return False


def _passes(test: NodeTest, runtime: Runtime, scratch: Path) -> bool | None:
    """Return None if the runtime lacks the operator, a type or the opset."""
    assert test.inputs is not None and test.outputs is not None
    onnx.save(test.model, scratch, "protobuf")
    reference_run = run_reference(runtime, scratch, [test.inputs], {})
    if reference_run.outputs is None:
        return False if reference_run.failed_on_inputs else None
    return not compare(reference_run.outputs, [test.outputs], queries.own_precision(test.model), test.rules).problem


def _schema(node: NodeProto, opset: int) -> OpSchema | None:
    try:
        return onnx.defs.get_schema(node.op_type, opset, node.domain)
    except onnx.defs.SchemaError:
        return None


#: Whatever the operator.
_ANYWHERE = {
    *("axes", "axis", "shape", "size", "sizes", "scales", "roi", "pads", "constant_value", "split", "repeats"),
    *("starts", "ends", "steps", "image_shape", "block_shape", "output_shape", "target_type"),
    *("scale", "Scale", "bias", "weight", "weights", "slope", "w", "W"),
}

_BY_OPERATOR = {
    "BatchNormalization": {"B", "input_mean", "input_var"},
    "Clip": {"min", "max"},
    "ConstantOfShape": {"input"},
    "Conv": {"B"},
    "ConvTranspose": {"B"},
    "DeformConv": {"B"},
    "DFT": {"dft_length"},
    "Dropout": {"ratio", "training_mode"},
    "Gemm": {"B", "C"},
    "GRU": {"R", "B"},
    "InstanceNormalization": {"B"},
    "LayerNormalization": {"B"},
    "Loop": {"M", "cond"},
    "LSTM": {"R", "B", "P"},
    "MatMulInteger": {"B"},
    "MelWeightMatrix": {"num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz"},
    "NonMaxSuppression": {"max_output_boxes_per_class", "iou_threshold", "score_threshold"},
    "OneHot": {"depth", "values"},
    "QLinearConv": {"B"},
    "QLinearMatMul": {"b"},
    "Range": {"start", "limit", "delta"},
    "RNN": {"R", "B"},
    "STFT": {"frame_step", "window", "frame_length"},
    "TopK": {"K"},
    "Trilu": {"k"},
    "Unpack": {"count"},
}


def is_parameter(operator: str, role: str) -> bool:
    return role in _ANYWHERE or role in _BY_OPERATOR.get(operator, ()) or role.endswith(("_scale", "_zero_point"))

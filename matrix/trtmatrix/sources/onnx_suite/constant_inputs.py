"""Rewrites a node test as an exporter would have written it: parameters as constants, and a common opset."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trtmatrix.graph import queries, single_node
from trtmatrix.graph.files import write_graph
from trtmatrix.graph.single_node import lower_opset
from trtmatrix.graph.validate import checker_error
from trtmatrix.reference.comparison import compare
from trtmatrix.reference.runtimes import Runtime, run_reference
from trtmatrix.sources.onnx_suite.node_tests import NodeTest

#: What deployed models mostly have. A test that lies within or below this keeps its opset.
USUAL_OPSETS = range(13, 18)

#: Every test of these asks for further outputs, which serve only for training.
_FIRST_OUTPUT_ONLY = {"LayerNormalization"}


def with_constant_inputs(test: NodeTest, runtimes: Sequence[Runtime], scratch: Path) -> NodeTest | None:
    """Return None if the test needs no rewriting, or if no rewriting can be shown to be equivalent."""
    if test.node is None or test.inputs is None:
        return None
    frozen, own = _for_inference(_with_constants(test)), queries.opset_of(test.model) or 0
    for opset in range(USUAL_OPSETS[0], own) if own > USUAL_OPSETS[-1] else ():
        if (model := lower_opset(frozen.model, opset)) is not None:
            older = replace(frozen, model=model)
            if _is_valid(older) and (test.is_random or _agrees(older, test, runtimes, scratch)):
                return older
    # Making an input constant or dropping an output cannot change what the node means, so no runtime need be asked.
    return frozen if frozen is not test and _is_valid(frozen) else None


def _with_constants(test: NodeTest) -> NodeTest:
    assert test.node is not None and test.inputs is not None
    roles = single_node.input_roles(test.model, test.node)
    names = {name for name, role in roles if name in test.inputs and _is_parameter(test.node.op_type, role)}
    if not names:
        return test
    model = single_node.with_initializers(test.model, {name: test.inputs[name] for name in names})
    return replace(test, model=model, inputs={name: value for name, value in test.inputs.items() if name not in names})


def _for_inference(test: NodeTest) -> NodeTest:
    assert test.node is not None and test.outputs is not None
    if test.node.op_type not in _FIRST_OUTPUT_ONLY or len(test.outputs) == 1:
        return test
    kept = next(iter(test.outputs))
    return replace(test, model=single_node.with_first_output_only(test.model), outputs={kept: test.outputs[kept]})


def _is_valid(test: NodeTest) -> bool:
    return not checker_error(test.model, allow_newer=False)


def _agrees(older: NodeTest, original: NodeTest, runtimes: Sequence[Runtime], scratch: Path) -> bool:
    """Trust the first runtime that has the operator, unless it gets the original wrong as well."""
    for runtime in runtimes:
        passes = _passes(older, runtime, scratch)
        if passes or (passes is False and _passes(original, runtime, scratch) is not False):
            return passes
    return False


def _passes(test: NodeTest, runtime: Runtime, scratch: Path) -> bool | None:
    """Return None if the runtime lacks the operator, a type or the opset."""
    assert test.inputs is not None and test.outputs is not None
    write_graph(test.model, scratch)
    reference_run = run_reference(runtime, scratch, [test.inputs], {})
    if reference_run.outputs is None:
        return False if reference_run.failed_on_inputs else None
    return not compare(reference_run.outputs, [test.outputs], queries.own_precision(test.model), test.rules).problem


#: The inputs that exporters write as constants, by their names in the schema. These are parameters of any operator.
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


def _is_parameter(operator: str, role: str) -> bool:
    return role in _ANYWHERE or role in _BY_OPERATOR.get(operator, ()) or role.endswith(("_scale", "_zero_point"))

"""Applies a rewrite rule to a small model, and checks that the result computes the same."""

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
from onnx.reference import ReferenceEvaluator

from trtmatrix.graph import queries
from trtmatrix.graph.rewrites.apply import apply_rule, infer_shapes
from trtmatrix.graph.rewrites.rule import Context
from trtmatrix.reference.runtimes import session_options


def single_node(operator, inputs, *, constants=(), dynamic=(), outputs=1, opset=17, domain="", **attributes):
    """Return a model of one node. `inputs` are arrays by name, in order, and None stands for an omitted input.

    The inputs named in `constants` become weights, and those in `dynamic` get dynamic axes.
    """
    given = {name: np.asarray(value) for name, value in inputs.items() if value is not None}
    names = [f"y{number or ''}" for number in range(outputs)]
    node = onnx.helper.make_node(operator, [name * (name in given) for name in inputs], names, **attributes)
    node.domain = domain
    ports = [
        onnx.helper.make_tensor_value_info(
            name,
            onnx.helper.np_dtype_to_tensor_dtype(value.dtype),
            [f"{name}_{axis}" for axis in range(value.ndim)] if name in dynamic else value.shape,
        )
        for name, value in given.items()
        if name not in constants
    ]
    weights = [onnx.numpy_helper.from_array(given[name], name) for name in constants if name in given]
    graph = onnx.helper.make_graph([node], "g", ports, [onnx.ValueInfoProto(name=name) for name in names], weights)
    opsets = [onnx.helper.make_opsetid(name, version) for name, version in ({domain: 1} | {"": opset}).items()]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=queries.ir_version_for(opset))
    return onnx.shape_inference.infer_shapes(model)


def rewrite(model, rule, sample=None, operator=None):
    """Apply the rule to every node that suits it, or to those of `operator`. Also return why it does not apply."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    context = Context(ir.from_proto(copy), sample or {})
    infer_shapes(context.model)
    nodes = [node for node in context.model.graph.all_nodes() if rule.starts_from(node)]
    reasons = apply_rule(context, rule, [node for node in nodes if operator in (None, node.op_type)]).values()
    return context, "" if "" in reasons else next(iter(reasons), "no node has its operators")


def run(model, inputs, *, in_python=False):
    feeds = {each.name: np.asarray(inputs[each.name]) for each in queries.real_inputs(model)}
    if in_python:
        return ReferenceEvaluator(model).run(None, feeds)
    options = session_options()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_equivalent(model, rule, *samples, rtol=1e-4, atol=1e-5, in_python=False, operator=None):
    """Return the rewritten model. With `in_python`, onnx.reference runs both models in the place of ONNX Runtime."""
    context, reason = rewrite(model, rule, samples[0], operator)
    assert not reason, reason
    rewritten = ir.to_proto(context.model)
    assert [each.name for each in rewritten.graph.output] == [each.name for each in model.graph.output]
    onnx.shape_inference.infer_shapes(rewritten, check_type=True, strict_mode=True)
    for sample in samples:
        results = (run(each, sample, in_python=in_python) for each in (rewritten, model))
        for actual, expected in zip(*results, strict=True):
            np.testing.assert_allclose(actual, expected, rtol, atol, strict=True)
    return rewritten


def assert_refused(model, rule, sample=None, operator=None):
    """Return the reason. A rule that does not apply must leave the model as it was."""
    context, reason = rewrite(model, rule, sample, operator)
    assert reason
    assert queries.node_count(ir.to_proto(context.model)) == queries.node_count(model)
    return reason

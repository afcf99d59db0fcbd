"""Rules that move the whole model to the opset that every release reads correctly."""

from __future__ import annotations

from contextlib import suppress

import onnx_ir as ir

from trtmatrix.graph import queries
from trtmatrix.graph.rewrites.apply import infer_shapes
from trtmatrix.graph.rewrites.builder import Builder
from trtmatrix.graph.rewrites.catalog import all_rules
from trtmatrix.graph.rewrites.rule import Context, NotApplicableError, require, rule
from trtmatrix.graph.rewrites.translation import KNOWN_OPSETS, translate

#: The newest opset that TensorRT 8.5 knows, and the last one in which reductions have their axes as an attribute.
TARGET = 17
#: How often a rule may be applied to what another rule added.
_MAX_ROUNDS = 8


@rule(is_global=True)
def lower_opset(context: Context, node: ir.Node) -> None:
    """The model is converted to opset 17. Operators that this opset lacks are written with older ones."""
    require(context.opset > TARGET, f"its opset is not above {TARGET}")
    _convert_or_leave(context)


@rule(is_global=True)
def raise_opset(context: Context, node: ir.Node) -> None:
    """The model is converted from an old opset to opset 17."""
    require(context.opset < TARGET, f"its opset is not below {TARGET}")
    _convert_or_leave(context)


def _convert_or_leave(context: Context) -> None:
    require(context.opset in KNOWN_OPSETS, f"the changes of opset {context.opset} are not known")
    # Only the whole conversion shows whether it works. The copy shares the weights.
    _convert(Context(context.model.clone(), context.sample))
    _convert(context)


def _convert(context: Context) -> None:
    model, source = context.model, context.opset
    _replace_untranslatable(context)
    require(not model.functions, "it has local functions that cannot be inlined")
    calls = [(node, translate(node, source, TARGET)) for node in model.graph.all_nodes() if node.domain == ""]
    for domain in {*queries.STANDARD_DOMAINS} & {*model.opset_imports}:
        model.opset_imports[domain] = TARGET
    for node, call in calls:
        node.version = None
        if call is not None:
            op = Builder(context, node)
            op.replace(call.write(op, len(node.outputs)))
    if model.ir_version < 4:  # From then on, a weight that is also an input can be overridden.
        for value in [value for value in model.graph.inputs if value.is_initializer()]:
            model.graph.inputs.remove(value)
    model.ir_version = max(model.ir_version, queries.ir_version_for(TARGET))


def _replace_untranslatable(context: Context) -> None:
    """Apply the exact rules to each node that the target opset cannot express, as far as they go."""
    rules = [each for each in all_rules().values() if each.needs is None and not each.is_global]
    for _ in range(_MAX_ROUNDS):
        is_changed = False
        for node in [node for node in context.model.graph.all_nodes() if not _is_translatable(context, node)]:
            for each in rules:
                if node.graph is not None and each.starts_from(node):
                    with suppress(NotApplicableError):
                        each.rewrite(context, node)
                        is_changed = True
                        break
        if not is_changed:
            return
        infer_shapes(context.model)


def _is_translatable(context: Context, node: ir.Node) -> bool:
    if node.op_identifier() in context.model.functions:
        return False
    try:
        if node.domain == "":
            translate(node, context.opset, TARGET)
    except NotApplicableError:
        return False
    return True

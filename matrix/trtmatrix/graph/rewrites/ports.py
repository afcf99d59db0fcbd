"""Rules that change the types or the names of a model's inputs and outputs."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import onnx_ir as ir

from trtmatrix.enums import Allow
from trtmatrix.graph.rewrites.casts import widen_integers
from trtmatrix.graph.rewrites.inference import real_inputs
from trtmatrix.graph.rewrites.rule import Context, NotApplicableError, constant, is_one_of, require, rule
from trtmatrix.graph.rewrites.widening import MOVES

_T = ir.DataType
_WIDER = {
    **dict.fromkeys((_T.INT8, _T.INT16, _T.UINT16), _T.INT32),
    **dict.fromkeys((_T.UINT32, _T.UINT64), _T.INT64),
    **dict.fromkeys((_T.DOUBLE, _T.BFLOAT16), _T.FLOAT),
}


@rule(needs=Allow.INTERFACE, is_global=True)
def widen_inputs_and_outputs(context: Context, node: ir.Node) -> None:
    """Inputs and outputs of a type that TensorRT lacks become int32, int64 or float32."""
    _change_types(context, _WIDER)


@rule(needs=Allow.INTERFACE, is_global=True)
def widen_uint8_inputs_and_outputs(context: Context, node: ir.Node) -> None:
    """Inputs and outputs of type uint8 become int32."""
    _change_types(context, {_T.UINT8: _T.INT32})


def _change_types(context: Context, types: dict[ir.DataType, ir.DataType]) -> None:
    inputs, outputs = real_inputs(context.model), list(context.model.graph.outputs)
    changed = {
        value: value.type.dtype
        for value in (*inputs, *outputs)
        if isinstance(value.type, ir.TensorType) and value.dtype in types
    }
    require(changed, "no input or output has such a type")
    require(not set(inputs) & set(outputs), "an input is an output too")
    casts = []
    for value, dtype in changed.items():
        kind, add_cast = ("input", cast_input) if value in inputs else ("output", cast_output)
        context.notes.append(f"The {kind} '{value.name}' is now {types[dtype].numpy()}, not {dtype.numpy()}.")
        casts.append(add_cast(context, value, types[dtype]))
    for cast in casts:
        if cast.graph is not None:
            with suppress(NotApplicableError):
                widen_integers.rewrite(context, cast)


def cast_input(context: Context, value: ir.Value, dtype: ir.DataType) -> ir.Node:
    """Give an input this type, and add a Cast to the type that its readers expect."""
    inner = ir.Value(name=context.new_name(f"{value.name}/Cast"), type=value.type, shape=value.shape)
    value.replace_all_uses_with(inner)
    value.type = ir.TensorType(dtype)
    cast = ir.node("Cast", [value], {"to": int(inner.dtype or dtype)}, outputs=[inner], name=inner.name)
    context.model.graph.insert_before(context.model.graph[0], cast)
    return cast


def cast_output(context: Context, value: ir.Value, dtype: ir.DataType) -> ir.Node:
    """Give an output this type, by a Cast that takes over its name."""
    graph, name = context.model.graph, value.name
    value.name = context.new_name(f"{name}/Cast")
    outer = ir.Value(name=name, type=ir.TensorType(dtype), shape=value.shape, doc_string=value.doc_string)
    graph.append(cast := ir.node("Cast", [value], {"to": int(dtype)}, outputs=[outer], name=value.name))
    graph.outputs[graph.outputs.index(value)] = outer
    return cast


@rule(needs=Allow.INTERFACE, is_global=True)
def copy_input_to_output(context: Context, node: ir.Node) -> None:
    """An input that is an output too is copied to an output with a name of its own."""
    graph = context.model.graph
    passed = [value for value in real_inputs(context.model) if value in graph.outputs]
    require(passed, "no input is an output too")
    for value in passed:
        copy = ir.Value(name=context.new_name(f"{value.name}_out"), type=value.type, shape=value.shape)
        graph.append(ir.node("Identity", [value], outputs=[copy], name=copy.name))
        graph.outputs[graph.outputs.index(value)] = copy
        context.notes.append(f"The output '{value.name}' is now named '{copy.name}'.")


@rule(needs=Allow.INTERFACE, is_global=True)
def strings_as_indices(context: Context, node: ir.Node) -> None:
    """An output of constant strings, such as class labels, becomes an int64 index into a table of them."""
    graph = context.model.graph
    results = (value for each in graph.all_nodes() for value in each.outputs)
    weights = (value for each in context.model.graphs() for value in each.initializers.values())
    strings = [value for value in dict.fromkeys((*graph.inputs, *weights, *results)) if value.dtype == _T.STRING]
    require(strings, "it has no strings")
    constants = {value: array for value in strings if (array := constant(value)) is not None}
    for value in strings:
        require(value in constants or value.producer(), f"the strings of '{value.name}' come from an input")
        for each in filter(None, (None if value in constants else value.producer(), *value.consumers())):
            require(_only_moves_strings(each), f"{each.op_type} works on the strings themselves")
    texts = {value: [_as_text(each) for each in array.flat] for value, array in constants.items()}
    # Equal strings share an index, so that Equal keeps its meaning.
    table = {text: index for index, text in enumerate(dict.fromkeys(text for each in texts.values() for text in each))}
    for value in strings:
        value.type, producer = ir.TensorType(_T.INT64), value.producer()
        if value in constants:
            indices = np.array([table[text] for text in texts[value]], np.int64).reshape(constants[value].shape)
            value.const_value = ir.tensor(indices, name=value.name)
            if producer is not None:
                producer.attributes.clear()
                producer.attributes["value"] = ir.AttrTensor("value", value.const_value)
        elif producer is not None and producer.op_type == "Cast":
            producer.attributes["to"] = ir.AttrInt64("to", int(_T.INT64))
        if value in graph.outputs:
            context.lookup_tables[str(value.name)] = np.array(list(table), object)
            context.notes.append(f"The output '{value.name}' is now an index into {_listed(list(table))}.")


def _only_moves_strings(node: ir.Node) -> bool:
    if is_one_of(node, {"Cast"}):
        return all(value is not None and value.dtype == _T.STRING for value in (*node.inputs, *node.outputs))
    is_lookup = (node.domain, node.op_type) == ("ai.onnx.ml", "ArrayFeatureExtractor")
    return is_lookup or is_one_of(node, {*MOVES, "Equal", "Shape", "Size"})


def _as_text(item: bytes | str) -> str:
    return item.decode(errors="replace") if isinstance(item, bytes) else str(item)


def _listed(texts: list[str]) -> str:
    return str(texts) if len(texts) <= 10 else f"a table of {len(texts)} strings, which starts with {texts[:3]}"

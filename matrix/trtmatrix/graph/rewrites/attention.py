"""Writes the Attention operator as matrix products and a Softmax."""

from __future__ import annotations

import math
from functools import reduce

import onnx_ir as ir

from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.formulas import operands, positions, require_float
from trtmatrix.graph.rewrites.rule import attribute, input_of, require, require_rank, require_type, static_size


@replaces("Attention")
def expand_attention(op: Builder, node: ir.Node) -> Replacement:
    """Attention is written as two matrix products and a Softmax."""
    query, key, value = operands(node, 3)
    past_key, past_value, lengths = (input_of(node, position) for position in (4, 5, 6))
    dtype, is_packed = require_float(query), require_rank(query) == 3
    require(require_type(value) == dtype, "its values have another type than its queries")
    require((past_key is None) == (past_value is None), "it has only one of the two caches")
    require(past_key is None or lengths is None, "it has both a cache and the lengths of its keys")
    if is_packed:
        heads, key_heads = attribute(node, "q_num_heads"), attribute(node, "kv_num_heads")
        require(heads and key_heads, "it does not give its number of heads")
        query = split_heads(op, query, heads)
        key, value = split_heads(op, key, key_heads), split_heads(op, value, key_heads)
    if past_key is not None:
        key, value = op.Concat(past_key, key, axis=2), op.Concat(past_value, value, axis=2)

    products = scaled_products(op, query, _repeat_heads(op, key, query), attribute(node, "scale"))
    softcap = attribute(node, "softcap", 0.0)
    require(softcap >= 0, "its softcap is negative")
    capped = op.Mul(op.Tanh(op.Div(products, softcap)), softcap) if softcap else products
    bias = _bias(op, node, query, key)
    scores = capped if bias is None else op.Add(capped, bias)
    precision = ir.DataType(attribute(node, "softmax_precision") or dtype)
    weights = op.cast(op.Softmax(op.cast(scores, precision), axis=3), dtype)
    # A causal mask and a window to the right always leave the first key.
    if bias is not None and (input_of(node, 3) or lengths or attribute(node, "left_window_size", -1) >= 0):
        visible = op.ReduceSum(op.cast(op.Not(op.Equal(bias, -math.inf)), ir.DataType.FLOAT), axes=[-1])
        weights = op.Where(op.Greater(visible, 0.0), weights, 0.0)
    output = op.MatMul(weights, _repeat_heads(op, value, query))

    mode = attribute(node, "qk_matmul_output_mode", 0)
    require(mode in range(4), f"its qk_matmul_output_mode is {mode}")
    return [merge_heads(op, output) if is_packed else output, key, value, (products, capped, scores, weights)[mode]]


def split_heads(op: Builder, x: ir.Value, heads: int) -> ir.Value:
    """Turn [batch, tokens, heads * width] into [batch, heads, tokens, width]."""
    hidden = static_size(x, 2)
    width = op.Div(op.size(x, 2), heads) if hidden is None else hidden // heads
    split = op.Reshape(x, op.sizes(0, 0, heads, width))
    batch, tokens = (None, None) if x.shape is None else x.shape[:2]
    split.shape = ir.Shape([batch, tokens, heads, None if hidden is None else hidden // heads])
    return op.Transpose(split, perm=[0, 2, 1, 3])


def merge_heads(op: Builder, x: ir.Value) -> ir.Value:
    heads, width = static_size(x, 1), static_size(x, 3)
    return op.Reshape(op.Transpose(x, perm=[0, 2, 1, 3]), [0, 0, heads * width if heads and width else -1])


def scaled_products(op: Builder, query: ir.Value, key: ir.Value, scale: float | None) -> ir.Value:
    """Each factor takes the root of the scale, so that the product does not overflow in FP16 before it is scaled."""
    factor: float | ir.Value
    if scale is not None:
        factor = math.sqrt(abs(scale))
    elif width := static_size(query, 3):
        factor = width**-0.25
    else:
        factor = op.cast(op.Pow(op.cast(op.size(query, 3), ir.DataType.FLOAT), -0.25), require_type(query))
    query = op.Mul(op.Neg(query) if scale is not None and scale < 0 else query, factor)
    return op.MatMul(query, op.Transpose(op.Mul(key, factor), perm=[0, 1, 3, 2]))


def _repeat_heads(op: Builder, x: ir.Value, query: ir.Value) -> ir.Value:
    """Give each head of the queries its own copy of the keys or values that its group shares."""
    heads, groups = static_size(query, 1), static_size(x, 1)
    if groups == 1 or (heads is not None and heads == groups):
        return x
    if heads and groups:
        require(heads % groups == 0, "its query heads do not form equal groups")
        return op.Gather(x, [head * groups // heads for head in range(heads)], axis=1)
    return op.Gather(x, op.Div(op.Mul(positions(op, query, 1), op.size(x, 1)), op.size(query, 1)), axis=1)


def _bias(op: Builder, node: ir.Node, query: ir.Value, key: ir.Value) -> ir.Value | None:
    """Return what is added to the scores: the mask if it holds numbers, and -inf for each key that is hidden."""
    mask, conditions = input_of(node, 3), _visible_keys(op, node, query, key)
    if mask is not None and _may_be_short(op, mask, key):
        columns, width = positions(op, key, 2), op.size(mask, -1)
        conditions.append(op.Less(columns, width))
        mask = op.Gather(mask, op.Min(columns, op.Sub(width, 1)), axis=-1)
    if mask is not None and require_type(mask) == ir.DataType.BOOL:
        conditions.append(mask)
        mask = None
    dtype = require_type(query)
    added = None if mask is None else op.cast(mask, dtype)
    if not conditions:
        return added
    return op.Where(reduce(op.And, conditions), added or op.constant(0, dtype), op.constant(-math.inf, dtype))


def _may_be_short(op: Builder, mask: ir.Value, key: ir.Value) -> bool:
    """From opset 24, a mask that is shorter than the keys hides the rest. Before, only onnx.reference does so."""
    require(require_rank(mask), "its mask is a scalar")
    width, keys = static_size(mask, -1), static_size(key, 2)
    require(width != 0 or keys == 0, "its mask is empty")
    if op.opset < 24:
        require(width != 1 or keys == 1, "the runtimes differ on a mask of one column")
        return width is not None and keys is not None and 1 < width < keys
    return width is None or width != keys


def _visible_keys(op: Builder, node: ir.Node, query: ir.Value, key: ir.Value) -> list[ir.Value]:
    """Return the conditions on the positions of a query and a key."""
    past, lengths = input_of(node, 4), input_of(node, 6)
    left = attribute(node, "left_window_size", -1)
    right = 0 if attribute(node, "is_causal") else attribute(node, "right_window_size", -1)
    if lengths is None and left < 0 and right < 0:
        return []
    rows, columns, conditions = op.Unsqueeze(positions(op, query, 2), axes=[1]), positions(op, key, 2), []
    if past is not None:
        rows = op.Add(rows, op.size(past, 2))
    if lengths is not None:
        lengths = op.Reshape(lengths, [-1, 1, 1, 1])
        rows = op.Add(rows, op.Sub(lengths, op.size(query, 2)))
        conditions.append(op.Less(columns, lengths))
    # The distance is compared, since a position plus a very large window would overflow.
    distance = op.Sub(columns, rows)
    if right >= 0:
        conditions.append(op.Not(op.Greater(distance, right)))
    if left >= 0:
        conditions.append(op.Not(op.Less(distance, -left)))
    return conditions

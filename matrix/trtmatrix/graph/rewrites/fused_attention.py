"""Writes ONNX Runtime's operators for attention with standard ones."""

from __future__ import annotations

import math
from itertools import accumulate, pairwise

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.rewrites.apply import infer_shapes
from trtmatrix.graph.rewrites.attention import merge_heads, scaled_products, split_heads
from trtmatrix.graph.rewrites.builder import Builder, Replacement, replaces
from trtmatrix.graph.rewrites.formulas import operands, part, positions, require_float
from trtmatrix.graph.rewrites.fused import MICROSOFT, typed_operands
from trtmatrix.graph.rewrites.rule import attribute, input_of, require, require_rank, require_size, static_size


@replaces("Attention", domain=MICROSOFT)
def unfuse_attention(op: Builder, node: ir.Node) -> Replacement:
    """ONNX Runtime's Attention is written as its projections, two matrix products and a Softmax."""
    (x, weights), (bias, mask, past, added) = typed_operands(node, 2), (input_of(node, each) for each in range(2, 6))
    require(not attribute(node, "do_rotary"), "it has a rotary embedding")
    require(not attribute(node, "past_present_share_buffer"), "its cache is a shared buffer")
    widths = attribute(node, "qkv_hidden_sizes") or [require_size(weights, 1) // 3] * 3
    packed = op.MatMul(x, weights) if bias is None else op.Add(op.MatMul(x, weights), bias)
    if packed.shape is None:
        packed.shape = ir.Shape([None, None, sum(widths)])
    parts = (part(op, packed, 2, start, end) for start, end in pairwise(accumulate(widths, initial=0)))
    query, key, value = (split_heads(op, each, attribute(node, "num_heads")) for each in parts)
    if past is not None:
        key, value = (op.Concat(op.Gather(past, index), each, axis=2) for index, each in enumerate((key, value)))
    output = _attend(op, node, (query, key, value), mask, added)
    if len(node.outputs) < 2 or not node.outputs[1].name:
        return output
    return [output, op.Concat(op.Unsqueeze(key, axes=[0]), op.Unsqueeze(value, axes=[0]), axis=0)]


@replaces("MultiHeadAttention", domain=MICROSOFT)
def unfuse_multi_head_attention(op: Builder, node: ir.Node) -> Replacement:
    """ONNX Runtime's MultiHeadAttention is written as two matrix products and a Softmax."""
    require(input_of(node, 1) and input_of(node, 2), "its keys and values are packed")
    require(not any(node.inputs[8:]), "its cache is a shared buffer")
    if operands(node, 2)[1].shape is None:
        infer_shapes(op.context.model)  # Inference stopped at the layer before, which may have been replaced since.
    values, (bias, mask, added, *past) = typed_operands(node, 3), (input_of(node, each) for each in range(3, 8))
    require((past[0] is None) == (past[1] is None), "it has only one of the two caches")
    # Keys and values that have their heads already are those of an encoder, and have their bias too.
    count = 1 if require_rank(values[1]) == 4 else 3
    require(count == 3 or past[0] is None, "it has both a cache and keys with heads")
    if bias is not None:
        width = require_size(values[0], 2)
        biases = (part(op, bias, 0, start, end) for start, end in ((0, width), (width, 2 * width), (2 * width, None)))
        values[:count] = map(op.Add, values[:count], biases)
    values[:count] = [split_heads(op, each, attribute(node, "num_heads")) for each in values[:count]]
    if past[0] is not None:
        values[1:] = [op.Concat(old, new, axis=2) for old, new in zip(past, values[1:], strict=True)]
    query, key, value = values
    if attribute(node, "unidirectional"):
        tokens = [None if each.shape is None or count == 1 else each.shape[1] for each in operands(node, 2)]
        is_known = isinstance(tokens[0], int) or (tokens[0] is not None and tokens[0].value is not None)
        require(is_known and tokens[0] == tokens[1], "it is causal, and may have fewer queries than new keys")
    return [_attend(op, node, (query, key, value), mask, added), key, value]


@replaces("RotaryEmbedding", domain=MICROSOFT)
def unfuse_rotary_embedding(op: Builder, node: ir.Node) -> Replacement:
    """ONNX Runtime's RotaryEmbedding is written as products with the rows of its tables."""
    x, places, cosines, sines = operands(node, 4)
    require(not attribute(node, "is_packed_batching") and attribute(node, "scale", 1) == 1, "it is packed or scaled")
    half, is_packed = require_size(cosines, 1), require_rank(x) == 3
    require(attribute(node, "rotary_embedding_dim", 0) in (0, 2 * half), "its tables do not have the rotated width")
    width = require_size(x, -1)
    if is_packed:
        heads = attribute(node, "num_heads") if attribute(node, "rotary_embedding_dim") else width // (2 * half)
        require(heads and width % heads == 0 and attribute(node, "num_heads", 0) in (0, heads), "its heads are unclear")
        x, width = split_heads(op, x, heads), width // heads
    require(width == 2 * half or attribute(node, "rotary_embedding_dim"), "its tables do not have the rotated width")
    if require_rank(places) < 2:  # One number is the position of the first token.
        places = op.Unsqueeze(op.Add(positions(op, x, 2), places), axes=[0])

    # Each rotated channel has an angle and a partner. The first of a pair subtracts its partner.
    channels = np.arange(2 * half)
    if attribute(node, "interleaved"):
        angles, partners = channels // 2, channels ^ 1
    else:
        angles, partners = channels % half, (channels + half) % (2 * half)
    rows = (op.Unsqueeze(op.Gather(table, places), axes=[1]) for table in (cosines, sines))
    cosines, sines = (op.Gather(each, angles.tolist(), axis=3) for each in rows)
    sines = op.Mul(sines, np.sign(channels - partners).tolist())
    rotated = x if width == 2 * half else part(op, x, 3, 0, 2 * half)
    result = op.Add(op.Mul(rotated, cosines), op.Mul(op.Gather(x, partners.tolist(), axis=3), sines))
    result = result if rotated is x else op.Concat(result, part(op, x, 3, 2 * half), axis=3)
    return merge_heads(op, result) if is_packed else result


def _attend(
    op: Builder,
    node: ir.Node,
    heads: tuple[ir.Value, ir.Value, ir.Value],
    mask: ir.Value | None,
    added: ir.Value | None,
) -> ir.Value:
    query, key, value = heads
    dtype = require_float(query)
    scores = scaled_products(op, query, key, attribute(node, "scale") or None)
    if added is not None:
        scores = op.Add(scores, added)
    if mask is not None:
        penalty = op.constant(max(attribute(node, "mask_filter_value", -10000.0), float(dtype.min)), dtype)
        scores = op.Add(scores, op.Where(_visible_keys(op, mask, key), op.constant(0, dtype), penalty))
    if attribute(node, "unidirectional"):
        rows = op.Add(positions(op, query, 2), op.Sub(op.size(key, 2), op.size(query, 2)))
        is_later = op.Greater(positions(op, key, 2), op.Unsqueeze(rows, axes=[1]))
        scores = op.Where(is_later, op.constant(-math.inf, dtype), scores)
    return merge_heads(op, op.MatMul(op.Softmax(scores, axis=3), value))


def _visible_keys(op: Builder, mask: ir.Value, key: ir.Value) -> ir.Value:
    """Return a condition that broadcasts to [batch, heads, queries, keys]."""
    rank = require_rank(mask)
    require(rank in (1, 2, 3), f"its mask has {rank} axes")
    if rank > 1:
        return op.Unsqueeze(op.Greater(mask, op.constant(0, ir.DataType.INT32)), axes=[1, 2][: 4 - rank])
    # A vector has the end of each sequence, and may go on with the start of each.
    size, batch = static_size(mask, 0), static_size(key, 0)
    require(size is None or batch is None or size in (batch, 2 * batch), "its mask has the offsets of packed sequences")
    bounds = op.Reshape(op.cast(mask, ir.DataType.INT64), op.sizes(-1, op.size(key, 0), 1, 1, 1))
    bounds = op.Concat(bounds, op.Mul(bounds, 0), axis=0)
    columns = positions(op, key, 2)
    return op.And(op.Less(columns, op.Gather(bounds, 0)), op.Not(op.Less(columns, op.Gather(bounds, 1))))

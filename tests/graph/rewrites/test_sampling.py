import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewrite_inputs import integers, normal, operators
from support.rewriting import assert_equivalent, single_node
from trtmatrix.graph.rewrites import sampling

PADDINGS = st.sampled_from(["zeros", "border", "reflection"])
MODES = [
    (2, "linear", 20),
    (2, "nearest", 16),
    (2, "cubic", 20),
    (2, "bicubic", 16),
    (3, "linear", 20),
    (3, "nearest", 22),
]


@settings(max_examples=18)
@given(st.data(), st.sampled_from(MODES), PADDINGS, st.integers(0, 1), st.booleans())
def test_grid_sample(data, form, padding, align, is_dynamic):
    rank, mode, opset = form
    sample = {"x": normal(2, 3, *data.draw(integers(2, 5, rank))), "grid": normal(2, *range(3, 3 + rank), rank) / 3}
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": align}
    model = single_node("GridSample", sample, dynamic=["x"] * is_dynamic, opset=opset, **attributes)
    assert "GridSample" not in operators(assert_equivalent(model, sampling.expand_grid_sample, sample, atol=1e-4))


@settings(max_examples=4)
@given(PADDINGS, st.integers(0, 1))
def test_default_mode(padding, align):
    sample = {"x": normal(2, 3, 4, 5), "grid": normal(2, 3, 4, 2) / 3}
    model = single_node("GridSample", sample, opset=20, mode="linear", padding_mode=padding, align_corners=align)
    assert_equivalent(model, sampling.default_grid_sample_mode, sample)


@settings(max_examples=10)
@given(st.data(), st.integers(2, 3), st.integers(0, 1), st.booleans())
def test_affine_grid(data, rank, align, is_dynamic):
    sample = {"theta": normal(2, rank, rank + 1), "size": [2, 3, *data.draw(integers(1 + align, 4, rank))]}
    options = {"dynamic": ["theta"]} if is_dynamic else {"constants": ["size"]}
    model = single_node("AffineGrid", sample, opset=20, align_corners=align, **options)
    assert_equivalent(model, sampling.expand_affine_grid, sample)


@settings(max_examples=10)
@given(st.data(), st.integers(1, 2), st.integers(1, 2), st.booleans(), st.booleans())
def test_deform_conv(data, group, offset_group, has_mask, is_dynamic):
    kernel, strides, dilations, image = (data.draw(integers(*each, 2)) for each in ((1, 3), (1, 2), (1, 2), (5, 7)))
    pads, points = data.draw(integers(0, 1, 4)), offset_group * math.prod(kernel)
    counts = (np.sum([image, pads[:2], pads[2:]], 0) - (np.array(kernel) - 1) * dilations - 1) // strides + 1
    sample = {"x": normal(2, 4, *image), "w": normal(6, 4 // group, *kernel), "offset": normal(2, 2 * points, *counts)}
    sample |= {"b": normal(6), "mask": normal(2, points, *counts)} if has_mask else {}
    attributes = {"strides": strides, "dilations": dilations, "pads": pads, "offset_group": offset_group}
    options = {"constants": ["w", "b"], "dynamic": ["x", "offset", "mask"] * is_dynamic, "opset": 19}
    model = single_node("DeformConv", sample, group=group, **options, **attributes)
    assert_equivalent(model, sampling.expand_deform_conv, sample, atol=1e-3)

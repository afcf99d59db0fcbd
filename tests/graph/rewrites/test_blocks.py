import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewrite_inputs import integers, normal
from support.rewriting import assert_equivalent, assert_refused, single_node
from trtmatrix.graph.rewrites import blocks


@settings(max_examples=20)
@given(st.data(), st.integers(1, 3), st.booleans(), st.booleans())
def test_col2im(data, rank, is_dynamic, has_constant_image):
    kernel, strides, dilations, image = (data.draw(integers(*each, rank)) for each in ((1, 3), (1, 3), (1, 2), (5, 7)))
    pads = data.draw(integers(0, 2, 2 * rank))
    counts = (np.sum([image, pads[:rank], pads[rank:]], 0) - (np.array(kernel) - 1) * dilations - 1) // strides + 1
    sample = {"x": normal(2, 2 * math.prod(kernel), math.prod(counts)), "image": image, "block": kernel}
    options = {"constants": ["block", *["image"] * has_constant_image], "dynamic": ["x"] * is_dynamic, "opset": 18}
    model = single_node("Col2Im", sample, strides=strides, dilations=dilations, pads=pads, **options)
    # ONNX Runtime is wrong for some padded inputs that are not images.
    assert_equivalent(model, blocks.expand_col2im, sample, in_python=rank != 2)


def test_col2im_needs_a_constant_block():
    model = single_node("Col2Im", {"x": normal(1, 4, 4), "image": [3, 3], "block": [2, 2]}, opset=18)
    assert "not a constant" in assert_refused(model, blocks.expand_col2im)


@settings(max_examples=8)
@given(st.integers(1, 3), st.sampled_from(["DCR", "CRD"]), st.booleans(), st.sampled_from([np.float32, np.int32]))
def test_space_to_depth(block, mode, is_dynamic, dtype):
    sample = {"x": normal(2, 3, 2 * block, 3 * block, dtype=dtype)}
    model = single_node("SpaceToDepth", sample, dynamic=["x"] * is_dynamic, opset=28, blocksize=block, mode=mode)
    assert_equivalent(model, blocks.expand_space_to_depth, sample, in_python=True)

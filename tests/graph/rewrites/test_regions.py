import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewrite_inputs import integers, normal
from support.rewriting import assert_equivalent, assert_refused, single_node
from trtmatrix.graph.rewrites import regions


@st.composite
def alignments(draw, ratios, modes):
    """Return a model and its sample. Some boxes are empty, tiny, or far larger than the image."""
    corners = normal(12, 2, seed=draw(st.integers(0, 9))) + 3
    boxes = np.hstack([corners, corners + np.abs(normal(12, 2, seed=10)) * 3])
    boxes = np.float32([*boxes, [2, 2, 2, 2], [1, 1, 1.1, 1.2], [-40, -30.3, 90, 70], [0, 0, 6, 6]])
    sample = {"x": normal(2, 3, *draw(integers(1, 9, 2))), "boxes": boxes, "images": np.arange(len(boxes)) % 2}
    attributes = dict(zip(("output_height", "output_width"), draw(integers(1, 3, 2)), strict=True))
    attributes |= {"sampling_ratio": draw(st.sampled_from(ratios)), "mode": draw(st.sampled_from(modes))}
    attributes |= {"spatial_scale": draw(st.sampled_from([1.0, 0.5])), "opset": draw(st.sampled_from([18, 16, 11]))}
    if attributes["opset"] >= 16:
        attributes["coordinate_transformation_mode"] = draw(st.sampled_from([None, "output_half_pixel"]))
    return single_node("RoiAlign", sample, dynamic=list(sample) * draw(st.booleans()), **attributes), sample


@settings(max_examples=10)
@given(alignments([2, 1, 3], ["avg", "max"]))
def test_roi_align(case):
    assert_equivalent(case[0], regions.expand_roi_align, case[1], atol=1e-4)


@settings(max_examples=6)
@given(alignments([0], ["avg"]))
def test_adaptive_sampling(case):
    assert_equivalent(case[0], regions.expand_adaptive_roi_align, case[1], atol=1e-4)


@settings(max_examples=1)
@given(alignments([0], ["max"]))
def test_adaptive_maximum_is_refused(case):
    assert "depends on each box" in assert_refused(case[0], regions.expand_roi_align)
    assert "maximum" in assert_refused(case[0], regions.expand_adaptive_roi_align)

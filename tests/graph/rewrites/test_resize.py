import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewrite_inputs import integers, normal, operators
from support.rewriting import assert_equivalent, assert_refused, single_node
from trtmatrix.graph.rewrites import resize

TRANSFORMATIONS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def resizing(shape, *, roi=None, scales=None, sizes=None, constants=("roi", "scales", "sizes"), opset=19, **options):
    """Return a model and its sample."""
    sample = {"x": normal(*shape), "roi": roi and np.float32(roi), "scales": None, "sizes": sizes}
    sample["scales"] = None if scales is None else np.float32(scales)
    options["coordinate_transformation_mode"] = options.pop("transformation", None)
    return single_node("Resize", sample, constants=constants, opset=opset, **options), sample


@st.composite
def resizes(draw, is_plain=False):
    mode, options = draw(st.sampled_from(["linear", "cubic", "nearest"])), {"dynamic": ["x"] * draw(st.booleans())}
    shape = [2, 2, *draw(integers(4, 9, 2))]
    options["axes"] = draw(st.sampled_from([[2, 3], [3, 2], [-2, -1], *[None] * (not is_plain)]))
    if draw(st.booleans()):
        scales = draw(st.lists(st.sampled_from([0.3, 0.5, 0.75, 1, 1.5, 2, 3]), min_size=2, max_size=2))
        options["scales"] = [1, 1] * (not options["axes"]) + scales
    else:
        options["sizes"] = [2, 2] * (not options["axes"]) + draw(integers(2, 12, 2))
        options["constants"] = ["sizes"] * draw(st.booleans())
        if options["axes"] in ([2, 3], [3, 2]) and not is_plain:  # ONNX Runtime is wrong for negative axes.
            options["keep_aspect_ratio_policy"] = draw(st.sampled_from(["stretch", "not_larger", "not_smaller"]))
    if mode == "nearest":
        options["nearest_mode"] = draw(st.sampled_from(ROUNDINGS))
    else:
        options["antialias"] = draw(st.integers(0, 1))
    if mode == "cubic":
        options |= {"exclude_outside": draw(st.integers(0, 1)), "cubic_coeff_a": draw(st.sampled_from([-0.5, -0.75]))}
    # With half_pixel_symmetric, rounding errors decide which of two equally near elements a runtime takes.
    transformation = draw(st.sampled_from(TRANSFORMATIONS + ["half_pixel_symmetric"] * (mode != "nearest")))
    return resizing(shape, mode=mode, transformation=transformation, **options)


@settings(max_examples=40)
@given(resizes())
def test_resize(case):
    assert "Resize" not in operators(assert_equivalent(case[0], resize.expand_resize, case[1], atol=1e-4))


@settings(max_examples=10)
@given(resizes(is_plain=True))
def test_axes(case):
    assert_equivalent(case[0], resize.resize_every_axis, case[1])


@settings(max_examples=10)
@given(integers(1, 7, 2), integers(-3, 4, 4), st.sampled_from(["linear", "nearest"]), st.booleans())
def test_crop(sizes, shifts, mode, is_constant):
    top, left, bottom, right = np.array(shifts) * 0.093
    options = {"transformation": "tf_crop_and_resize", "extrapolation_value": 10.0, "mode": mode}
    options["constants"] = ["sizes", *["roi"] * is_constant]
    roi = [0, 0, top, left, 1, 1, 1 - bottom, 1 - right]
    model, sample = resizing([2, 2, 8, 9], roi=roi, sizes=[2, 2, *sizes], **options)
    assert_equivalent(model, resize.expand_resize, sample, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "scales"), [([5], [1.5]), ([3, 2, 4], [2, 2, 0.5]), ([1, 2, 3, 4, 2], [1, 1, 2, 0.5, 3])]
)
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_any_rank_and_axis(shape, scales, mode):
    model, sample = resizing(shape, scales=scales, mode=mode)
    assert_equivalent(model, resize.expand_resize, sample, in_python=True)


@settings(max_examples=12)
@given(st.sampled_from([resize.simplify_resize_modes, resize.expand_resize]), integers(1, 9, 2), integers(1, 20, 2))
def test_tf_half_pixel(rule, shape, sizes):
    options = {"transformation": "tf_half_pixel_for_nn", "nearest_mode": "floor", "opset": 11}
    model, sample = resizing([2, 2, *shape], roi=[0], scales=[], sizes=[2, 2, *sizes], **options)
    assert_equivalent(model, rule, sample)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("scales", [[1, 1, 2, 3], [1, 1, 0.5, 1.5]])
def test_tf_half_pixel_with_interpolation(mode, scales):
    options = {"transformation": "tf_half_pixel_for_nn", "mode": mode, "opset": 11}
    model, sample = resizing([1, 2, 4, 6], roi=[0], scales=scales, **options)
    assert_equivalent(model, resize.expand_resize, sample)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("options", [{"antialias": 1}, {"transformation": "half_pixel_symmetric"}])
def test_modes_that_make_no_difference(mode, options):
    for target in ({"scales": [1, 1, 2, 3]}, {"sizes": [1, 2, 7, 5]}):
        model, sample = resizing([1, 2, 4, 5], mode=mode, **target, **options)
        assert_equivalent(model, resize.simplify_resize_modes, sample)
    assert_refused(resizing([1, 2, 4, 5], mode=mode, scales=[1, 1, 2, 0.5], **options)[0], resize.simplify_resize_modes)


def test_axes_that_share_a_name_may_differ():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18]>
        g (float[n,2,h,w] x, int64[4] sizes) => (float[n,2,h,w] y) {
            y = Resize <mode = "linear", antialias = 1> (x, "", "", sizes)
        }
    """)
    assert_refused(model, resize.simplify_resize_modes)
    samples = [{"x": normal(n, 2, 6 + n, 8), "sizes": [n, 2, 3, 5 * n]} for n in (1, 2)]
    assert_equivalent(model, resize.expand_resize, *samples)


def test_computed_scales_are_refused():
    model, _ = resizing([1, 1, 4, 4], scales=[1, 1, 2, 2], constants=())
    assert "not a constant" in assert_refused(model, resize.expand_resize)

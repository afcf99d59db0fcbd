"""Operators that interpolate an image."""

from __future__ import annotations

from trtmatrix.sources.generated import values as draw
from trtmatrix.sources.generated.choices import UnfitError
from trtmatrix.sources.generated.draft import CONSTANT, NodeDraft
from trtmatrix.sources.generated.recipes.registry import recipe

_COORDINATE_MODES = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "tf_crop_and_resize")
_NEAREST_MODES = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


def _coordinate_mode(node: NodeDraft) -> str:
    extra = ["tf_half_pixel_for_nn"] if node.opset < 13 else ["half_pixel_symmetric"] if node.opset >= 19 else []
    return str(node.attribute("coordinate_transformation_mode", (*_COORDINATE_MODES, *extra)))


@recipe("Resize", models=520)
def resize(node: NodeDraft) -> None:
    node.type_weights |= dict.fromkeys(("int32", "int64", "bool"), 0.5)
    x = node.first((4, 3, 5, 2, 1), least=4, most=250)
    modes = ("nearest", "linear", "cubic")[: 2 if node.opset < 11 or x.rank not in (2, 4) else 3]
    mode, coordinates = node.attribute("mode", modes), _coordinate_mode(node)
    node.is_defined = mode == "nearest" or draw.is_float(x.dtype)
    if mode == "nearest":
        node.attribute("nearest_mode", _NEAREST_MODES)
    else:
        node.attribute("antialias", (0, 1))
    if mode == "cubic":
        node.attribute("exclude_outside", (0, 1))
    node.attribute("cubic_coeff_a", (-0.5,) if mode == "cubic" else ())
    node.attribute("extrapolation_value", (1.5,) if coordinates == "tf_crop_and_resize" else ())
    # With another factor, rounding would decide between two nearest elements.
    factor = node.choose("factor", (2, 0.5, 4, 1) if mode == "nearest" else (2, 0.5, 1.5, 0.75, 3))
    axes = list(range(x.rank))
    forms = {
        "image": axes[2:] or axes,
        "last": axes[-1:],
        "channels": axes[1:2] or axes,
        "channels last": axes[1:-1] or axes,
    }
    resized = forms[node.choose("resized", list(forms), (6, 2, 1, 1))]
    listed = resized if node.parameter("axes", resized, needed=False) else axes
    if coordinates == "tf_crop_and_resize":
        node.parameter(
            "roi", [bound if axis in resized else whole for bound, whole in ((0.1, 0), (0.8, 1)) for axis in listed]
        )
    elif 11 <= node.opset < 13:
        node.operand((0,), at="roi", usually=CONSTANT)
    scales = [float(factor if axis in resized and x.shape[axis] * factor >= 1 else 1) for axis in listed]
    if node.opset < 11 or node.choose("given", ("scales", "sizes")) == "scales":
        node.parameter("scales", scales)
        return
    if node.opset < 13:
        node.operand((0,), at="scales", usually=CONSTANT)
    node.parameter("sizes", [int(x.shape[axis] * scale) for axis, scale in zip(listed, scales, strict=True)])
    node.attribute("keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller")[: 1 if listed == axes else 3])


@recipe("Upsample", models=40)
def upsample(node: NodeDraft) -> None:
    x = node.first((4, 3, 5), least=3, most=250)
    node.is_defined = node.attribute("mode", ("nearest", "linear")) == "nearest" or draw.is_float(x.dtype)
    node.parameter("scales", [1.0, 1.0, *[node.choose("factor", (2.0, 4.0))] * (x.rank - 2)])


@recipe("GridSample", models=130)
def grid_sample(node: NodeDraft) -> None:
    node.type_weights |= dict.fromkeys(("int32", "int64", "bool"), 0.15)
    x = node.first((4, 5, 3) if node.opset >= 20 else (4,), least=3, most=600)
    names = ("linear", "nearest", "cubic") if node.opset >= 20 else ("bilinear", "nearest", "bicubic")
    mode = node.attribute("mode", names if x.rank == 4 else names[:2])
    node.is_defined = mode == "nearest" or draw.is_float(x.dtype)
    node.attribute("padding_mode", ("zeros", "border", "reflection"))
    sizes = [node.size(f"grid size {axis}", (2, 3, 1, 5)) for axis in range(x.rank - 2)]
    node.operand((x.shape[0], *sizes, x.rank - 2), draw.between(-1.3, 1.3))


@recipe("AffineGrid", models=24)
def affine_grid(node: NodeDraft) -> None:
    axes = node.choose("image axes", (2, 3))
    node.first((3,), shape=(2, axes, axes + 1))
    node.parameter("size", [2, 3, *(4, 5, 3)[:axes]])


@recipe("RoiAlign", models=56)
def roi_align(node: NodeDraft) -> None:
    x = node.first((4,), least=7, most=800)
    node.operand((2, 4), draw.exactly([[0.6, 1.1, 3.7, 4.2], [1.3, 0.4, 5.1, 3.3]]))
    node.operand((2,), draw.indices(x.shape[0]))
    node.attribute("mode", ("avg", "max"))
    node.attribute("coordinate_transformation_mode", ("half_pixel", "output_half_pixel"))
    node.attribute("sampling_ratio", (0, 2))
    node.attribute("spatial_scale", (0.5,))
    node.attribute("output_height", (2,))
    node.attribute("output_width", (3,))


@recipe("MaxRoiPool", models=16)
def max_roi_pool(node: NodeDraft) -> None:
    if node.opset >= 22:
        raise UnfitError("no reference runtime has this version")
    node.first((4,), least=7)
    node.operand((2, 5), draw.exactly([[0, 0, 1, 4, 5], [0, 2, 0, 6, 4]]))
    node.attribute("pooled_shape", ([2, 2], [1, 3]))
    node.attribute("spatial_scale", (0.5,))

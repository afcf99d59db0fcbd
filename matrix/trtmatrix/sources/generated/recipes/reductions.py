"""Operators that combine, rank or normalize the elements along axes."""

from __future__ import annotations

from trtmatrix.sources.generated import values as draw
from trtmatrix.sources.generated.draft import AXIS_RANKS, RANKS, NodeDraft
from trtmatrix.sources.generated.recipes.registry import recipe

_REDUCTIONS = {
    **dict.fromkeys(("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2"), draw.normal),
    **dict.fromkeys(("ReduceSumSquare", "ReduceLogSumExp"), draw.normal),
    "ReduceLogSum": draw.positive,
    "ReduceProd": draw.near_one,
}
#: The specification does not say how these round an integer result.
_ROUNDED = {"ReduceMean", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp"}
#: TensorRT's TopK has a limit between the last two.
_LARGE_K = (1024, 3840, 3841)


@recipe(*_REDUCTIONS, models=90)
def reduction(node: NodeDraft) -> None:
    x = node.first(RANKS, _REDUCTIONS[node.operator])
    node.is_defined = draw.is_float(x.dtype) or node.operator not in _ROUNDED
    if x.rank and node.choose("reduced", ("some axes", "all axes"), (4, 1)) == "some axes":
        node.parameter("axes", node.pick_axes(x.rank))
    node.attribute("noop_with_empty_axes", (0, 1))


@recipe("ArgMax", "ArgMin", models=80)
def arg_extreme(node: NodeDraft) -> None:
    node.axis(node.first(AXIS_RANKS, draw.distinct).rank)


@recipe("Softmax", "LogSoftmax", "Hardmax", "LogCumSumExp", models=96)
def softmax(node: NodeDraft) -> None:
    node.axis(node.first(AXIS_RANKS, draw.distinct if node.operator == "Hardmax" else draw.normal).rank)


@recipe("LpNormalization")
def lp_normalization(node: NodeDraft) -> None:
    node.axis(node.first(AXIS_RANKS).rank)
    node.attribute("p", (2, 1))


@recipe("CumSum", "CumProd", models=70)
def cumulative(node: NodeDraft) -> None:
    x = node.first(AXIS_RANKS, draw.normal if node.operator == "CumSum" else draw.near_one)
    node.parameter("axis", node.pick_axis(x.rank))


@recipe("TopK", models=110)
def top_k(node: NodeDraft) -> None:
    large = 0 if node.source else node.choose("large k", (0, *_LARGE_K), (30, 1, 1, 1))
    x = node.first(AXIS_RANKS, draw.distinct, shape=(2, 4096) if large else None)
    size = x.shape[-1 if large else node.axis(x.rank)]
    k = large or {"one": 1, "half": -(-size // 2), "all": size}[node.choose("count", ("one", "half", "all"))]
    node.parameter("k", k if "k" in node.schema.attributes else [k])
    node.is_defined = bool(node.attribute("sorted", (1, 0), 1)) or k == 1
    node.outputs = [True, True]


@recipe("MeanVarianceNormalization")
def mean_variance_normalization(node: NodeDraft) -> None:
    node.type_weights |= dict.fromkeys(("float16", "bfloat16", "double"), 0)  # ONNX's checker refuses these.
    x = node.first(AXIS_RANKS, least=3)
    node.parameter("axes", node.pick_axes(x.rank), needed=x.rank < 4 or node.opset >= 13)  # Or the checker fails.


@recipe("BatchNormalization", models=70)
def batch_normalization(node: NodeDraft) -> None:
    channels = node.first((2, 3, 4, 5, 6)).shape[1:2]
    for formal in node.schema.inputs[1:]:
        node.weight(formal.name, channels, draw.positive if "var" in formal.name else draw.normal)


@recipe("InstanceNormalization", models=60)
def instance_normalization(node: NodeDraft) -> None:
    channels = node.first((3, 4, 5, 6), least=3).shape[1:2]
    node.weight("scale", channels, draw.normal)
    node.weight("B", channels, draw.normal)


@recipe("GroupNormalization", models=60)
def group_normalization(node: NodeDraft) -> None:
    channels = node.first((3, 4, 5, 6), least=3, multiples={1: 2}).shape[1]
    groups = {"two": 2, "one": 1, "all": channels}[node.choose("groups", ("two", "one", "all"))]
    node.set("num_groups", groups)
    node.weight("scale", (channels,), draw.normal)
    node.weight("bias", (channels,), draw.normal)
    node.attribute("stash_type", (1,))


@recipe("LayerNormalization", "RMSNormalization", models=90)
def layer_normalization(node: NodeDraft) -> None:
    x = node.first(AXIS_RANKS, least=3)
    shape = x.shape[node.axis(x.rank) :]
    shape = shape if node.choose("scale", ("whole", "last axis"), (3, 1)) == "whole" else shape[-1:]
    node.weight(node.schema.inputs[1].name, shape, draw.normal)
    node.weight("B", shape, draw.normal)
    node.attribute("stash_type", (1,))
    if node.operator == "LayerNormalization":
        node.outputs = [True] * node.choose("outputs", (1, 2, 3), (8, 1, 1))


@recipe("LRN")
def local_response_normalization(node: NodeDraft) -> None:
    node.first((4, 3, 5))
    node.attribute("size", (3, 1, 5, 2, 17))


@recipe("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", models=40)
def loss(node: NodeDraft) -> None:
    batch, classes, *rest = node.first((2, 3, 4, 5, 6)).shape
    node.operand((batch, *rest), draw.indices(classes))
    node.weight(node.schema.inputs[2].name, (classes,), draw.positive)
    node.attribute("reduction", ("mean", "sum", "none"))
    node.attribute("ignore_index", (-1, 1))

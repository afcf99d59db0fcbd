"""Random plans of small graphs, with branches and with the chains of operators that TensorRT fuses."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from random import Random

from onnx import ModelProto

from trtmatrix.sources.generated.build import GraphDraft, build
from trtmatrix.sources.generated.choices import Option, RandomChooser, UnfitError
from trtmatrix.sources.generated.plan import DYNAMIC_AXES, GraphPlan, Step
from trtmatrix.sources.generated.recipes.registry import all_recipes

_CHAINS = """
    Conv BatchNormalization Relu, Conv Add Relu, Conv Sigmoid Mul, Conv Mul Add, Conv Clip, Conv Conv, Conv Concat,
    Mul Conv, Slice Conv, Transpose Conv, Resize Conv, Pad Conv, Conv Pad, Conv MaxPool, Conv Pad MaxPool, Pad MaxPool,
    Pad AveragePool, Relu MaxPool, MaxPool Add, Conv GlobalAveragePool, ConvTranspose Add, ConvTranspose Slice,
    MatMul Add Gelu, MatMul Mul Softmax MatMul, Transpose MatMul, MatMul Transpose, Reshape MatMul, Gemm Relu,
    Add LayerNormalization, InstanceNormalization Relu, Softmax TopK, Softmax Log, Exp Log, Exp Sqrt, Clip Clip,
    Reshape Transpose Reshape, Transpose Transpose, Concat Slice, Slice Slice, Slice Concat, Split Concat, Slice Pad,
    Pad Slice, Pad Pad, Tile Gather, Gather Gather, Expand ReduceSum, Mul ReduceSum, Transpose ReduceMean,
    ReduceMean Sub Mul, Abs ReduceMax, Greater Where, Greater Cast Mul, Cast Cast, Resize Resize, Resize Slice
"""
CHAINS = [tuple(chain.split()) for chain in _CHAINS.split(",")]

#: The opsets that exporters write.
_OPSETS = {17: 4, 13: 2, 18: 3, 11: 1, 20: 2, 23: 1}
_NODES = {1: 1, 2: 3, 3: 4, 4: 4, 5: 3, 7: 1}
_TRIES, _TRIES_PER_NODE = 40, 5
_MOST_ELEMENTS, _HIGHEST_RANK = 40_000, 6


def random_plan(seed: int, number: int, is_avoided: Callable[[ModelProto], bool] = lambda model: False) -> GraphPlan:
    """Return one plan of the seed's sequence. A node is left out if `is_avoided` says so of the graph with it."""
    random = Random(f"{seed} {number}")

    def pick(options: Mapping[Option, float]) -> Option:
        return RandomChooser(random).choose("", list(options), list(options.values()))

    opset, nodes = pick(_OPSETS), pick(_NODES)
    first = {"type": pick({"float": 3, "float16": 1})}
    singles: dict[tuple[str, ...], float] = {(name,): each.models for name, each in all_recipes().items()}
    draft = GraphDraft(opset, number)
    for _ in range(_TRIES):
        if len(draft.steps) >= nodes:
            break
        is_chain = nodes - len(draft.steps) > 1 and random.random() < 0.5
        operators = pick(dict.fromkeys(CHAINS, 1.0) if is_chain else singles)
        for position, operator in enumerate(operators):
            is_branch = not position and random.random() < 0.3
            draft = _with_node(draft, operator, random, first, is_branch, is_avoided)
    plan = GraphPlan(opset=opset, seed=number, steps=tuple(draft.steps))
    dynamic = plan.model_copy(update={"dynamic": pick(dict(zip(DYNAMIC_AXES, (9, 2, 1, 1), strict=True)))})
    with suppress(UnfitError):
        graph = build(dynamic)
        return dynamic if len(graph.samples) > 1 and not is_avoided(graph.model) else plan
    return plan


def _with_node(
    draft: GraphDraft,
    operator: str,
    random: Random,
    first: dict[str, str],
    is_branch: bool,
    is_avoided: Callable[[ModelProto], bool],
) -> GraphDraft:
    """Return the draft with one more node, or as it is if the operator does not fit."""
    name = f"t{len(draft.steps)}"
    for _ in range(_TRIES_PER_NODE):
        source = draft.steps[-1].name if draft.steps else None
        source = RandomChooser(random).choose("", list(draft.tensors)) if source and is_branch else source
        step, longer = Step(name=name, operator=operator, source=source, is_output=random.random() < 0.05), draft.copy()
        with suppress(UnfitError):
            longer.add(step, RandomChooser(random, None if source else first))
            shape = longer.tensors[name].shape if name in longer.tensors else None
            fits = shape is not None and len(shape) <= _HIGHEST_RANK and math.prod(shape) <= _MOST_ELEMENTS
            if fits and (source or f"{name}_in" in longer.tensors) and not is_avoided(longer.model()):
                return longer
    return draft

"""The sweep is large, stable and fair, and its models are valid."""

import itertools
from collections import Counter
from functools import cache

import onnx
import pytest

from trtmatrix.graph.node_features import features_of_nodes
from trtmatrix.reference.runtimes import RUNTIMES
from trtmatrix.sources.generated.build import build
from trtmatrix.sources.generated.choices import UnfitError
from trtmatrix.sources.generated.plan import GraphPlan, Step
from trtmatrix.sources.generated.recipes.registry import all_recipes
from trtmatrix.sources.generated.sweep import interleaved, models_of, opsets_of, sample_of
from trtmatrix.sources.generated.validity import check_graph

models = cache(models_of)


def features(operator, chosen=None):
    return [next(features_of_nodes(build(each.plan).model)).features for each in chosen or models(operator)]


def test_nearly_every_model_of_the_sample_is_valid_and_has_a_reference(tmp_path):
    groups = [models(operator) for operator in all_recipes()]
    assert sum(map(bool, groups)) >= 150
    assert len({each.name for group in groups for each in group}) >= 10_500
    outcomes, has_valid = Counter(), set()
    for model in (each for group in groups for each in itertools.islice(sample_of(group), 3)):
        try:
            reference = check_graph(build(model.plan), tmp_path / "model.onnx", RUNTIMES, may_widen=True)
        except UnfitError:
            outcomes["unfit"] += 1
            continue
        outcomes[reference.outputs is not None] += 1
        has_valid |= set(model.plan.operators)
    assert has_valid == {operator for operator in all_recipes() if models(operator)}
    assert outcomes["unfit"] < 0.02 * outcomes.total()
    assert outcomes[True] > 0.85 * outcomes.total()


def test_any_beginning_has_the_same_share_of_each_operator():
    groups = [models("Add"), models("Conv"), models("Relu")]
    ordered = interleaved(groups)
    for end in range(1, len(ordered), 7):
        counts = Counter(each.plan.operators[0] for each in ordered[:end])
        assert all(abs(counts[group[0].plan.operators[0]] - len(group) * end / len(ordered)) <= 1.5 for group in groups)


def test_add_has_every_type_rank_and_opset_with_broadcasting_constants_and_dynamic_sizes():
    found = features("Add")
    seen = {name: {each[name] for each in found if name in each} for name in set().union(*found)}
    assert seen["the rank"] >= set(range(7))
    assert seen["the type"] >= {"float", "float16", "bfloat16", "double", "int8", "uint8", "int32", "int64"}
    assert seen["the opset"] == set(opsets_of("Add")) == {7, 13, 14}
    assert seen["the shape"] == {"static", "dynamic"}
    assert seen["`B`"] == seen["`A`"] == {"constant", "a run-time input"}
    assert seen["broadcasting"] == {"needed", "not needed"}
    assert "of size 1" in seen["the smallest axis"]


@pytest.mark.parametrize(
    ("operator", "one", "other", "pairs"),
    [
        ("Conv", "strides", "group", 5 * 4),
        ("AveragePool", "ceil_mode", "count_include_pad", 3 * 3),
        ("GridSample", "padding_mode", "align_corners", 4 * 3),
        ("ArgMax", "keepdims", "select_last_index", 3 * 3),
    ],
)
def test_each_pair_of_attribute_values_occurs_with_the_omitted_defaults(operator, one, other, pairs):
    choices = [each.plan.steps[0].choices for each in models(operator) if each.covers]
    assert len({(each[one], each[other]) for each in choices if one in each and other in each}) == pairs


def test_the_sample_has_every_rank_and_every_value_of_an_attribute():
    sample = list(sample_of(models("ScatterND")))
    found = features("ScatterND", sample)
    assert len(sample) < 15
    assert {each["the rank"] for each in found} == set(range(1, 7))
    assert {each.get("the value of `reduction`") for each in found} >= {"none", "add", "mul", "max", "min"}


def test_a_pooling_window_always_fits_into_its_padded_input():
    for model in (build(each.plan).model for each in models("MaxPool")):
        given = {each.name: onnx.helper.get_attribute_value(each) for each in model.graph.node[0].attribute}
        sizes = [
            axis.dim_value or int(axis.dim_param[1:].split("_")[0])
            for axis in model.graph.input[0].type.tensor_type.shape.dim
        ]
        spans = zip(given["kernel_shape"], given.get("dilations", itertools.repeat(1)), sizes[2:], strict=False)
        assert all((kernel - 1) * dilation < size for kernel, dilation, size in spans)


def test_a_slice_without_axes_names_every_axis():
    for model in (build(each.plan).model for each in models("Slice") if each.plan.opset >= 10):
        inputs = model.graph.node[0].input
        if not any(inputs[3:4]):
            starts = [list(each.dims) for each in model.graph.initializer if each.name == inputs[1]]
            assert starts in ([], [[len(model.graph.input[0].type.tensor_type.shape.dim)]])


def test_a_graph_on_whose_shape_the_runtimes_and_the_specification_disagree_is_not_used(tmp_path):
    choices = {"rank": "3", "size 2": "5", "kernel": "1", "strides": "3", "ceil_mode": "1"}
    graph = build(GraphPlan(opset=12, steps=(Step(name="y", operator="MaxPool", choices=choices),)))
    with pytest.raises(UnfitError, match="shape inference gives"):
        check_graph(graph, tmp_path / "model.onnx", RUNTIMES, may_widen=True)


@pytest.mark.parametrize(
    ("operator", "dtype", "may_widen", "problem"),
    [
        ("ReduceMean", "int32", True, "does not define"),
        ("Cosh", "bfloat16", False, "only onnx.reference"),
        ("Cosh", "bfloat16", True, ""),
    ],
)
def test_values_count_as_a_reference_only_if_they_are_certain(tmp_path, operator, dtype, may_widen, problem):
    graph = build(GraphPlan(opset=22, steps=(Step(name="y", operator=operator, choices={"type": dtype}),)))
    reference = check_graph(graph, tmp_path / "model.onnx", RUNTIMES, may_widen=may_widen)
    assert (reference.outputs is None, problem in reference.problem) == (bool(problem), True)


def test_the_sweep_runs_on_a_real_release_and_keeps_the_features_of_each_model(project):
    done = project.run("--suite", "operators-sample", "--case", "ScatterND-*", "--target", "rtx-1.7")
    outcomes = {(cell["export"]["features"].get("the value of `reduction`"), cell["outcome"]) for cell in done.cells}
    assert done.code == 0
    assert {("none", "built"), ("add", "fail")} <= outcomes
    assert ("add", "built") not in outcomes

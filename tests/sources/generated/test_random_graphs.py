import itertools
from functools import cache

import onnx
from hypothesis import given, settings
from hypothesis import strategies as st

from trtmatrix.graph import queries
from trtmatrix.reference.runtimes import RUNTIMES
from trtmatrix.sources.generated.build import GeneratedGraph, build
from trtmatrix.sources.generated.random_graphs import CHAINS, random_plan
from trtmatrix.sources.generated.recipes.registry import all_recipes
from trtmatrix.sources.generated.simplify import simpler_plans
from trtmatrix.sources.generated.validity import check_graph, instability
from trtmatrix.worker.draw import Draw

plan_at = cache(random_plan)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(0, 10**6))
def test_a_seed_repeats_a_graph_that_onnx_accepts(seed, number):
    graph = build(random_plan(seed, number))
    assert graph.model == build(random_plan(seed, number)).model
    onnx.shape_inference.infer_shapes(graph.model, check_type=True, strict_mode=True)
    assert [set(sample) for sample in graph.samples] == [{each.name for each in graph.model.graph.input}] * len(
        graph.samples
    )


def test_the_graphs_have_branches_chains_fp16_and_dynamic_sizes():
    plans = [plan_at(0, number) for number in range(80)]
    models = [build(plan).model for plan in plans]
    pairs = {pair for chain in CHAINS for pair in itertools.pairwise(chain)}
    reads = [[name for node in model.graph.node for name in node.input if name] for model in models]
    assert {name for chain in CHAINS for name in chain} <= all_recipes().keys()
    assert sum(not pairs.isdisjoint(itertools.pairwise(plan.operators)) for plan in plans) > 20
    assert sum(len(set(names)) < len(names) for names in reads) > 15
    assert sum(queries.own_precision(model) == "fp16" for model in models) > 8
    assert sum(plan.dynamic != "none" for plan in plans) > 5


def test_an_avoided_node_is_in_no_graph():
    plans = [random_plan(0, number, lambda model: "Conv" in queries.operators(model)) for number in range(30)]
    assert any("Conv" in plan_at(0, number).operators for number in range(30))
    assert not any("Conv" in plan.operators for plan in plans)


@settings(max_examples=8)
@given(st.integers(0, 79))
def test_always_taking_the_first_simpler_plan_ends_at_one_node(number):
    plan = plan_at(0, number)
    for _ in range(60):
        if (simpler := next(simpler_plans(plan), None)) is None:
            break
        assert len(simpler.steps) <= len(plan.steps)
        plan = simpler
    assert (len(plan.steps), plan.dynamic, simpler) == (1, "none", None)


def test_a_graph_that_amplifies_a_tiny_change_is_unstable(tmp_path):
    def problem(body):
        text = f"g (float[64] x) => (float[64] y) <float many = {{3000}}> {{ {body} }}"
        graph = GeneratedGraph(queries.from_text(text, 17), [{"x": Draw(0).floats(64)}], is_defined=True)
        path = tmp_path / "model.onnx"
        return instability(graph, path, check_graph(graph, path, RUNTIMES, may_widen=False).outputs)

    assert problem("y = Sin(x)") == ""
    assert "tiny change" in problem("large = Mul(x, many)  y = Sin(large)")

"""Searches for the fewest nodes that fail, by delta debugging. `reduce` and the diagnosis of `check` share it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from trtmatrix.enums import Outcome
from trtmatrix.graph.extract import GraphIndex, Nodes
from trtmatrix.verdict.attempt import Attempt

_MAX_TRIED_ALONE = 8
_ANCESTORS_TRIED = (16, 64, 256)


def suspect_nodes(graph_index: GraphIndex, failure: Attempt) -> Iterator[Nodes]:
    """Yield subgraphs worth trying, the smallest and likeliest first."""
    nodes = list(enumerate(graph_index.nodes))
    if failure.silent:
        wrong = wrong_outputs(graph_index, failure)
        yield from sorted((graph_index.ancestors([name]) for name in wrong), key=len)[:_MAX_TRIED_ALONE]
        return
    if named := named_nodes(graph_index, failure):
        yield named
        yield graph_index.with_neighbours(named)
        yield graph_index.with_neighbours(tuple(range(named[0], named[-1] + 1)))
    operators = {failure.operator} if failure.operator else _operators_mentioned(graph_index, failure.message)
    suspects = tuple(position for position, node in nodes if node.op_type in operators)
    if len(suspects) <= _MAX_TRIED_ALONE:
        yield from ((position,) for position in suspects)
    yield suspects
    yield graph_index.with_neighbours(suspects)
    # The cause of a shape error may lie far before the node that reports it.
    before = graph_index.ancestors(name for position in named for name in graph_index.nodes[position].outputs)
    yield from (before[-count:] for count in _ANCESTORS_TRIED if count < len(before))
    yield before
    # Fold the constants: with the shape arithmetic, and without it.
    yield tuple(position for position, node in nodes if not graph_index.input_dependent.isdisjoint(node.outputs))
    yield tuple(position for position, node in nodes if not graph_index.constants.issuperset(node.outputs))


def wrong_outputs(graph_index: GraphIndex, failure: Attempt) -> Sequence[str]:
    """A wrong shape or type has no figures for each output, so then any output may be the wrong one."""
    return [each.name for each in failure.outputs if each.outcome == Outcome.FAIL] or graph_index.outputs


def named_nodes(graph_index: GraphIndex, failure: Attempt) -> Nodes:
    """Return the nodes that a failure may be about, going by the names in it."""
    # A fused layer is named after its first and last node, as in {ForeignNode[a...b]}.
    words = {failure.node, *words_of(failure.node)} if failure.node else words_of(failure.message)
    return tuple(position for position, node in enumerate(graph_index.nodes) if not words.isdisjoint(node.names))


def words_of(message: str) -> set[str]:
    """Return the words that may be the name of a node or a tensor."""
    words = re.split(r"\.\.\.|[\s\[\]{}()'\",+]+", message)
    return {form for word in words for form in (word, word.rstrip(".:;!"))} - {""}


def _operators_mentioned(graph_index: GraphIndex, message: str) -> set[str]:
    """A crash names no node, but TensorRT's last error may name a layer: `addPoolingNd` points at AveragePool."""
    return {
        operator
        for operator in {node.op_type for node in graph_index.nodes}
        if any(word in message for word in re.findall(r"[A-Z][a-z]{3,}", operator))
    }


#: A crash is expensive, since it costs a worker. Then many small subgraphs that work cost less than a few large
#: subgraphs that fail, so the graph is split into more parts.
_PARTS, _PARTS_IF_EXPENSIVE = 4, 12


def ddmin(
    nodes: Nodes, fails: Callable[[Nodes], bool], hints: Iterable[Nodes] = (), *, is_expensive: bool = False
) -> Nodes:
    """Return a part of `nodes` that fails, and from which no one node can be left out. `hints` are tried first."""
    fails = cache(fails)

    def first_failing(candidates: Iterable[Nodes]) -> Nodes | None:
        return next((each for each in candidates if 0 < len(each) < len(nodes) and fails(each)), None)

    nodes = first_failing(hints) or nodes
    while smaller := first_failing(_windows(nodes, is_expensive)):
        nodes = smaller
    # What is left needs nodes that lie apart, so shorter and shorter runs of nodes are removed.
    size = max(1, len(nodes) // 2)
    while True:
        before = nodes
        for run in [before[start : start + size] for start in range(0, len(before), size)][::-1]:
            nodes = first_failing([_without(nodes, run)]) or nodes
        if size == 1 and nodes == before:
            return nodes
        size = max(1, min(size, len(nodes)) // 2)


def _windows(nodes: Nodes, is_expensive: bool) -> Iterator[Nodes]:
    """Yield runs of nodes, short ones first. They overlap, so that each pair of neighbours is in some run."""
    parts = _PARTS_IF_EXPENSIVE if is_expensive else _PARTS
    shortest = 1 if len(nodes) <= 2 * parts else -(-len(nodes) // parts)
    for size in sorted({shortest, max(shortest, 2), -(-len(nodes) // 2)}):
        stride = max(1, size * 3 // 4)
        for start in range(0, len(nodes) - size + stride, stride):
            yield nodes[start : start + size]


def _without(nodes: Nodes, run: Sequence[int]) -> Nodes:
    leaving = set(run)
    return tuple(node for node in nodes if node not in leaving)

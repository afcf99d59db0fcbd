"""Guesses, from what a failure says, which nodes it is about. A wrong guess costs one build."""

from __future__ import annotations

import re
from collections.abc import Iterator

from trtmatrix.enums import Outcome
from trtmatrix.graph.extract import GraphIndex, Nodes
from trtmatrix.verdict.attempt import Attempt

_MAX_TRIED_ALONE = 8


def suspect_nodes(graph_index: GraphIndex, failure: Attempt) -> Iterator[Nodes]:
    """Yield subgraphs worth trying, the smallest and likeliest first."""
    nodes = list(enumerate(graph_index.nodes))
    if failure.silent:
        # A wrong shape or type has no figures for each output, so then any output may be the wrong one.
        wrong = [each.name for each in failure.outputs if each.outcome == Outcome.FAIL] or graph_index.outputs
        yield from sorted((graph_index.ancestors([name]) for name in wrong), key=len)[:_MAX_TRIED_ALONE]
        return
    # A fused layer is named after its first and last node, as in {ForeignNode[a...b]}.
    words = {failure.node, *re.split(r"\.\.\.|[\s\[\]{}()'\",+]+", failure.node or "")} - {"", None}
    named = tuple(position for position, node in nodes if not words.isdisjoint((node.name, *node.outputs)))
    if named:
        yield named
        yield graph_index.with_neighbours(named)
        yield graph_index.with_neighbours(tuple(range(named[0], named[-1] + 1)))
    operators = {failure.operator} if failure.operator else _operators_mentioned(graph_index, failure.message)
    suspects = tuple(position for position, node in nodes if node.op_type in operators)
    if len(suspects) <= _MAX_TRIED_ALONE:
        yield from ((position,) for position in suspects)
    yield suspects
    yield graph_index.with_neighbours(suspects)


def _operators_mentioned(graph_index: GraphIndex, message: str) -> set[str]:
    """A crash names no node, but TensorRT's last error may name a layer: `addPoolingNd` points at AveragePool."""
    return {
        operator
        for operator in {node.op_type for node in graph_index.nodes}
        if any(word in message for word in re.findall(r"[A-Z][a-z]{3,}", operator))
    }

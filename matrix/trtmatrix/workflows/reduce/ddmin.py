"""Delta debugging: finds a small part of a list of nodes that still fails, in few tests."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from trtmatrix.graph.extract import Nodes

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

"""Finds the first node whose output an engine computes wrongly.

Marking a tensor as an output stops TensorRT from fusing across it, and that often removes the fault. So no tensor is
exposed inside a graph. The graph is cut after a node instead, and the nodes before the cut are fused as before.
"""

from __future__ import annotations

from bisect import bisect_left
from functools import cache

from trtmatrix.enums import Outcome, Stage
from trtmatrix.graph.extract import Nodes
from trtmatrix.runner.executor import CellOptions
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import ended_alike
from trtmatrix.workflows.ddmin import ddmin, wrong_outputs
from trtmatrix.workflows.diagnosis.records import TensorError, WrongNode
from trtmatrix.workflows.diagnosis.trials import SubgraphTrials

#: A cut may fail for another reason, such as an output type that is refused. Then this many later cuts are tried.
_OTHER_CUTS = 3
#: Of the nodes that a fault needs, this many are also tried without the nodes after them.
_MOST_BEGINNINGS = 4
#: The error is measured at this many nodes after the wrong node.
_DOWNSTREAM_NODES = 3


class WrongNodeSearch:
    """`found` holds what is known so far, also after `run` has raised an error."""

    def __init__(self, trials: SubgraphTrials, failure: Attempt) -> None:
        self.found: WrongNode | None = None
        self._trials, self._index, self._failure = trials, trials.index, failure
        self._verdict = cache(trials.run)

    def run(self) -> None:
        prefix = self._shortest_wrong_prefix()
        last_nodes = (prefix[-count:] for count in (1, 2, 4, 8, 16))
        nodes = ddmin(prefix, self._is_wrong, last_nodes) if prefix else ()
        # A node with a wrong output shape fails in another way, and looks right until another node broadcasts it.
        beginnings = (nodes[:count] for count in range(1, min(len(nodes), _MOST_BEGINNINGS)))
        nodes = next((each for each in beginnings if (alone := self._verdict(each)) and alone.silent), nodes)
        failure = self._verdict(nodes) if nodes else None
        again = self._trials.run(nodes, CellOptions(confirm=False, isolated=True)) if failure else None
        if failure is None or again is None or not ended_alike(again, failure):
            return
        wrong = {each.name for each in again.outputs if each.outcome == Outcome.FAIL}
        position = next((each for each in nodes if not wrong.isdisjoint(self._index.nodes[each].outputs)), nodes[-1])
        others = tuple(self._trials.node(each) for each in nodes if each != position)
        node = self._trials.node(position)
        growth = [TensorError(node=node, error=again.error, is_wrong=True)]
        self.found = WrongNode(node=node, message=again.message, together_with=others, growth=tuple(growth))
        growth += filter(None, map(self._error_at, self._downstream(position)))
        self.found = self.found.model_copy(update={"growth": tuple(growth)})

    def _is_wrong(self, nodes: Nodes) -> bool:
        verdict = self._verdict(nodes)
        return verdict is not None and ended_alike(verdict, self._failure)

    def _shortest_wrong_prefix(self) -> Nodes:
        """Bisect the nodes that lead to a wrong output. Shape arithmetic is kept only where a node needs it."""
        index = self._index
        wrong = wrong_outputs(index, self._failure)
        for nodes in (index.ancestors(wrong), tuple(range(len(index.nodes)))):  # The fault may need the other outputs.
            cuts = [each for each in nodes if not index.input_dependent.isdisjoint(index.nodes[each].outputs)]
            count = bisect_left(range(1, len(cuts)), True, key=lambda count: self._is_wrong_within(cuts, count)) + 1
            tried = (self._up_to(cuts[:end]) for end in range(count, min(count + _OTHER_CUTS, len(cuts)) + 1))
            if prefix := next(filter(self._is_wrong, (*tried, nodes)), ()):
                return prefix
        return ()

    def _is_wrong_within(self, cuts: list[int], count: int) -> bool:
        for end in range(count, min(count + _OTHER_CUTS, len(cuts)) + 1):
            verdict = self._verdict(nodes := self._up_to(cuts[:end]))
            if verdict is not None and verdict.stage is Stage.COMPARE:
                return self._is_wrong(nodes)
        return False

    def _up_to(self, positions: list[int]) -> Nodes:
        return self._index.ancestors(name for each in positions for name in self._index.nodes[each].outputs)

    def _downstream(self, position: int) -> list[int]:
        """Return evenly spaced nodes between the wrong node and the last node that depends on it."""
        index = self._index
        after = [
            each for each in index.descendants((position,)) if index.nodes[each].outputs[0] in index.input_dependent
        ]
        steps = range(1, _DOWNSTREAM_NODES + 1) if after else ()
        return sorted({after[(len(after) - 1) * step // _DOWNSTREAM_NODES] for step in steps})

    def _error_at(self, position: int) -> TensorError | None:
        verdict = self._verdict(self._up_to([position]))
        if verdict is None or verdict.stage is not Stage.COMPARE:
            return None
        node = self._trials.node(position)
        return TensorError(node=node, error=verdict.error, is_wrong=verdict.outcome.is_failure)

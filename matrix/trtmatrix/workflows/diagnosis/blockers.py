"""Lists every node that a release cannot parse or build.

TensorRT stops at the first such node. So that node is cut out, its outputs become inputs, and the rest is built again.
A cut fixes sizes and folds constants, which makes the graph easier. It also makes new inputs and outputs, which can
fail by themselves. Nodes whose failure may have that cause are reported as not checked.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from onnx import TensorProto

from trtmatrix.enums import Outcome, Stage
from trtmatrix.errors import HostError, StoppedError
from trtmatrix.graph.extract import Nodes
from trtmatrix.knowledge.explanations import explain
from trtmatrix.runner.executor import CellOptions
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.verdict.comparison import ended_alike
from trtmatrix.workflows.ddmin import ddmin, named_nodes, suspect_nodes, words_of
from trtmatrix.workflows.diagnosis.records import Cause, GraphNode, is_blocked
from trtmatrix.workflows.diagnosis.trials import PARSE_ONLY, UNCONFIRMED, SubgraphTrials

#: After this many nodes of a refused operator in a row were accepted, the others are left to the next whole parse.
_MOST_ACCEPTED = 12
#: The inputs of this many nodes are computed in one run.
_BATCH = 48
#: Releases refuse a model input of another type, though the same node may work inside the graph.
_INPUT_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL)
#: A message about a model's input or output that does not name it.
_ABOUT_A_PORT = re.compile(r"(input|output) type of|ONNX dat[ae] type|ONNX dimensions")
#: A message that a wrong guess of a type or a shape could cause.
_ABOUT_OPERANDS = re.compile(r"(?i)type|shape|dim|rank|int32|int64|bool|float|channel|ax[ei]s|constant|weights|size")


class BlockerSearch:
    """`causes`, `limits` and `unchecked` hold what is known so far, also after `run` has raised an error."""

    def __init__(self, trials: SubgraphTrials) -> None:
        self.causes: list[Cause] = []
        self.limits: list[str] = []
        #: Nodes that could not be tried without a refused node beside them.
        self.unchecked: list[GraphNode] = []
        #: The nodes that have not been cut out.
        self.remaining: Nodes = tuple(range(len(trials.index.nodes)))
        #: The outputs of removed nodes that became constants, since the release refuses them as inputs.
        self.frozen: set[str] = set()
        self._trials, self._index = trials, trials.index
        #: Whether the failure comes from a subgraph, and not from the user's file.
        self._is_cut = False

    def run(self, failure: Attempt) -> None:
        found: Attempt | None = failure
        while found is not None and is_blocked(found):
            count = len(self.remaining)
            self._examine(found)
            if len(self.remaining) == count and self._is_cut:
                self.limits.append("No node could be cut out for the last cause, so there may be more.")
                return
            self._is_cut = True
            found = self._try_remaining()

    def _examine(self, failure: Attempt) -> None:
        """Record the nodes that cause a failure and the nodes like them, and remove them."""
        try:
            culprits = self._named_by(failure) or self._search(failure)
        except (StoppedError, HostError):
            self._record(failure, ())
            raise
        if self._may_be_caused_by_cut(failure, culprits):
            self._remove(culprits)
            self._leave_unchecked(culprits)
            return
        named = tuple(position for position in named_nodes(self._index, failure) if position in culprits)
        last = (named or culprits)[-1:]
        self._record(failure, last, tuple(position for position in culprits if position not in last))
        unsupported = [each for operator in failure.unsupported for each in self._record_unsupported(operator, failure)]
        self._remove([*culprits, *unsupported])
        if len(culprits) == 1 and self._trials.has_values:
            self._remove_similar(culprits[0], failure)

    def _named_by(self, failure: Attempt) -> Nodes:
        """Return the node that the parser names, unless several nodes have that name."""
        nodes = self._index.nodes
        named = tuple(
            position
            for position in self.remaining
            if failure.node in nodes[position].names and failure.operator in self._operators(position)
        )
        return named if len(named) == 1 else ()

    def _search(self, failure: Attempt) -> Nodes:
        """Return no nodes if the cause is none, as with a constant or an input that no node reads."""

        def fails(nodes: Nodes) -> bool:
            verdict = self._trials.run(nodes, _options_for(failure), self.frozen)
            return verdict is not None and ended_alike(verdict, failure)

        remaining = set(self.remaining)
        hints = (tuple(filter(remaining.__contains__, hint)) for hint in suspect_nodes(self._index, failure))
        if not self._is_cut and failure.stage is Stage.PARSE and not fails(self.remaining):
            return ()
        found = ddmin(self.remaining, fails, hints, is_expensive=failure.outcome is Outcome.CRASH)
        return found if found != self.remaining or self._is_cut or fails(found) else ()

    def _may_be_caused_by_cut(self, failure: Attempt, culprits: Nodes) -> bool:
        """A release may fail on an input, an output or a guessed type that only the cut has made."""
        if not self._is_cut or failure.operator in failure.unsupported:
            return False
        index, tensors = self._index, self._tensors(culprits)
        if self._may_be_caused_by_guess(failure, culprits):
            return True
        outputs = tensors.intersection(index.outputs_of(self.remaining)).difference(index.outputs)
        if outputs and len(culprits) > 1:  # A new output changes which nodes are fused.
            return True
        made = outputs | tensors.intersection(index.inputs_of(self.remaining)).difference(index.inputs)
        is_named = made if _ABOUT_A_PORT.search(failure.message) else made & words_of(failure.message)
        return bool(is_named) and not failure.operator

    def _may_be_caused_by_guess(self, failure: Attempt, positions: Nodes) -> bool:
        return bool(_ABOUT_OPERANDS.search(failure.message) and self._guessed_before(positions))

    def _guessed_before(self, positions: Nodes) -> str | None:
        """Return a tensor before these nodes whose type and shape were guessed."""
        index, guessed = self._index, self._trials.subgraphs.guessed
        if not guessed:
            return None
        return min(self._tensors(index.ancestors(index.inputs_of(positions))) & guessed, default=None)

    def _record_unsupported(self, operator: str, failure: Attempt) -> Nodes:
        """Every node of an operator that the parser lacks is refused. One of them is parsed, to get the message."""
        nodes = tuple(position for position in self.remaining if operator in self._operators(position))
        if not nodes:
            return ()
        own = failure if failure.operator == operator else self._run_alone(nodes[0], PARSE_ONLY)
        if own is None or not is_blocked(own) or (own.operator != operator and own.unsupported != (operator,)):
            own = Attempt(
                outcome=Outcome.FAIL, stage=Stage.PARSE, message=f"The parser lists {operator} as unsupported."
            )
        self._record(own.model_copy(update={"operator": operator, "unsupported": (operator,)}), nodes)
        return nodes

    def _remove_similar(self, culprit: int, failure: Attempt) -> None:
        """Try each node of the same operator alone, which is faster than a parse of the whole graph for each."""
        operator = self._index.nodes[culprit].op_type
        similar = [position for position in self.remaining if self._index.nodes[position].op_type == operator]
        accepted = 0
        for number, position in enumerate(similar):
            if number % _BATCH == 0:
                self._trials.subgraphs.compute(sorted(self._tensors(similar[number : number + _BATCH], weights=False)))
            verdict = self._run_alone(position, _options_for(failure))
            is_guess = self._may_be_caused_by_guess(failure, (position,))
            if verdict is not None and ended_alike(verdict, failure) and not is_guess:
                self._record(verdict, (position,))
                self._remove((position,))
                accepted = 0
            elif (accepted := accepted + 1) == _MOST_ACCEPTED:
                return

    def _run_alone(self, position: int, options: CellOptions) -> Attempt | None:
        self._trials.subgraphs.assume_values(self._index.inputs_of((position,)))
        return self._trials.run((position,), options, self.frozen)

    def _try_remaining(self) -> Attempt | None:
        """Build what is left. A tensor that the cut made an input becomes a constant if the message names it."""
        if not self.remaining:
            return None
        subgraphs = self._trials.subgraphs
        added = [name for name in self._index.inputs_of(self.remaining) if name not in self._index.inputs]
        subgraphs.forget_values()
        subgraphs.compute([*added, *self._index.outputs_of(self.remaining)])
        subgraphs.assume_values(added)
        # The builder checks sizes, and a guessed size would give false failures.
        options = PARSE_ONLY if subgraphs.guessed else UNCONFIRMED
        while (verdict := self._trials.run(self.remaining, options, self.frozen)) and is_blocked(verdict):
            named = words_of(verdict.message).intersection(added)
            if _ABOUT_A_PORT.search(verdict.message) and not verdict.operator:
                types = self._index.types
                named.update(name for name in added if name in types and types[name].element_type not in _INPUT_TYPES)
            if named <= self.frozen:
                return verdict
            self.frozen |= named
        if verdict is None or not verdict.outcome.is_conclusive:
            self.limits.append("The rest of the graph could not be tried, so there may be more causes.")
        elif subgraphs.guessed:
            self.limits.append(
                "The rest of the graph parses. It was not built, since a custom operator's shape is unknown."
            )
        return verdict

    def _remove(self, nodes: Iterable[int]) -> None:
        """Also remove the nodes that share a string or a sequence with them, since a cut cannot pass through those."""
        leaving = set(nodes)
        for position in sorted(leaving):
            if self._index.nodes[position].inner:
                self.limits.append(f"Other nodes inside {self._trials.node(position)} may be refused too.")
        while shared := self._tensors(leaving) & self._index.non_numeric:
            joined = {position for position in self.remaining if shared & self._tensors([position])} - leaving
            if not joined:
                break
            leaving |= joined
            self._leave_unchecked(sorted(joined))
        self.remaining = tuple(position for position in self.remaining if position not in leaving)

    def _leave_unchecked(self, positions: Iterable[int]) -> None:
        self.unchecked += [self._trials.node(position) for position in positions]

    def _record(self, failure: Attempt, positions: Nodes, together_with: Nodes = ()) -> None:
        nodes = [each for position in positions for each in self._blamed(position, failure)]
        number = next((at for at, cause in enumerate(self.causes) if ended_alike(cause.failure, failure)), None)
        if number is not None:
            known = self.causes[number]
            self.causes[number] = known.model_copy(update={"nodes": tuple(dict.fromkeys([*known.nodes, *nodes]))})
            return
        index = self._index
        tensors = self._tensors(positions) if positions else words_of(failure.message)
        types = {TensorProto.DataType.Name(index.types[name][0]).lower() for name in tensors if name in index.types}
        domains = {index.nodes[position].domain for position in positions}
        cause = Cause(
            failure=failure.model_copy(update={"log": ""}),
            nodes=tuple(nodes),
            together_with=tuple(self._trials.node(position) for position in together_with),
            explanation=explain(failure.message, domains, types, {node.operator for node in nodes}),
            guessed_tensor=None if failure.operator in failure.unsupported else self._guessed_before(positions),
        )
        self.causes.append(cause)

    def _blamed(self, position: int, failure: Attempt) -> list[GraphNode]:
        """Return the nodes inside this node that the failure is about, or else the node itself."""
        node = self._index.nodes[position]
        inner = [each for each in node.inner if each[1] == failure.operator != node.op_type]
        if len(inner) > 1 and failure.operator not in failure.unsupported:
            inner = [each for each in inner if failure.node in (each[0], each[2], f"node_of_{each[2]}")]
        found = [GraphNode(node=name or output, operator=kind, inside=node.label) for name, kind, output in inner]
        return found or [self._trials.node(position)]

    def _operators(self, position: int) -> set[str]:
        node = self._index.nodes[position]
        return {node.op_type, *(operator for _, operator, _ in node.inner)}

    def _tensors(self, positions: Iterable[int], *, weights: bool = True) -> set[str]:
        nodes = [self._index.nodes[position] for position in positions]
        names = {name for node in nodes for name in (*node.reads, *node.outputs)}
        return names if weights else names.difference(self._index.weights)


def _options_for(failure: Attempt) -> CellOptions:
    return PARSE_ONLY if failure.stage is Stage.PARSE else UNCONFIRMED

"""What a diagnosis finds. These records are cached, and are not part of the stored results."""

from __future__ import annotations

from trtmatrix.enums import Outcome, Stage
from trtmatrix.verdict.attempt import Attempt, Record
from trtmatrix.verdict.comparison import failure_signature


def is_blocked(verdict: Attempt) -> bool:
    """Say whether the parser or the builder refused the model, or crashed on it."""
    return verdict.outcome in (Outcome.FAIL, Outcome.CRASH) and verdict.stage in (Stage.PARSE, Stage.BUILD)


def has_wrong_numbers(verdict: Attempt) -> bool:
    is_wrong = verdict.outcome is Outcome.FAIL and verdict.stage is Stage.COMPARE
    return is_wrong and not verdict.is_models_fault


class GraphNode(Record):
    #: Its name, or the name of its first output.
    node: str
    operator: str
    #: The If, Loop, Scan or function call that holds it.
    inside: str | None = None

    def __str__(self) -> str:
        return f"'{self.node}' ({self.operator}{f', inside {self.inside!r}' if self.inside else ''})"


class Cause(Record):
    """One way in which a release fails to parse or build, with every node that it was seen for."""

    #: The first such failure, without its log.
    failure: Attempt
    #: Empty if the search ended before it found a node.
    nodes: tuple[GraphNode, ...]
    #: The other nodes that the failure needs. Empty if each node fails alone.
    together_with: tuple[GraphNode, ...] = ()
    #: One plain sentence, if the message needs one.
    explanation: str = ""
    #: The output of a custom operator before these nodes, if its type and shape had to be guessed.
    guessed_tensor: str | None = None


class TensorError(Record):
    """How wrong the output of a node is, when the graph is cut after that node."""

    node: GraphNode
    #: As in `Attempt`. None for a wrong shape or a NaN.
    error: float | None
    is_wrong: bool


class WrongNode(Record):
    node: GraphNode
    #: How the node's output is wrong, when its inputs are correct.
    message: str
    #: The other nodes that the fault needs, usually because TensorRT fuses them. Empty if the node is wrong alone.
    together_with: tuple[GraphNode, ...]
    #: The error at the node, and at some nodes between it and the model's outputs.
    growth: tuple[TensorError, ...] = ()


class Diagnosis(Record):
    """The diagnosis of one cell."""

    causes: tuple[Cause, ...] = ()
    wrong_node: WrongNode | None = None
    #: A sentence, if only some of the sizes fail.
    sizes: str = ""
    #: The nodes that cannot be tried without a refused node, such as those that read its sequence.
    unchecked: tuple[GraphNode, ...] = ()
    #: Sentences that say what else was not checked.
    limits: tuple[str, ...] = ()
    #: False if a time limit or a host error ended the search.
    is_finished: bool = True

    @property
    def signature(self) -> object:
        """Diagnoses with equal signatures blame the same nodes for the same causes."""
        causes = tuple((failure_signature(cause.failure), cause.nodes) for cause in self.causes)
        return causes, self.wrong_node and self.wrong_node.node, self.sizes, self.limits


class RangeProblem(Record):
    """A node whose values FP16 cannot hold."""

    node: GraphNode
    #: The largest magnitude for an overflow, and the magnitude that is lost for an underflow.
    value: float


class GraphFindings(Record):
    """What is known of a model without TensorRT."""

    #: The nodes whose output shape depends on the values of the inputs.
    data_dependent: tuple[GraphNode, ...] = ()
    overflows: tuple[RangeProblem, ...] = ()
    underflows: tuple[RangeProblem, ...] = ()

"""A plan: the choices that make one graph. The same plan gives the same graph on every host."""

from __future__ import annotations

from trtmatrix.verdict.attempt import Record

#: Which axes of the graph's inputs are dynamic. An axis stays static if a constant or an attribute depends on its size.
DYNAMIC_AXES = ("none", "first", "last", "all")


class Step(Record):
    """One node."""

    #: The name of its first output.
    name: str
    operator: str
    #: The tensor that is its first input. None for a new input of the graph.
    source: str | None = None
    #: The label of the option that was taken, by the name of the choice.
    choices: dict[str, str] = {}
    #: Whether its output is an output of the graph, although another node reads it.
    is_output: bool = False


class GraphPlan(Record):
    opset: int
    steps: tuple[Step, ...]
    #: One of `DYNAMIC_AXES`.
    dynamic: str = "none"
    #: For the values of inputs and weights.
    seed: int = 0

    @property
    def operators(self) -> tuple[str, ...]:
        return tuple(step.operator for step in self.steps)

    def with_step(self, position: int, step: Step) -> GraphPlan:
        return self.model_copy(update={"steps": (*self.steps[:position], step, *self.steps[position + 1 :])})

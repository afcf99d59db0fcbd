"""One use of a rewrite rule. The main process handles these records, and only a worker applies them."""

from __future__ import annotations

from typing import Literal

from trtmatrix.verdict.attempt import Record

#: Which nodes a rule is offered: the named nodes, all nodes of their operators, the nodes near them, or every node.
Scope = Literal["nodes", "operator", "neighbours", "all"]
#: In the place of a rule's name: the node stays in FP32 when the others are converted to FP16.
KEEP_FP32 = "keep-fp32"
#: Likewise for that conversion.
TO_FP16 = "convert-to-fp16"


class Edit(Record):
    rule: str
    #: The node's first output. It identifies the node, since a replacement keeps the names of the outputs.
    output: str
    operator: str
    #: What messages call the node: its name, or else its first output.
    label: str
    #: The edit that added the node. None for a node of the original.
    parent: Edit | None = None

    @property
    def lineage(self) -> tuple[Edit, ...]:
        """The edit itself, its parent, and so on."""
        return (self, *(self.parent.lineage if self.parent else ()))

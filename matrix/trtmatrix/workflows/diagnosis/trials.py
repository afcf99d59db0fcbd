"""Runs subgraphs of one model on one target, within a time limit."""

from __future__ import annotations

import shutil
import time
from collections.abc import Container
from pathlib import Path

from trtmatrix.config.entries import Target
from trtmatrix.enums import Outcome
from trtmatrix.errors import HostError, StoppedError
from trtmatrix.export.manifest import MODEL, Export
from trtmatrix.graph.extract import Nodes
from trtmatrix.runner.executor import CellOptions
from trtmatrix.session import Session
from trtmatrix.sources.subgraph import SubgraphExporter
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.workflows.diagnosis.records import GraphNode

UNCONFIRMED = CellOptions(confirm=False)
PARSE_ONLY = CellOptions(confirm=False, parse_only=True)

_OUTPUT_CAST = "graph_output_cast"


class TargetRuns:
    """Runs exports on a target until `deadline`, a time of `time.monotonic`. Raises StoppedError and HostError."""

    def __init__(self, session: Session, target: Target, deadline: float) -> None:
        self.session, self.target, self._deadline = session, target, deadline

    def run(self, export: Export, options: CellOptions = UNCONFIRMED) -> Attempt:
        if time.monotonic() > self._deadline:
            raise StoppedError
        result = self.session.run(export, self.target, options, lenient=True)
        verdict = result.target_verdict or result.verdict
        if verdict.outcome is Outcome.ERROR:
            raise HostError(verdict.message, advice=verdict.advice)
        return verdict


class SubgraphTrials:
    def __init__(self, runs: TargetRuns, export: Export, scratch: Path, *, with_reference: bool) -> None:
        """Without a reference, only parsing and building matter. Then the graph is the one that the parser reads."""
        self._runs, self._folder, self._with_reference = runs, scratch / "subgraph", with_reference
        self._precision = export.workload.precision
        self._skips_conversion = self._precision == "fp16" and not with_reference
        if self._skips_conversion:
            observed = runs.session.column(runs.target).observed
            converted = export.manifest.fp16_model if observed and observed.is_strongly_typed else None
            export = export.with_workload(precision="fp32").with_manifest(model=converted or export.manifest.model)
        self.subgraphs = SubgraphExporter(export, runs.session.export_service, scratch)
        self.index = self.subgraphs.graph_index
        #: Without values, shape arithmetic cannot become constants, so a node alone may be refused for that reason.
        self.has_values = bool(export.workload.samples)

    def run(self, nodes: Nodes, options: CellOptions = UNCONFIRMED, frozen: Container[str] = ()) -> Attempt | None:
        """Return None if no subgraph can be made of these nodes."""
        try:
            export = self.subgraphs.cut(nodes, self._folder, with_reference=self._with_reference, frozen=frozen)
            if export and self._skips_conversion:
                export = export.with_workload(precision=self._precision).with_manifest(fp16_model=MODEL)
            return self._runs.run(export, options) if export else None
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)

    def node(self, position: int) -> GraphNode:
        """Name a node as the user's file does. The FP16 conversion renames a model's output, and casts it back."""
        node = self.index.nodes[position]
        casts = (each for each in self.index.nodes if each.op_type == "Cast" and each.name.startswith(_OUTPUT_CAST))
        is_renamed = node.label.startswith(_OUTPUT_CAST)
        outputs = (each.outputs[0] for each in casts if is_renamed and node.label in each.reads)
        return GraphNode(node=next(outputs, node.label), operator=node.op_type)

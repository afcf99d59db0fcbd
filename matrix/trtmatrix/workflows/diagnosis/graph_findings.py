"""Finds what can be known of a model without TensorRT: data-dependent shapes, and values that FP16 cannot hold."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx_ir as ir

from trtmatrix.export.manifest import Export, Manifest
from trtmatrix.export.service import TASK_SECONDS, ExportService
from trtmatrix.graph import dataflow, queries
from trtmatrix.graph.data_dependent import data_dependent_nodes
from trtmatrix.reference.evaluator import Evaluator, NodeError
from trtmatrix.reference.fp16_range import RangeCheck
from trtmatrix.workflows.diagnosis.records import GraphFindings, GraphNode, RangeProblem


def find_in_graph(export: Export, export_service: ExportService, *, with_shapes: bool) -> GraphFindings | None:
    """Return None if the worker did not finish."""
    request = {"folder": str(export.folder), "manifest": export.manifest.model_dump(), "with_shapes": with_shapes}
    with export_service.onnx_worker() as worker:
        reply = worker.call(examine_graph, TASK_SECONDS, **request)
    return GraphFindings(**reply.value) if reply.ending == "reply" else None


def examine_graph(folder: str, manifest: dict[str, Any], with_shapes: bool) -> dict[str, Any]:
    """This runs in the ONNX worker."""
    export = Export(Path(folder), Manifest(**manifest))
    found: dict[str, Any] = {}
    proto = queries.load_graph(export.model)
    names = {node.name for node in queries.all_nodes(proto)}

    def graph_node(node: ir.Node) -> GraphNode:
        """torch's dynamo exporter writes names that look like those that onnx-ir gives to nameless nodes."""
        name = node.name if node.name and node.name in names else dataflow.node_name(node)
        return GraphNode(node=name, operator=node.op_type)

    if with_shapes:
        model = dataflow.for_analysis(proto)
        dataflow.inline_functions(model)
        model.graph.sort()
        found["data_dependent"] = tuple(map(graph_node, data_dependent_nodes(model)))
    if export.workload.precision == "fp16" and export.workload.samples:
        check = RangeCheck(Evaluator(export.model), "fp32" if export.has_own_types else "fp16")
        for sample in export.inputs():
            with suppress(NodeError):  # The nodes before a custom operator are still checked.
                check.run(sample)
        for key, nodes in (("overflows", check.overflows), ("underflows", check.underflows)):
            found[key] = tuple(RangeProblem(node=graph_node(node), value=value) for node, value in nodes.items())
    return GraphFindings(**found).model_dump()

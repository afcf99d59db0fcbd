"""Writes a model in mixed precision, and checks it with FP16 values. This runs in the ONNX worker."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir

from trtmatrix.enums import Outcome, Reason, Stage
from trtmatrix.export.manifest import MODEL
from trtmatrix.graph.arrays import Arrays
from trtmatrix.graph.edits import KEEP_FP32, Edit
from trtmatrix.graph.rewrites.mixed_precision import Operands, convert_nodes, convertible_nodes
from trtmatrix.graph.rewrites.replay import Replay, first_output
from trtmatrix.reference.comparison import rules_for
from trtmatrix.reference.evaluator import Evaluator, NodeError
from trtmatrix.reference.overflow import Fp16Run
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.worker.compare import compare_samples
from trtmatrix.worker.rows import Rules
from trtmatrix.workflows.fix.fp32_nodes import Fp32Search
from trtmatrix.workflows.fix.proof import RewrittenModel, relative_error
from trtmatrix.workflows.fix.records import Original
from trtmatrix.workflows.fix.references import load_original, replay_on


def convertible(replay: Replay) -> dict[ir.Node, Operands]:
    """Return the nodes whose type is chosen here. Where a file has FP16 nodes, its FP32 nodes were meant to be so."""
    return convertible_nodes(replay.model, ir.DataType.FLOAT16) or convertible_nodes(replay.model, ir.DataType.FLOAT)


def convert(replay: Replay, edits: Sequence[Edit]) -> tuple[list[Edit], int]:
    """Leave only the nodes of the `KEEP_FP32` edits in FP32. Return the edits that fit, and the count of FP16 nodes."""
    nodes = convertible(replay)
    kept = {node: edit for node in nodes if (edit := replay.edit(KEEP_FP32, node)) in edits}
    if convertible_nodes(replay.model, ir.DataType.FLOAT16):
        convert_nodes(replay.context, {node: nodes[node] for node in kept}, ir.DataType.FLOAT)
    else:
        convert_nodes(replay.context, {node: nodes[node] for node in nodes if node not in kept}, ir.DataType.FLOAT16)
    return list(kept.values()), len(nodes) - len(kept)


def needed_in_fp32(original: Original, edits: Sequence[Edit], folder: Path) -> list[Edit]:
    model, replay = load_original(original), replay_on(original, edits)
    nodes = {first_output(node): (replay.edit(KEEP_FP32, node), each) for node, each in convertible(replay).items()}
    replay.save(folder / MODEL)
    rewritten = RewrittenModel(model, folder / MODEL, (), {})
    samples = [rewritten.inputs_from(each) for each in model.chosen.samples if rewritten.takes(each)]
    operands = {name: each for name, (_, each) in nodes.items()}
    try:
        search = Fp32Search(folder / MODEL, operands, samples, rules_for("fp16", model.spec.compare))
    except NodeError:
        return []
    kept = [name for name, (edit, _) in nodes.items() if edit in edits]
    return [] if model.is_random else [nodes[name][0] for name in search.run(kept)]


def check_in_fp16(
    path: Path, samples: Sequence[Arrays], expected: Sequence[Arrays], rules: Rules
) -> tuple[float | None, Attempt | None]:
    """Run the written file with a cast after each FP16 node. Return its error, or else its failure."""
    evaluator, errors = Evaluator(path), []
    for sample, wanted in zip(samples, expected, strict=True):
        run = Fp16Run(evaluator, "fp32", sample)
        if problem := compare_samples([run.outputs or {}], [wanted], rules).problem:
            cause = run.overflow._asdict() if run.overflow else {"sentence": "FP16 is too inexact for the model"}
            message = f"{cause.pop('sentence')}; {problem}"
            return None, Attempt(
                outcome=Outcome.FAIL, stage=Stage.VERIFY, reason=Reason.OVERFLOW, message=message, **cause
            )
        errors.append(relative_error(run.outputs or {}, wanted))
    return max(errors, default=None), None

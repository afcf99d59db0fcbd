"""Writes one candidate, proves it on the CPU, and makes its export. This runs in the ONNX worker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trtmatrix.export.manifest import MODEL, Finalized
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays
from trtmatrix.graph.edits import KEEP_FP32, Edit
from trtmatrix.graph.fp16 import changed_constants
from trtmatrix.graph.rewrites.catalog import all_rules
from trtmatrix.graph.rewrites.replay import Replay
from trtmatrix.graph.validate import checker_error
from trtmatrix.reference.comparison import loosest, rules_for
from trtmatrix.reference.runtimes import ReferenceRun
from trtmatrix.sources.check_options import describe_shapes
from trtmatrix.sources.onnx_file import build_precision
from trtmatrix.sources.sample_search import Samples, choose_samples, nan_problem
from trtmatrix.sources.tasks import finalize_samples
from trtmatrix.sources.varied_inputs import shapes_of
from trtmatrix.worker import channel
from trtmatrix.workflows.fix import precision
from trtmatrix.workflows.fix.proof import RewrittenModel
from trtmatrix.workflows.fix.records import Candidate, Original, RuleInfo
from trtmatrix.workflows.fix.references import OriginalModel, Reference, given_references, load_original, replay_on

_KEEP_FP32 = RuleInfo(description="The node computes in FP32.")


def build(original: Original, edits: Sequence[Edit], folder: Path, seed: int, *, is_varied: bool) -> Candidate:
    """With a `seed`, the samples have fresh values. `is_varied` adds other sizes, and shifted and scaled values."""
    channel.step("applying the rewrites")
    model, replay, path = load_original(original), replay_on(original, edits), folder / MODEL
    candidate, frozen = _described(replay), replay.context.frozen
    replay.save(path)
    rewritten = RewrittenModel(model, path, candidate.kinds, replay.context.lookup_tables)

    chosen = model.chosen
    if original.failed_options and not candidate.kinds:
        chosen = choose_samples(path, original.failed_options)
    channel.step("comparing it with the original")
    given = given_references(model, [*filter(rewritten.takes, chosen.samples or model.chosen.samples)], frozen, seed)
    lost = [each for each in given if each.outputs is None]
    if frozen and 0 < len(lost) < len(given):  # TensorRT would refuse a profile that has those sizes.
        given, chosen = [each for each in given if each.outputs is not None], replace(chosen, profile={})
        sizes = " and ".join(describe_shapes(shapes_of(each.sample)) for each in lost)
        note = f"With that constant the model cannot run at {sizes}, so the optimization profile leaves that out."
        candidate = candidate.model_copy(update={"notes": (*candidate.notes, note)})
    varied = model.variations(given[0].sample, frozen) if given and is_varied and candidate.edits else ()
    # While a size is still frozen somewhere, only the sizes that the original itself runs at can be compared.
    others = [
        each for each in varied if rewritten.takes(each.sample) and not (chosen.failure and each.kind == "resized")
    ]
    if candidate.edits:
        candidate = candidate.model_copy(update={"proof": rewritten.prove([*given, *others])})
    if candidate.proof.problem or chosen.failure:
        return candidate.model_copy(update={"failure": chosen.failure})

    samples = _samples_for_targets(model, rewritten, given, chosen)
    if original.is_fp16:
        candidate = _in_mixed_precision(candidate, replay_on(original, edits), edits, path, samples, model)
    if candidate.proof.problem:
        return candidate
    return candidate.model_copy(update={"finalized": _finalized(folder, model, samples)})


def _described(replay: Replay) -> Candidate:
    rules = {edit.rule: all_rules()[edit.rule] for edit in replay.applied}
    return Candidate(
        edits=tuple(replay.applied),
        rules={name: RuleInfo(description=each.description, needs=each.needs) for name, each in rules.items()},
        owners=replay.owners,
        notes=tuple(dict.fromkeys(replay.context.notes)),
        lookup_tables={
            name: [each.decode(errors="replace") if isinstance(each, bytes) else each for each in table.tolist()]
            for name, table in replay.context.lookup_tables.items()
        },
    )


def _samples_for_targets(
    model: OriginalModel, rewritten: RewrittenModel, given: Sequence[Reference], chosen: Samples
) -> Samples:
    unchanged = {
        port["name"]
        for port in rewritten.ports
        for old in model.ports
        if port["is_input"] and old["name"] == port["name"] and old["shape"] == port["shape"]
    }
    samples = Samples(
        [rewritten.inputs_from(each.sample) for each in given],
        {name: each for name, each in chosen.profile.items() if name in unchanged},
    )
    expected: list[Arrays] = list(filter(None, map(rewritten.expected, given)))
    if model.is_random:
        samples.problem = "it draws random numbers, which differ between runtimes"
    elif len(expected) < len(given) or not expected:
        samples.problem = "no reference runtime could give all its outputs"
    elif not model.authored:
        samples.problem = nan_problem(ReferenceRun("onnxruntime", expected))
    samples.expected = None if samples.problem else expected
    return samples


def _in_mixed_precision(
    candidate: Candidate, replay: Replay, edits: Sequence[Edit], path: Path, samples: Samples, model: OriginalModel
) -> Candidate:
    channel.step("converting it to FP16")
    before, was_valid = queries.load_with_weights(path), not checker_error(path)
    labels = {node: replay.label(node) for node in replay.model.graph.all_nodes()}
    kept, fp16_nodes = precision.convert(replay, edits)
    replay.save(path)
    changes = changed_constants(before, queries.load_with_weights(path))
    proof: dict[str, Any] = {"problem": checker_error(path) if was_valid else ""}
    failure = None
    if not samples.expected:
        proof["unproved"] = candidate.proof.unproved or f"FP16 could not be simulated, since {samples.problem}"
    elif not proof["problem"]:
        rules = rules_for("fp16", model.spec.compare)
        error, failure = precision.check_in_fp16(path, samples.samples, samples.expected, rules)
        proof |= {"error": max(error or 0.0, candidate.proof.error or 0.0)}
    fields = {
        "edits": (*candidate.edits, *kept),
        "rules": candidate.rules | ({KEEP_FP32: _KEEP_FP32} if kept else {}),
        "notes": (*candidate.notes, *[f"The conversion to FP16 changed {changes}."] * bool(changes)),
        "proof": candidate.proof.model_copy(update=proof),
        "former_labels": {replay.label(node): label for node, label in labels.items() if replay.label(node) != label},
        "failure": failure,
        "fp16_nodes": fp16_nodes,
        "is_converted": bool(fp16_nodes) and model.precision != "fp16",
    }
    return candidate.model_copy(update=fields)


def _finalized(folder: Path, model: OriginalModel, samples: Samples) -> Finalized:
    """The file is built as `check` would build it: in the precision of its own nodes."""
    graph, spec = queries.load_graph(folder / MODEL), model.spec
    own = queries.own_precision(graph)
    flag = "int8" if queries.needs_int8_flag(queries.operators(graph)) else own
    wanted, _ = build_precision(spec.precision if spec.precision in ("tf32", "bf16") else None, flag)
    samples.compared_as = loosest("fp32" if wanted == "int8" else wanted, own)
    spec = spec.model_copy(update={"precision": wanted})
    # With any other authority, a mismatch would be checked again by running the candidate itself.
    return Finalized(**finalize_samples(folder, spec, samples, authority="author"))

"""Completes an export: finds its reference, reads its facts back from the file, and writes its tensors."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from trtmatrix.config.case import CaseSpec, ShapeRange
from trtmatrix.enums import Outcome, Stage
from trtmatrix.export.manifest import FP16_MODEL, FP16_RECORD, MODEL, TENSORS, Finalized, ReferenceSource, Workload
from trtmatrix.export.verify import Verification, find_reference, simulate_case, verify_against_torch
from trtmatrix.files import digest, file_digest
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays, to_tensor, write_arrays
from trtmatrix.graph.fp16 import Conversion, write_fp16_model
from trtmatrix.graph.ports import Port
from trtmatrix.reference.comparison import check_rules, loosest, rules_with
from trtmatrix.reference.runtimes import Runtime
from trtmatrix.store.records import ExportInfo
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.worker import channel
from trtmatrix.worker.compare import compare_samples

#: Seconds for one stage of an ONNX test or a generated graph. Among thousands of them, each hang must cost little.
_SMALL_GRAPH_TIMEOUT = 60
#: Seconds for its build. On a busy host, TensorRT 8 can take over a minute to compile the kernels of one node.
_SMALL_GRAPH_BUILD_TIMEOUT = 600


def finalize(
    folder: Path,
    spec: CaseSpec,
    samples: Sequence[Arrays],
    runtimes: Sequence[Runtime],
    *,
    expected: list[Arrays] | None = None,
    authority: ReferenceSource = "author",
    model: Path | None = None,
    can_simulate: bool = False,
    is_new_torch_export: bool = False,
) -> Finalized:
    """Write the tensors into `folder`, and return what the manifest needs.

    The model is ``model.onnx`` in `folder`, unless `model` says where it lies. Without `expected`, a reference
    runtime computes it. Without `samples`, targets only build it. Raises ValueError if the pieces do not fit together.
    `can_simulate` says that ONNX Runtime is known to run the model, though `runtimes` does not name it.
    For a new torch export, `expected` holds PyTorch's outputs, and the file is verified against them.
    """
    path = model or folder / MODEL
    graph = queries.load_graph(path)
    ports, operators, own_precision = queries.ports(graph), queries.operators(graph), queries.own_precision(graph)
    facts = ExportInfo(
        verdict=Attempt(outcome=Outcome.PASS, stage=Stage.VERIFY),
        opset=queries.opset_of(graph),
        ir_version=graph.ir_version,
        triggers=spec.triggers,
        missing_triggers=tuple(name for name in spec.triggers if name not in operators),
        types=tuple(sorted({port["dtype"] for port in ports})),
    )
    nodes = queries.node_count(graph)
    fingerprint = queries.graph_digest(graph, path.parent)
    del graph  # The runtimes load a copy of their own.
    samples = [_checked_sample(sample, ports, spec, drop_unknown=is_new_torch_export) for sample in samples]
    for outputs in expected or ():
        check_rules(outputs, spec.compare)

    channel.enter(Stage.VERIFY)
    if not samples:
        verification = Verification(
            Attempt(outcome=Outcome.RAN, stage=Stage.VERIFY, message="it has no inputs to run on")
        )
    elif expected is None:
        verification = find_reference(path, samples, spec, runtimes)
        for outputs in verification.expected or ():
            check_rules(outputs, spec.compare)
    elif is_new_torch_export:
        verification = verify_against_torch(path, samples, expected, spec, own_precision, runtimes)
    else:
        verification = Verification(facts.verdict, expected, authority)
    reference = verification.expected or []
    for sample, before in zip(samples[1:], reference, strict=False):
        sample |= {name: before[source] for name, source in spec.feedback.items()}
    finalized = Finalized(facts=facts, model=str(model or MODEL)).with_facts(verdict=verification.verdict)
    if not verification.is_usable:
        return finalized
    if spec.precision == "fp16":
        verdict = verification.verdict
        simulated = verification if can_simulate or "onnxruntime" in runtimes else Verification(verdict)
        converted = None if own_precision == "fp16" else folder / FP16_MODEL
        conversion, warnings = prepare_fp16(path, converted, spec, samples, simulated)
        finalized = finalized.with_verdict(notes=(*verdict.notes, *conversion.notes, *warnings))
        if conversion.problem:
            finalized = finalized.model_copy(update={"fp16_problem": conversion.problem})
        else:
            finalized = finalized.model_copy(update={"fp16_model": FP16_MODEL if converted else finalized.model})
            fingerprint += file_digest(converted) if converted else ""

    with (folder / TENSORS).open("wb") as stream:
        slots = [[write_arrays(stream, each) for each in group] for group in (samples, reference)]
    workload = Workload(
        graph=fingerprint,
        data=file_digest(folder / TENSORS),
        nodes=nodes,
        operators=tuple(operators),
        ports=tuple(_with_confirmed_shape(port, reference) for port in ports),
        profile=_optimization_profile(samples, spec),
        samples=tuple(slots[0]),
        expected=tuple(slots[1]),
        authority=verification.authority,
        compared_as=loosest(spec.precision, own_precision),
        graph_precision=own_precision,
        **spec.model_dump(include={"feedback", "precision", "compare", "settings", "timeout"}),
    )
    content = _content_digest(workload, samples, reference)
    return finalized.with_facts(source=content, content=content).model_copy(update={"workload": workload})


def finalize_small_graph(
    folder: Path, model: onnx.ModelProto, samples: Sequence[Arrays], expected: list[Arrays] | None, **keys: Any
) -> Finalized:
    """For an ONNX test or a generated graph, which is already in `folder`. `keys` are those of a case."""
    # Weakly typed releases refuse a reduced-precision graph unless the matching flag is set, which is no bug.
    spec = CaseSpec(kind="onnx", precision=queries.own_precision(model), timeout=_SMALL_GRAPH_TIMEOUT, **keys)
    finalized = finalize(folder, spec, samples, runtimes=(), expected=expected)
    if queries.needs_int8_flag(queries.operators(model)):
        finalized = finalized.with_workload(precision="int8")  # Only the flag changes, and not the tolerance.
    return finalized.with_workload(build_timeout=_SMALL_GRAPH_BUILD_TIMEOUT)


def _content_digest(workload: Workload, samples: Sequence[Arrays], expected: Sequence[Arrays]) -> str:
    """Fingerprint what a target is given. A runtime's outputs are left out: their last digits differ between hosts."""
    written = [*samples, *(expected if workload.authority == "author" else ())]
    values = [
        (name, array.shape, hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).hexdigest())
        for arrays in written
        for name, array in arrays.items()
        if name not in workload.feedback
    ]
    return digest(
        workload.model_dump(include={"graph", "profile", "precision", "compare", "settings", "timeout"}), values
    )


def _checked_sample(sample: Arrays, ports: list[Port], spec: CaseSpec, *, drop_unknown: bool) -> Arrays:
    """Return the sample's values for the graph's inputs. torch leaves out of the graph any that it did not use."""
    inputs = {port["name"]: port for port in ports if port["is_input"]}
    if set(inputs) - set(sample) or (set(sample) - set(inputs) and not drop_unknown):
        raise ValueError(f"the graph's inputs are {list(inputs)}, and a sample has {list(sample)}")
    for name, source in spec.feedback.items():
        if name not in sample or not any(port["name"] == source and not port["is_input"] for port in ports):
            raise ValueError(f"`feedback` needs an input '{name}' and an output '{source}'")
    for name, port in inputs.items():
        value, shape = sample[name], port["shape"]
        dtype = to_tensor(np.empty(0, value.dtype)).dtype
        fits = shape is None or (
            len(shape) == value.ndim
            and all(size in (-1, given) for size, given in zip(shape, value.shape, strict=True))
        )
        if dtype != port["dtype"] or not (fits or name in spec.feedback):
            given = f"{dtype}{list(value.shape)}"
            raise ValueError(f"input '{name}' is {port['dtype']}{shape} in the graph, and {given} in a sample")
    return {name: sample[name] for name in inputs}


def _with_confirmed_shape(port: Port, expected: Sequence[Arrays]) -> Port:
    """Keep an output's declared shape only if the reference confirms it. Files often declare stale ones."""
    if port["is_input"] or port["shape"] is None:
        return port
    shapes = [outputs[port["name"]].shape for outputs in expected if port["name"] in outputs]
    if not shapes or any(len(shape) != len(port["shape"]) for shape in shapes):
        return port | {"shape": None}
    sizes = [size if all(shape[axis] == size for shape in shapes) else -1 for axis, size in enumerate(port["shape"])]
    return port | {"shape": sizes}


def _optimization_profile(samples: Sequence[Arrays], spec: CaseSpec) -> dict[str, ShapeRange]:
    """Span the samples where the case gives no range. A sample outside its range would be blamed on TensorRT."""
    profile = {}
    for name in samples[0] if samples else ():
        shapes = [sample[name].shape for sample in samples]
        axes = list(zip(*shapes, strict=True))
        span = ShapeRange(min=tuple(map(min, axes)), opt=shapes[0], max=tuple(map(max, axes)))
        given = profile[name] = spec.profile.get(name, span)
        bounds = zip(given.min, span.min, span.max, given.max, strict=False)
        if len(given.min) != len(axes) or not all(low <= least and most <= high for low, least, most, high in bounds):
            raise ValueError(f"the samples of '{name}', {list(span.min)} to {list(span.max)}, lie outside its profile")
    if samples and (unknown := set(spec.profile) - set(profile)):
        raise ValueError(f"`profile` names {sorted(unknown)}, and the graph's inputs are {list(profile)}")
    return profile


def convert_once(model: Path, converted: Path) -> Conversion:
    """Write the FP16 graph, unless `record_conversion` says that it is in its folder already."""
    if (record := converted.with_name(FP16_RECORD)).exists():
        return Conversion(*json.loads(record.read_bytes()))
    channel.step("converting it to FP16")
    return write_fp16_model(model, converted)


def record_conversion(conversion: Conversion, converted: Path) -> None:
    converted.with_name(FP16_RECORD).write_text(json.dumps(conversion), encoding="utf-8")


def prepare_fp16(
    model: Path, converted: Path | None, spec: CaseSpec, samples: Sequence[Arrays], verification: Verification
) -> tuple[Conversion, list[str]]:
    """Write and verify the FP16 graph unless `converted` is None. Also return warnings of an overflow."""
    from trtmatrix.reference.evaluator import Evaluator, NodeError  # onnx-ir takes half a second to import.

    conversion = convert_once(model, converted) if converted else Conversion()
    if not (expected := verification.expected):
        return conversion, []
    channel.step("looking for overflows in FP16")
    simulation = simulate_case(model, spec, samples, expected, "fp16" if converted else "fp32", verification.authority)
    if converted and not conversion.problem and not simulation.problem:
        # Computed accurately, the converted graph may differ from the original only as much as FP16 rounding does.
        rules = rules_with(simulation, "fp16", spec.compare)
        try:
            outputs = list(map(Evaluator(converted).run_arrays, samples))
            problem = compare_samples(outputs, simulation.references(expected), rules, simulation.allowances).problem
        except NodeError as error:
            problem = f"node '{error.node}' cannot run: {error}"
        if problem:
            cause = f" (it changed {conversion.changes})" if conversion.changes else ""
            problem = f"trtmatrix's own conversion to FP16 alters the result{cause}: {problem}"
            conversion = conversion._replace(problem=problem)
    return conversion, [f"Warning: {sentence}. An engine that does so is wrong." for sentence in simulation.warnings]

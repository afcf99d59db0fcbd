"""Completes an export: finds its reference, reads its facts back from the file, and writes its tensors."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trtmatrix.config.case import CaseSpec, ShapeRange
from trtmatrix.enums import Outcome, Precision, Stage
from trtmatrix.export.manifest import FP16_MODEL, MODEL, TENSORS, ReferenceSource, Workload
from trtmatrix.export.verify import Verification, find_reference, simulate_form, verify_against_torch
from trtmatrix.files import digest, file_digest
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays, to_tensor, write_arrays
from trtmatrix.graph.fp16 import Conversion, verify_conversion, write_fp16_model
from trtmatrix.reference.comparison import check_rules, loosest, rules_with
from trtmatrix.reference.runtimes import Runtime
from trtmatrix.store.records import ExportInfo
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.worker import channel


def finalize(
    folder: Path,
    form: CaseSpec,
    samples: Sequence[Arrays],
    runtimes: Sequence[Runtime],
    *,
    expected: list[Arrays] | None = None,
    authority: ReferenceSource = "author",
    model: Path | None = None,
    can_simulate: bool = False,
) -> dict[str, Any]:
    """Write the tensors into `folder`, and return the manifest's fields, for `ExportService.seal` to complete.

    The model is ``model.onnx`` in `folder`, unless `model` says where it lies. Without `expected`, a reference
    runtime is asked. Without `samples`, targets only build it. Raises ValueError if the pieces do not fit together.
    `can_simulate` says that ONNX Runtime is known to run the model, though `runtimes` does not name it.
    """
    path = model or folder / MODEL
    graph = queries.load_graph(path)
    ports, operators, own_precision = queries.ports(graph), queries.operators(graph), queries.own_precision(graph)
    facts: dict[str, Any] = {
        "opset": queries.opset_of(graph),
        "ir_version": graph.ir_version,
        "triggers": form.triggers,
        "missing_triggers": [name for name in form.triggers if name not in operators],
        "types": sorted({port["dtype"] for port in ports}),
    }
    nodes = sum(1 for _ in queries.all_nodes(graph))
    fingerprint = queries.graph_digest(graph, path.parent)
    del graph  # The runtimes load a copy of their own.
    samples = [_fitted(sample, ports, form, drop_unknown=authority == "torch") for sample in samples]
    for outputs in expected or ():
        check_rules(outputs, form.compare)

    channel.enter(Stage.VERIFY)
    verification = _verify(path, form, samples, expected, authority, own_precision, runtimes)
    outputs_wanted = verification.expected or []
    for sample, before in zip(samples[1:], outputs_wanted, strict=False):
        sample |= {name: before[source] for name, source in form.feedback.items()}
    verdict, finalized = verification.verdict, dict[str, Any](model=str(model or MODEL))
    if form.precision == "fp16" and verification.is_usable:
        simulated = verification if can_simulate or "onnxruntime" in runtimes else Verification(verdict)
        converted = None if own_precision == "fp16" else folder / FP16_MODEL
        conversion, warnings = _prepare_fp16(path, converted, form, samples, simulated)
        verdict = verdict.model_copy(update={"notes": (*verdict.notes, *conversion.notes, *warnings)})
        if conversion.problem:
            finalized["fp16_problem"] = conversion.problem
        else:
            finalized["fp16_model"] = FP16_MODEL if converted else finalized["model"]
            fingerprint += file_digest(converted) if converted else ""
    if not verification.is_usable:
        return finalized | {"facts": ExportInfo(verdict=verdict, **facts).model_dump()}

    with (folder / TENSORS).open("wb") as stream:
        slots = [[write_arrays(stream, each) for each in group] for group in (samples, outputs_wanted)]
    workload = Workload(
        graph=fingerprint,
        data=file_digest(folder / TENSORS),
        nodes=nodes,
        operators=tuple(operators),
        ports=tuple(_confirmed(port, outputs_wanted) for port in ports),
        profile=_profile(samples, form),
        samples=tuple(slots[0]),
        expected=tuple(slots[1]),
        authority=verification.authority,
        compared_as=loosest(form.precision, own_precision),
        graph_precision=own_precision,
        **form.model_dump(include={"feedback", "precision", "compare", "settings", "timeout"}),
    )
    content = _content(workload, samples, outputs_wanted)
    facts |= {"source": content, "content": content}
    return finalized | {"facts": ExportInfo(verdict=verdict, **facts).model_dump(), "workload": workload.model_dump()}


def _content(workload: Workload, samples: Sequence[Arrays], expected: Sequence[Arrays]) -> str:
    """Fingerprint what a target is asked. A runtime's outputs are left out: their last digits differ between hosts."""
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


def _prepare_fp16(
    path: Path, converted: Path | None, form: CaseSpec, samples: Sequence[Arrays], verification: Verification
) -> tuple[Conversion, list[str]]:
    """Write and verify the FP16 graph unless `converted` is None. Also return warnings of an overflow."""
    conversion = write_fp16_model(path, converted) if converted else Conversion()
    if not verification.expected:
        return conversion, []
    expected, authority = verification.expected, verification.authority
    simulation = simulate_form(path, form, samples, expected, "fp16" if converted else "fp32", authority)
    if converted and not conversion.problem and not simulation.problem:
        rules = rules_with(simulation, "fp16", form.compare)
        conversion = verify_conversion(conversion, converted, samples, expected, simulation, rules)
    return conversion, [f"Warning: {sentence}. An engine that does so is wrong." for sentence in simulation.warnings]


def _verify(
    path: Path,
    form: CaseSpec,
    samples: Sequence[Arrays],
    expected: list[Arrays] | None,
    authority: ReferenceSource,
    precision: Precision,
    runtimes: Sequence[Runtime],
) -> Verification:
    if not samples:
        return Verification(Attempt(outcome=Outcome.RAN, stage=Stage.VERIFY, message="it has no inputs to run on"))
    if expected is None:
        found = find_reference(path, samples, form, runtimes)
        for outputs in found.expected or ():
            check_rules(outputs, form.compare)
        return found
    if authority == "torch":
        return verify_against_torch(path, samples, expected, form, precision, runtimes)
    return Verification(Attempt(outcome=Outcome.PASS, stage=Stage.VERIFY), expected, authority)


def _fitted(sample: Arrays, ports: list[dict[str, Any]], form: CaseSpec, *, drop_unknown: bool) -> Arrays:
    """Return the sample's values for the graph's inputs. torch leaves out of the graph any that it did not use."""
    inputs = {port["name"]: port for port in ports if port["is_input"]}
    if set(inputs) - set(sample) or (set(sample) - set(inputs) and not drop_unknown):
        raise ValueError(f"the graph's inputs are {list(inputs)}, and a sample has {list(sample)}")
    for name, source in form.feedback.items():
        if name not in sample or not any(port["name"] == source and not port["is_input"] for port in ports):
            raise ValueError(f"`feedback` needs an input '{name}' and an output '{source}'")
    for name, port in inputs.items():
        value, shape = sample[name], port["shape"]
        dtype = to_tensor(np.empty(0, value.dtype)).dtype
        fits = shape is None or (
            len(shape) == value.ndim
            and all(size in (-1, given) for size, given in zip(shape, value.shape, strict=True))
        )
        if dtype != port["dtype"] or not (fits or name in form.feedback):
            given = f"{dtype}{list(value.shape)}"
            raise ValueError(f"input '{name}' is {port['dtype']}{shape} in the graph, and {given} in a sample")
    return {name: sample[name] for name in inputs}


def _confirmed(port: dict[str, Any], expected: Sequence[Arrays]) -> dict[str, Any]:
    """Keep an output's declared shape only if the reference bears it out. Files often declare stale ones."""
    if port["is_input"] or port["shape"] is None:
        return port
    shapes = [outputs[port["name"]].shape for outputs in expected if port["name"] in outputs]
    if not shapes or any(len(shape) != len(port["shape"]) for shape in shapes):
        return port | {"shape": None}
    sizes = [size if all(shape[axis] == size for shape in shapes) else -1 for axis, size in enumerate(port["shape"])]
    return port | {"shape": sizes}


def _profile(samples: Sequence[Arrays], form: CaseSpec) -> dict[str, ShapeRange]:
    """Span the samples where the case gives no range. A sample outside its range would be blamed on TensorRT."""
    profile = {}
    for name in samples[0] if samples else ():
        shapes = [sample[name].shape for sample in samples]
        axes = list(zip(*shapes, strict=True))
        span = ShapeRange(min=tuple(map(min, axes)), opt=shapes[0], max=tuple(map(max, axes)))
        given = profile[name] = form.profile.get(name, span)
        bounds = zip(given.min, span.min, span.max, given.max, strict=False)
        if len(given.min) != len(axes) or not all(low <= least and most <= high for low, least, most, high in bounds):
            raise ValueError(f"the samples of '{name}', {list(span.min)} to {list(span.max)}, lie outside its profile")
    if samples and (unknown := set(form.profile) - set(profile)):
        raise ValueError(f"`profile` names {sorted(unknown)}, and the graph's inputs are {list(profile)}")
    return profile

"""The function that the ONNX worker runs for a user's torch module. It takes and returns JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from trtmatrix.config.case import CaseSpec
from trtmatrix.enums import Outcome, Stage
from trtmatrix.export.finalize import finalize
from trtmatrix.export.manifest import MODEL, Finalized, Slots
from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays, read_arrays
from trtmatrix.graph.ports import Port
from trtmatrix.reference.runtimes import Runtime, runtimes_for_size
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.store.records import ExportInfo
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.worker.exporter import ModuleInfo


def finalize_module(
    folder: str,
    runtimes: list[Runtime],
    check_options: dict[str, Any],
    info: list[Any],
    eager_file: str,
    slots: list[list[Slots]],
) -> dict[str, Any]:
    """Verify what an exporter's worker wrote. `slots` has the samples, and PyTorch's outputs for them."""
    options, module, model = CheckOptions(**check_options), ModuleInfo(*info), Path(folder, MODEL)
    samples, eager = ([read_arrays(Path(eager_file), each) for each in group] for group in slots)
    graph = queries.load_graph(model)
    inputs = {port["name"]: port for port in queries.ports(graph) if port["is_input"]}
    opset, is_quantized = queries.opset_of(graph), queries.needs_int8_flag(queries.operators(graph))
    del graph  # The runtimes load a copy of their own.
    if problem := next(_input_problems(inputs, samples), ""):
        verdict = Attempt(outcome=Outcome.FAIL, stage=Stage.VERIFY, message=problem, notes=tuple(module.notes))
        return Finalized(facts=ExportInfo(verdict=verdict, opset=opset)).model_dump()

    keys = options.model_dump(include={"precision", "settings", "compare", "timeout"})
    keys |= {"precision": "int8"} if is_quantized else {}  # Weakly typed releases refuse Q/DQ nodes without the flag.
    spec = CaseSpec(profile={name: each for name, each in module.profile.items() if name in inputs}, **keys)
    # Without a reference no runtime is asked, so that targets build and run the file, and nothing is compared.
    expected, usable = (None, []) if module.reference_problem else (eager, runtimes_for_size(runtimes, model))
    finalized = finalize(Path(folder), spec, samples, usable, expected=expected, is_new_torch_export=True)
    verdict, notes = finalized.facts.verdict, list(module.notes)
    if is_quantized and options.precision != "int8":
        notes.append(f"The graph has Q/DQ nodes, so it is built as int8 and not as {options.precision}.")
    if unused := [name for name in samples[0] if name not in inputs]:
        notes.append(f"Not an input of the graph, since the exporter saw no use of it: {', '.join(unused)}.")
    message = module.reference_problem or verdict.message
    return finalized.with_verdict(message=message, notes=(*notes, *verdict.notes)).model_dump()


def _input_problems(inputs: dict[str, Port], samples: Sequence[Arrays]) -> Iterator[str]:
    """Yield how the graph's inputs differ from those that the exporter was asked for."""
    for name, port in inputs.items():
        if name not in samples[0]:
            yield f"the graph has an input '{name}', which the module does not have"
            continue
        for sample in samples:
            for axis, (size, given) in enumerate(zip(port["shape"] or (), sample[name].shape, strict=False)):
                if size not in (-1, given):
                    yield f"the exporter fixed axis {axis} of input '{name}' at {size}, so it cannot be {given}"

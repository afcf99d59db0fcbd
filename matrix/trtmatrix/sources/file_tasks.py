"""The functions that the ONNX worker runs for a user's file. They take and return JSON.

The main process imports this module to name them, so each function imports the heavy libraries that it needs.
"""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from trtmatrix.config.case import CaseSpec, ShapeRange
from trtmatrix.enums import Outcome, Precision, Stage
from trtmatrix.errors import InputError
from trtmatrix.export.manifest import FP16_MODEL, Finalized
from trtmatrix.files import code_digest, digest, file_digest, file_stamp
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.store.records import ExportInfo
from trtmatrix.verdict.attempt import Attempt, Record
from trtmatrix.worker import channel

if TYPE_CHECKING:
    from trtmatrix.graph.ports import Port
    from trtmatrix.reference.runtimes import Runtime

#: How much an export holds: the facts of the graph, also samples at which the model works, or also their outputs.
Scope = Literal["graph", "sizes", "reference"]

#: TensorRT takes an input as a shape tensor only if it has at most this many values.
_SHAPE_TENSOR_VALUES = 64
_ADVICE = "Give sizes that the model works at with --shapes, or real inputs with --inputs."
_NOT_VERIFIED = {"outcome": Outcome.PASS, "stage": Stage.EXPORT, "message": ""}


class Inspection(Record):
    """What a worker found in a user's file."""

    #: Why the file is refused, or why the options do not fit it. Each is a sentence.
    file_problem: str = ""
    options_problem: str = ""
    #: The model, followed by every other file that its export depends on.
    files: tuple[str, ...] = ()
    #: A fingerprint of their sizes and times.
    stamp: str = ""
    operators: tuple[str, ...] = ()
    #: The precision that the graph needs the builder flag of.
    precision: Precision = "fp32"
    #: ONNX's number for the element type of each output. 0 if it is not a tensor.
    output_types: dict[str, int] = {}
    #: Of the model and its weights, in bytes.
    size: int = 0
    #: Whether even a build depends on sizes or values that the graph does not declare.
    needs_samples: bool = True


def inspect_file(path: str, shown_as: str, check_options: dict[str, Any]) -> dict[str, Any]:
    """Return an `Inspection`. Messages call the file `shown_as`."""
    from trtmatrix.graph import queries
    from trtmatrix.graph.input_hints import describe_inputs
    from trtmatrix.graph.validate import validate_model
    from trtmatrix.sources.user_inputs import read_input_spec

    options = CheckOptions(**check_options)
    try:
        validated = validate_model(Path(path), shown_as)
    except InputError as error:
        return Inspection(file_problem=str(error)).model_dump()
    options_problem = ""
    try:
        read_input_spec(describe_inputs(validated.model, with_hints=False), options)
    except InputError as error:
        options_problem = str(error)
    operators = queries.operators(validated.model)
    own_files = (validated.path, *validated.weight_files)
    files = own_files if options_problem else (*own_files, *_input_files(options))
    return Inspection(
        options_problem=options_problem,
        files=tuple(map(str, files)),
        stamp=file_stamp(*files),
        operators=tuple(operators),
        precision="int8" if queries.needs_int8_flag(operators) else queries.own_precision(validated.model),
        output_types=queries.output_types(validated.model),
        size=sum(file.stat().st_size for file in own_files),
        needs_samples=any(_needs_sample(port) for port in queries.ports(validated.model) if port["is_input"]),
    ).model_dump()


def describe_nodes(path: str) -> list[tuple[str, dict[str, Any], list[str]]]:
    """Return each operator with each set of features that it has in the model, and the names of those nodes."""
    from trtmatrix.graph import queries
    from trtmatrix.graph.node_features import features_of_nodes

    found: dict[object, tuple[str, dict[str, Any], list[str]]] = {}
    for name, operator, features in features_of_nodes(queries.load_graph(Path(path))):
        found.setdefault((operator, *features.items()), (operator, features, []))[2].append(name)
    return list(found.values())


def convert_file(folder: str, path: str) -> str:
    """Write the model's FP16 graph into `folder`, without verifying it. Return why there is none, or nothing."""
    from trtmatrix.export.finalize import convert_once, record_conversion

    conversion = convert_once(Path(path), Path(folder, FP16_MODEL))
    record_conversion(conversion, Path(folder, FP16_MODEL))
    return conversion.problem


def export_file(
    folder: str, runtimes: list[Runtime], path: str, check_options: dict[str, Any], scope: Scope, is_refused: bool
) -> dict[str, Any]:
    """Return a `Finalized`. `is_refused` says that every target's parser has refused the model."""
    options = CheckOptions(**check_options)
    spec = CaseSpec(kind="onnx", **options.model_dump(include={"precision", "settings", "compare", "timeout"}))
    spec = spec.model_copy(update={"precision": "fp32"}) if options.reference_only else spec
    if scope == "graph":
        finalized = _without_samples(Path(folder), spec, Path(path))
    else:
        finalized = _with_samples(Path(folder), spec, Path(path), options, runtimes, scope, is_refused)
    if finalized.workload is None:
        return finalized.model_dump()
    # The same for every scope, so that a release that starts to refuse the model is not taken for an edit.
    given = options.model_dump(mode="json", exclude={"inputs", "raw_inputs"})
    values = [file_digest(file) for file in _input_files(options)]
    source = digest(finalized.workload.graph, given, values, code_digest("sources/*.py"))
    return finalized.with_facts(source=source).model_dump()


def _without_samples(folder: Path, spec: CaseSpec, model: Path) -> Finalized:
    from trtmatrix.export.finalize import finalize

    finalized = finalize(folder, spec, (), runtimes=(), model=model)
    assert finalized.workload is not None
    shapes = {port["name"]: tuple(port["shape"] or ()) for port in finalized.workload.ports if port["is_input"]}
    profile = {name: ShapeRange(min=shape, opt=shape, max=shape) for name, shape in shapes.items()}
    return finalized.with_workload(profile=profile).with_verdict(**_NOT_VERIFIED)


def _with_samples(
    folder: Path,
    spec: CaseSpec,
    model: Path,
    options: CheckOptions,
    runtimes: list[Runtime],
    scope: Scope,
    is_refused: bool,
) -> Finalized:
    from trtmatrix.reference.runtimes import loading_once
    from trtmatrix.sources.sample_search import choose_samples
    from trtmatrix.sources.tasks import finalize_samples

    channel.enter(Stage.VERIFY)
    with loading_once():
        chosen = choose_samples(model, options, runtimes, with_reference=scope == "reference")
    if chosen.failure and not chosen.samples:
        return Finalized(facts=ExportInfo(verdict=chosen.failure))
    if not chosen.is_usable:
        message = f"none of the sizes that were tried suits the model: {chosen.problem}"
        if not is_refused:
            verdict = Attempt(outcome=Outcome.SKIPPED, stage=Stage.VERIFY, message=message, advice=_ADVICE)
            return Finalized(facts=ExportInfo(verdict=verdict))
        chosen.problem = message  # A refusal does not depend on sizes, so it stays the verdict.
    finalized = Finalized(**finalize_samples(folder, spec, chosen, model=model))
    is_unneeded = (scope == "sizes" and not chosen.problem) or (is_refused and not runtimes)
    return finalized.with_verdict(**_NOT_VERIFIED) if is_unneeded and not chosen.failure else finalized


def _needs_sample(port: Port) -> bool:
    shape = port["shape"]
    return shape is None or -1 in shape or math.prod(shape) <= _SHAPE_TENSOR_VALUES or port["dtype"] == "string"


def _input_files(options: CheckOptions) -> list[Path]:
    return [Path(path) for path in (*options.inputs, *options.raw_inputs.values())]

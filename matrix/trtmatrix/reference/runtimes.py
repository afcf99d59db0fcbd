"""Runs a model in ONNX Runtime or ONNX's reference implementation. Either can crash, so this runs in a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from trtmatrix.graph import queries
from trtmatrix.graph.arrays import Arrays, has_raw_form
from trtmatrix.worker import channel

Runtime = Literal["onnxruntime", "onnx.reference"]
RUNTIMES: tuple[Runtime, ...] = ("onnxruntime", "onnx.reference")

#: onnx.reference holds every weight twice, and would take hours.
_MAX_BYTES_FOR_PYTHON = 256 << 20

Infer = Callable[[Arrays], Mapping[str, Any]]
_loaded: ContextVar[dict[tuple[Runtime, Path], Infer]] = ContextVar("loaded")


class ReferenceRun(NamedTuple):
    """The result of running a model in one runtime."""

    runtime: Runtime
    #: For each sample. None if it could not run them all.
    outputs: list[Arrays] | None
    problem: str = ""
    #: Whether it loaded the model and then failed on the inputs, and did not merely lack an operator, type or opset.
    failed_on_inputs: bool = False


def runtimes_for_size(runtimes: Sequence[Runtime], model: Path) -> list[Runtime]:
    """Return those of `runtimes` that can run a model of this size in reasonable time."""
    size = model.stat().st_size
    if size <= _MAX_BYTES_FOR_PYTHON and "onnx.reference" in runtimes:
        size += sum((model.parent / name).stat().st_size for name in queries.external_files(queries.load_graph(model)))
    return [runtime for runtime in runtimes if runtime == "onnxruntime" or size <= _MAX_BYTES_FOR_PYTHON]


@contextmanager
def loading_once() -> Iterator[None]:
    """Within the block, keep each model loaded between its runs. Its file must not change."""
    token = _loaded.set({})
    try:
        yield
    finally:
        _loaded.reset(token)


def run_reference(
    runtime: Runtime, model: Path, samples: Sequence[Arrays], feedback: Mapping[str, str]
) -> ReferenceRun:
    infer = None
    outputs: list[Arrays] = []
    try:
        infer = load_runtime(runtime, model)
        for sample in samples:
            sizes = ", ".join(dict.fromkeys("x".join(map(str, value.shape)) or "scalar" for value in sample.values()))
            channel.step(f"running it in {runtime}" + f", at {sizes}" * bool(sizes))
            values = infer(sample | {name: outputs[-1][source] for name, source in feedback.items() if outputs})
            if not all(map(has_raw_form, values.values())):
                return ReferenceRun(runtime, None, f"{runtime} gives an output that is not a tensor of numbers")
            outputs.append({name: np.asarray(value) for name, value in values.items()})
    except MemoryError:
        raise
    except Exception as error:  # Neither has a base class for its errors.
        problem = f"{runtime} cannot run it: {channel.describe(error)}"
        channel.log(problem)
        if "bad_alloc" in problem or "Failed to allocate memory" in problem:
            problem = f"{runtime} ran out of memory: it asked for more than this host has, whatever --memory allows"
        plain = all(value.dtype.isbuiltin == 1 for sample in samples for value in sample.values())
        lacking = "NotImplemented" in type(error).__name__ or "numpy" in problem.lower() or not plain
        return ReferenceRun(runtime, None, problem, failed_on_inputs=infer is not None and not lacking)
    return ReferenceRun(runtime, outputs)


def load_runtime(runtime: Runtime, model: Path) -> Infer:
    loaded = _loaded.get({})
    if (runtime, model) not in loaded:
        channel.step(f"loading it in {runtime}")
        loaded[runtime, model] = _onnxruntime(model) if runtime == "onnxruntime" else _onnx_reference(model)
    return loaded[runtime, model]


def _onnxruntime(model: Path) -> Infer:
    import onnxruntime

    options = session_options()
    try:
        session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    except Exception as error:
        if "IR version" not in str(error):
            raise
        # Merely saving a file with a new onnx raises its IR version. What it needs is set by its opset.
        relabelled = queries.load_graph(model)
        relabelled.ir_version = queries.ir_version_for(queries.opset_of(relabelled) or 13)
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(model.parent))
        session = onnxruntime.InferenceSession(relabelled.SerializeToString(), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(names, feeds), strict=True))


def _onnx_reference(model: Path) -> Infer:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(queries.load_with_weights(model))
    return lambda feeds: dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True))


def session_options() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Fusions change the arithmetic, above all of quantized graphs, and have bugs of their own.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.disable_prepacking", "1")  # It would copy every weight.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options

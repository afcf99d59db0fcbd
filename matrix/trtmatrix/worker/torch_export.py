"""Runs a case's torch module eagerly and exports it to ONNX."""

import inspect
import os
import traceback
import warnings
from typing import Any, Dict, List, Sequence, Tuple

import torch

from . import channel, tensors
from .exporter import ExportReply, ExportStatus
from .modelfile import OTHER_INPUT_SEED, ModelFile, causes
from .weights import seed_weights


def export_case(path: str, form: Dict[str, Any], opset: int, mode: str, folder: str) -> ExportReply:
    """Write ``model.onnx`` and ``eager.bin``, which holds the inputs and eager PyTorch's outputs."""
    try:
        return _export_case(path, form, opset, mode, folder)
    except ModuleNotFoundError as error:
        channel.log(traceback.format_exc())
        return ExportReply(ExportStatus.MISSING_PACKAGE, channel.describe(error))


def _export_case(path: str, form: Dict[str, Any], opset: int, mode: str, folder: str) -> ExportReply:
    with ModelFile(path, dict(form["params"], opset=opset)) as source:
        torch.manual_seed(0)
        module = source.call("build").eval()
        samples = source.samples()
        if form["weights"] != "own":
            with channel.exit_stray_forks():
                seed_weights(module, _arguments(samples[0]), stable=form["weights"] == "stable")
        outputs = _run_eagerly(module, samples, form)
        other_outputs = _run_eagerly(module, source.samples(OTHER_INPUT_SEED)[:1], form)
        written: Dict[str, Any] = {}
        with open(os.path.join(folder, "eager.bin"), "wb") as stream:
            for key, group in (("samples", samples), ("outputs", outputs), ("other_outputs", other_outputs)):
                raw = [{name: tensors.from_array(value) for name, value in each.items()} for each in group]
                written[key] = [tensors.write(stream, each) for each in raw]

        channel.enter("export")
        axes = {name: {int(axis): label for axis, label in named.items()} for name, named in form["dynamic"].items()}
        status, message = ExportStatus.DONE, ""
        try:
            inputs = dict(zip(samples[0], _arguments(samples[0])))
            write_onnx(module, inputs, form["outputs"], axes, opset, mode, folder)
        except Exception as error:
            status, message = describe_failure(error)
        return ExportReply(status, message, sources=source.sources(), **written)


def _arguments(sample: Dict[str, Any]) -> Any:
    return tuple(torch.from_numpy(value.copy()) for value in sample.values())


def _run_eagerly(module: Any, samples: List[Dict[str, Any]], form: Dict[str, Any]) -> List[Dict[str, Any]]:
    """Return each sample's outputs, and put the fed-back ones into the samples."""
    results: List[Dict[str, Any]] = []
    for sample in samples:
        sample.update({name: results[-1][source] for name, source in form["feedback"].items() if results})
        with torch.no_grad(), channel.exit_stray_forks():
            values = module(*_arguments(sample))
        values = [values] if isinstance(values, torch.Tensor) else list(values)
        if len(values) != len(form["outputs"]):
            raise ValueError("forward() gives {} outputs, and `outputs` names {}".format(len(values), form["outputs"]))
        results.append({name: value.detach().numpy().copy() for name, value in zip(form["outputs"], values)})
    return results


def write_onnx(
    module: Any,
    inputs: Dict[str, Any],
    outputs: Sequence[str],
    axes: Dict[str, Dict[int, str]],
    opset: int,
    mode: str,
    folder: str,
) -> None:
    """Write ``model.onnx``. `inputs` holds the tensors to trace with, and `axes` names the dynamic axes."""
    arguments = tuple(inputs.values())
    options: Dict[str, Any] = {"input_names": list(inputs), "output_names": list(outputs), "opset_version": opset}
    accepted = inspect.signature(torch.onnx.export).parameters
    if "dynamo" in accepted:  # Its default changed in 2.9.
        options["dynamo"] = mode == "dynamo"
    if axes and mode == "dynamo" and "dynamic_shapes" in accepted:
        options["dynamic_shapes"] = tuple(axes.get(name) for name in inputs)
    elif axes:
        options["dynamic_axes"] = axes
    if mode == "dynamo" and "external_data" in accepted:
        options["external_data"] = False
    if isinstance(module, torch.jit.ScriptModule) and "example_outputs" in accepted:
        options["example_outputs"] = module(*[each.clone() for each in arguments])
    with warnings.catch_warnings(), channel.exit_stray_forks():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(module, arguments, os.path.join(folder, "model.onnx"), **options)


def describe_failure(error: BaseException) -> Tuple[ExportStatus, str]:
    """Log the exception of `write_onnx`, and return its cause. A missing package is not the exporter's failure."""
    channel.log(traceback.format_exc())
    for cause in causes(error):
        if isinstance(cause, ImportError):
            return ExportStatus.MISSING_PACKAGE, channel.describe(cause)
    return ExportStatus.REJECTED, channel.describe(_root_cause(error))


def _root_cause(error: BaseException) -> BaseException:
    """The dynamo exporter wraps the cause in general advice."""
    while error.__cause__ is not None and type(error).__module__.startswith(("torch.onnx", "onnx_ir")):
        error = error.__cause__
    return error

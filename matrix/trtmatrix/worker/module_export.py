"""Runs a user's torch module eagerly and exports it to ONNX, with the weights that it has."""

import contextlib
import hashlib
import importlib.util
import os
import sys
import traceback
from typing import Any, Dict, Iterator, List, Sequence, Tuple

import numpy as np
import torch

from . import channel, tensors
from .exporter import ExportReply, ExportStatus, ModuleInfo
from .modelfile import causes, is_user_file, module_files
from .module_io import FlatModule, UsageError, without_fast_attention
from .module_loader import ModuleLoader, users_line
from .module_samples import OptionError, Sample, describe, plan_samples
from .torch_export import describe_failure, write_onnx

_NAMES_SHOWN = 8
#: Two processes that run one module on the CPU differ by far less than this fraction of an output's largest value.
_SAME_MODULE = {"float16": 2e-2, "bfloat16": 1e-1, "other": 1e-3}
_OLDEST_OPSET = 7


def inspect_module(source: Dict[str, Any], options: Dict[str, Any]) -> ModuleInfo:
    """`source` holds the arguments of `ModuleLoader`."""
    try:
        run = _EagerRun(source, options)
        reference_problem = run.reference_problem()
        if not reference_problem:
            run.compare_with_caller()
    except (Exception, SystemExit) as error:
        return _problem(error)
    has_dynamo = _release(torch.__version__) >= (2, 6)  # Earlier ones ignore some of the arguments.
    return ModuleInfo(
        state=run.state,
        sources=run.loader.digest(),
        libraries=_libraries_digest(),
        files=run.loader.files(),
        precision=run.precision(),
        profile=run.plan.profile,
        reference_problem=reference_problem,
        notes=list(run.notes()),
        opsets=_opsets(),
        has_dynamo=has_dynamo,
        has_onnxscript=importlib.util.find_spec("onnxscript") is not None,
    )


def export_module(source: Dict[str, Any], options: Dict[str, Any], opset: int, mode: str, folder: str) -> ExportReply:
    """Write ``model.onnx`` and ``eager.bin``, which holds the inputs and eager PyTorch's outputs."""
    try:
        run = _EagerRun(source, options)
    except (Exception, SystemExit) as error:
        info = _problem(error)
        status = ExportStatus.MISSING_PACKAGE if info.lacks_package else ExportStatus.BROKEN_CASE
        return ExportReply(status, info.problem)
    with open(os.path.join(folder, "eager.bin"), "wb") as stream:
        samples, outputs = ([tensors.write(stream, each) for each in group] for group in (run.samples, run.outputs))
    reply = ExportReply(ExportStatus.DONE, samples=samples, outputs=outputs, state=run.state)

    channel.enter("export")
    try:
        inputs = run.inputs(run.plan.traced)
        write_onnx(run.flat.exportable(), inputs, list(run.outputs[0]), run.plan.axes, opset, mode, folder)
    except Exception as error:
        (status, message), line = describe_failure(error), users_line(error)
        reply = reply._replace(status=status, message=message, notes=["Raised at " + line] if line else [])
    # Some files are imported only during an export.
    return reply._replace(sources=run.loader.imported_files())


class _EagerRun:
    """A loaded module, with PyTorch's own outputs for each sample."""

    def __init__(self, source: Dict[str, Any], options: Dict[str, Any]) -> None:
        self.loader = ModuleLoader(**source)
        with channel.exit_stray_forks():
            self.flat = FlatModule(self.loader.load())
        self.plan = plan_samples({name: tuple(each.shape) for name, each in self.flat.inputs.items()}, options)
        self.samples = [_raw(self.inputs(sample)) for sample in self.plan.samples]
        self.outputs = [self._run(sample) for sample in self.plan.samples]
        if any(list(outputs) != list(self.outputs[0]) for outputs in self.outputs):
            raise UsageError("forward() gives other outputs for one sample than for another")
        digest = hashlib.sha256()
        for part in self._state():
            digest.update(hashlib.sha256(part).digest())
        self.state = digest.hexdigest()

    def inputs(self, sample: Sample) -> Dict[str, Any]:
        """Return new tensors, since `forward` may change its inputs."""
        return {
            name: _converted(sample.values[name], example, name)
            if name in sample.values
            else _resized(example, sample.shapes[name])
            for name, example in self.flat.inputs.items()
        }

    def precision(self) -> Any:
        kinds = [
            kind.__module__ + kind.__name__ for layer in self.flat.module.modules() for kind in type(layer).__mro__
        ]
        if any(word in kind for kind in kinds for word in ("nn.quantized", "FakeQuantize", "TensorQuantizer")):
            return "int8"
        types = {each.dtype for each in (*self.flat.module.parameters(), *self.flat.inputs.values())}
        return "bf16" if torch.bfloat16 in types else "fp16" if torch.float16 in types else "fp32"

    def reference_problem(self) -> str:
        for outputs in self.outputs:
            for name, output in outputs.items():
                if output.dtype in ("float", "float16", "double") and np.isnan(tensors.to_array(output)).any():
                    return f"output '{name}' holds NaN in PyTorch itself"
        again = self._run(self.plan.samples[0])
        changed = [name for name, output in self.outputs[0].items() if again.get(name) != output]
        if changed:
            return f"output '{changed[0]}' changes from call to call: the module draws random numbers, or keeps state"
        return ""

    def compare_with_caller(self) -> None:
        """Raise UsageError if a pickled module computes something else here. Its verdicts would be of another model."""
        expected = self.loader.callers_outputs
        outputs = self._outputs(self.plan.example) if expected else {}
        for name, own in (expected or {}).items():
            if name not in outputs or not _are_close(outputs[name], own):
                raise UsageError(
                    f"output '{name}' differs in a new process. A source file was edited after it was imported, or the "
                    "module depends on global state. Set that up in a function, and check FILE.py:FUNCTION"
                )

    def notes(self) -> Iterator[str]:
        inputs = []
        for name, example in self.flat.inputs.items():
            dynamic = self.plan.axes.get(name, {})
            sizes = ",".join("?" if axis in dynamic else str(size) for axis, size in enumerate(example.shape))
            tried = " and ".join(dict.fromkeys(describe(each.shapes[name]) for each in self.plan.samples))
            inputs.append(f"{name} {_type_name(example)}[{sizes}]" + (" at " + tried if dynamic else ""))
        yield f"Inputs: {_listed(inputs)}. Outputs: {_listed(list(self.outputs[0]))}."
        if self.flat.constants:
            yield f"Not tensors, so exported as constants: {_listed(self.flat.constants)}."
        if self.flat.left_out:
            yield f"Not tensors, so left out of the outputs: {_listed(self.flat.left_out)}."

    def _run(self, sample: Sample) -> Dict[str, tensors.Tensor]:
        return _raw(self._outputs(sample))

    def _outputs(self, sample: Sample) -> Dict[str, Any]:
        inputs = self.inputs(sample)
        try:
            with torch.no_grad(), without_fast_attention(), channel.exit_stray_forks():
                return self.flat.run(list(inputs.values()))
        except (UsageError, ImportError):
            raise
        except Exception as error:
            sizes = ",".join(f"{name}:{describe(shape)}" for name, shape in sample.shapes.items())
            raise UsageError(f"forward() fails in PyTorch itself at {sizes}: {channel.describe(error)}") from error

    def _state(self) -> Iterator[bytes]:
        """Yield what the export depends on besides files. Native code may have read the weights, unseen by Python."""
        module = self.flat.module
        for name, weight in (*module.named_parameters(), *module.named_buffers()):
            if weight.layout == torch.strided and not weight.is_quantized:
                yield name.encode()
                yield _raw({name: weight})[name].data
        for name, layer in module.named_modules():
            plain = {key: each for key, each in vars(layer).items() if isinstance(each, (int, float, str))}
            yield ascii((name, type(layer).__name__, sorted(plain.items()))).encode()
        for group in (*self.samples, *self.outputs):
            for name, tensor in group.items():
                yield ascii((name, tensor.dtype, tensor.shape)).encode()
                yield tensor.data


def _problem(error: BaseException) -> ModuleInfo:
    channel.log(traceback.format_exc())
    text = str(error) if isinstance(error, (UsageError, OptionError)) else channel.describe(error)
    line = users_line(error)
    return ModuleInfo(
        problem=text.rstrip(".") + (f" (at {line})" if line else ""),
        lacks_package=any(isinstance(cause, ModuleNotFoundError) for cause in causes(error)),
    )


def _are_close(output: Any, expected: Any) -> bool:
    """Integers are not compared, since a rounding difference may move an index."""
    if output.shape != expected.shape or not expected.is_floating_point() or not expected.numel():
        return bool(output.shape == expected.shape)
    fraction = _SAME_MODULE.get(_type_name(expected), _SAME_MODULE["other"])
    output, expected = (torch.nan_to_num(each.double(), posinf=0, neginf=0) for each in (output, expected))
    return bool((output - expected).abs().max() <= fraction * expected.abs().max())


def _resized(example: Any, shape: Any) -> Any:
    """Repeat or cut the example's values, so that token ids, masks and images stay in their range."""
    for axis, size in enumerate(shape):
        if size != example.shape[axis]:
            example = example.index_select(axis, torch.arange(size) % example.shape[axis])
    return example.clone().contiguous()


def _converted(array: Any, example: Any, name: str) -> Any:
    given = torch.from_numpy(array.astype(np.float64 if array.dtype.kind == "f" else np.int64, order="C"))
    converted = given.to(example.dtype, copy=True)
    if not example.is_floating_point() and not torch.equal(converted.to(given.dtype), given):
        raise OptionError(f"--inputs: input '{name}' is {_type_name(example)}, which cannot hold the given values")
    return converted


def _raw(values: Dict[str, Any]) -> Dict[str, tensors.Tensor]:
    raw = {}
    for name, value in values.items():
        value = value.detach().cpu().contiguous()
        if _type_name(value) in tensors.NUMPY_TYPES.values():
            raw[name] = tensors.from_array(value.numpy())
        else:  # numpy lacks bfloat16 and the 8-bit floats.
            bits = value.view(torch.int16 if value.element_size() == 2 else torch.uint8)
            raw[name] = tensors.Tensor(_type_name(value).replace("_", ""), tuple(value.shape), bits.numpy().tobytes())
    return raw


def _type_name(tensor: Any) -> str:
    return str(tensor.dtype).replace("torch.", "")


def _listed(names: List[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _libraries_digest() -> str:
    """Fingerprint the installed distributions, and the files imported from them, which people do edit by hand."""
    folders = [folder for folder in sys.path if os.path.isdir(folder) and not is_user_file(folder)]
    distributions = sorted(name for folder in folders for name in os.listdir(folder) if name.endswith("-info"))
    times = sorted((path, os.stat(path).st_mtime_ns) for path in module_files().values() if not is_user_file(path))
    return hashlib.sha256(ascii((distributions, times)).encode()).hexdigest()


def _release(version: str) -> Tuple[int, ...]:
    return tuple(int(part) for part in str(version).split(".")[:2])


def _opsets() -> Dict[str, Sequence[int]]:
    """Return the oldest and the newest opset that each mode can be asked for, where that is known."""
    opsets: Dict[str, Sequence[int]] = {}
    if _newest_torchscript_opset():
        opsets["torchscript"] = [_OLDEST_OPSET, _newest_torchscript_opset()]
    if "onnx" in sys.modules:
        # Before 2.9 there is no translation below opset 18, and before 2.8 none above it.
        release, newest = _release(torch.__version__), sys.modules["onnx"].defs.onnx_opset_version()
        opsets["dynamo"] = [_OLDEST_OPSET if release >= (2, 9) else 18, newest if release >= (2, 8) else 18]
    return opsets


def _newest_torchscript_opset() -> int:
    for module, name in (
        ("_constants", "ONNX_TORCHSCRIPT_EXPORTER_MAX_OPSET"),
        ("_constants", "ONNX_MAX_OPSET"),
        ("_constants", "onnx_main_opset"),
        ("symbolic_helper", "_onnx_main_opset"),
    ):
        with contextlib.suppress(ImportError, AttributeError):
            return int(getattr(importlib.import_module("torch.onnx." + module), name))
    return 0

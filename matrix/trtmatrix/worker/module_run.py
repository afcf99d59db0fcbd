"""Runs a user's torch module in PyTorch itself, which gives the reference outputs and the module's fingerprint."""

import contextlib
import hashlib
from typing import Any, Dict, Iterator, List, Optional, Tuple

import numpy as np
import torch

from . import channel, tensors
from .module_io import FlatModule, UsageError, without_fast_attention
from .module_loader import ModuleLoader
from .module_samples import OptionError, Sample, describe, plan_samples

_NAMES_SHOWN = 8
#: Two processes that run one module on the CPU differ by far less than this fraction of an output's largest value.
_SAME_MODULE = {"float16": 2e-2, "bfloat16": 1e-1, "other": 1e-3}

Raw = Dict[str, tensors.Tensor]


class EagerRun:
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

    def varied(self) -> Optional[Tuple[Raw, Raw]]:
        """Return the traced sample with other values and its outputs, if PyTorch gives finite outputs for it."""
        before = self.inputs(self.plan.traced)
        inputs = {name: _scaled(each) for name, each in before.items()}
        if all(inputs[name] is before[name] for name in inputs):
            return None
        sample = _raw(inputs)
        with contextlib.suppress(UsageError):
            outputs = self._outputs(inputs)
            if list(outputs) == list(self.outputs[0]) and all(
                each.float().isfinite().all() for each in outputs.values()
            ):
                return sample, _raw(outputs)
        return None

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
        outputs = self._outputs(self.inputs(self.plan.example)) if expected else {}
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
        yield f"Inputs: {listed(inputs)}. Outputs: {listed(list(self.outputs[0]))}."
        if self.flat.constants:
            yield f"Not tensors, so exported as constants: {listed(self.flat.constants)}."
        if self.flat.left_out:
            yield f"Not tensors, so left out of the outputs: {listed(self.flat.left_out)}."

    def _run(self, sample: Sample) -> Raw:
        return _raw(self._outputs(self.inputs(sample)))

    def _outputs(self, inputs: Dict[str, Any]) -> Dict[str, Any]:
        try:
            with torch.no_grad(), without_fast_attention(), channel.exit_stray_forks():
                return self.flat.run(list(inputs.values()))
        except (UsageError, ImportError):
            raise
        except Exception as error:
            sizes = ",".join(f"{name}:{describe(each.shape)}" for name, each in inputs.items())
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


def _are_close(output: Any, expected: Any) -> bool:
    """Integers are not compared, since a rounding difference may move an index."""
    if output.shape != expected.shape or not expected.is_floating_point() or not expected.numel():
        return bool(output.shape == expected.shape)
    fraction = _SAME_MODULE.get(_type_name(expected), _SAME_MODULE["other"])
    output, expected = (torch.nan_to_num(each.double(), posinf=0, neginf=0) for each in (output, expected))
    return bool((output - expected).abs().max() <= fraction * expected.abs().max())


def _scaled(example: Any) -> Any:
    """Return other values of the same kind. Whole numbers and single values may be ids or flags, so they stay."""
    if not example.is_floating_point() or example.numel() < 2 or torch.equal(example.float().round(), example.float()):
        return example
    has_both_signs = example.float().min() < 0 < example.float().max()
    return (example.double() * (-0.75 if has_both_signs else 0.75)).to(example.dtype)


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


def _raw(values: Dict[str, Any]) -> Raw:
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


def listed(names: List[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")

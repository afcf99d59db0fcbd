"""Gives a module with nested inputs and results the flat, named tensors that an ONNX graph has."""

import contextlib
import copy
import inspect
from collections.abc import Mapping
from typing import Any, Callable, Dict, Iterable, Iterator, List, NamedTuple, Sequence, Tuple

import torch

#: Objects are searched for tensors to this depth. They may refer to each other in a circle.
_MAX_DEPTH = 8
_EXPECTED = "It must return a torch.nn.Module and a tuple of example inputs, as in `return Net(), (x,)`"


class UsageError(Exception):
    """The user's code ran, and gave something that cannot be checked."""


class Example(NamedTuple):
    module: Any
    args: Tuple[Any, ...]
    kwargs: Dict[str, Any]


class FlatModule:
    """A module, called with a list of tensors in place of its example's arguments."""

    def __init__(self, example: Example) -> None:
        self.module, self._example = example.module, example
        arguments = [*zip(_argument_names(example), example.args), *example.kwargs.items()]
        found = [leaf for name, value in arguments for leaf in _leaves(value, name)]
        #: The example's tensors, by input name.
        self.inputs = _named((name, each.detach().cpu()) for name, each in found if torch.is_tensor(each))
        #: The names of the arguments that are not tensors, and so become constants.
        self.constants = [name for name, each in found if not torch.is_tensor(each)]
        #: The names of the results that are not tensors. It is set by `run`.
        self.left_out: List[str] = []
        self._is_plain = not example.kwargs and all(map(torch.is_tensor, example.args)) and _takes_only(example)
        if not self.inputs:
            raise UsageError("the example inputs hold no torch.Tensor")

    def run(self, tensors: Sequence[Any]) -> Dict[str, Any]:
        """Return the outputs by name."""
        result = self._call(self.module, tensors)
        found = list(_result_leaves(result))
        self.left_out = [name for name, each in found if not torch.is_tensor(each)]
        outputs = _named(((name, each) for name, each in found if torch.is_tensor(each)), taken=self.inputs)
        if not outputs:
            raise UsageError(f"forward() gave {type(result).__name__}, which holds no torch.Tensor")
        parts = result if type(result) in (tuple, list) else [result]
        self._is_plain = self._is_plain and all(torch.is_tensor(each) and not each.is_complex() for each in parts)
        return {name: _real(each) for name, each in outputs.items()}

    def exportable(self) -> Any:
        """Return the module itself if `run` found it to be flat, so that the graph is the one that its owner gets."""
        if self._is_plain:
            return self.module

        def run(wrapper: Any, *tensors: Any) -> Any:
            found = _result_leaves(self._call(wrapper.model, tensors))
            return tuple(_real(each) for _, each in found if torch.is_tensor(each))

        # Exporters match dynamic axes to the signature, and releases differ in how they do that for `*args`.
        names = ", ".join(f"input_{number}" for number in range(len(self.inputs)))
        forward = eval(f"lambda self, {names}: run(self, {names})", {"run": run})
        wrapper = type("Flat", (torch.nn.Module,), {"forward": forward})()
        wrapper.model, wrapper.training = self.module, False
        return wrapper

    def _call(self, module: Any, tensors: Sequence[Any]) -> Any:
        remaining = iter(tensors)
        args = [_replaced(each, lambda: next(remaining)) for each in self._example.args]
        kwargs = {name: _replaced(each, lambda: next(remaining)) for name, each in self._example.kwargs.items()}
        return module(*args, **kwargs)


def as_example(made: Any, origin: str) -> Example:
    """Accept ``(module, args)``, ``(module, kwargs)`` and ``(module, args, kwargs)``."""
    parts = list(made) if isinstance(made, (tuple, list)) else [made]
    kwargs = parts.pop() if len(parts) > 1 and isinstance(parts[-1], Mapping) else None
    parts += [()] if len(parts) == 1 and kwargs is not None else []
    if len(parts) == 2 and isinstance(parts[0], torch.nn.Module) and isinstance(parts[1], (tuple, list, torch.Tensor)):
        args = (parts[1],) if isinstance(parts[1], torch.Tensor) else tuple(parts[1])
        return Example(_unwrapped(parts[0]), args, dict(kwargs or {}))
    given = "(" + ", ".join(map(_kind, made[:5])) + ")" if isinstance(made, (tuple, list)) else _kind(made)
    raise UsageError(f"{origin} gave {given}. {_EXPECTED}")


def _kind(value: Any) -> str:
    return "None" if value is None else "class " + value.__name__ if inspect.isclass(value) else type(value).__name__


def _unwrapped(module: Any) -> Any:
    """Remove `torch.compile` and data parallelism, which change how a module runs and not what it computes."""
    if isinstance(module, (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)):
        return _unwrapped(module.module)
    return _unwrapped(module._orig_mod) if type(module).__name__ == "OptimizedModule" else module


@contextlib.contextmanager
def without_fast_attention() -> Iterator[None]:
    """Without gradients, `nn.TransformerEncoder` takes a path that sets padded rows to zero. No export does that."""
    backend = getattr(torch.backends, "mha", None)
    if backend is None:
        yield
        return
    before = backend.get_fastpath_enabled()
    backend.set_fastpath_enabled(False)
    try:
        yield
    finally:
        backend.set_fastpath_enabled(before)


def _parameters(module: Any) -> List[inspect.Parameter]:
    if isinstance(module, torch.jit.ScriptModule) and hasattr(module.forward, "schema"):
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return [inspect.Parameter(each.name.replace(".", "_"), kind) for each in module.forward.schema.arguments[1:]]
    try:
        return list(inspect.signature(module.forward).parameters.values())
    except (TypeError, ValueError):
        return []


def _argument_names(example: Example) -> List[str]:
    names = [each.name for each in _parameters(example.module) if each.kind < inspect.Parameter.VAR_POSITIONAL]
    return [names[number] if number < len(names) else f"input_{number}" for number in range(len(example.args))]


def _takes_only(example: Example) -> bool:
    """The TorchScript exporter would make graph inputs of the default values of any further parameters."""
    parameters = _parameters(example.module)
    are_positional = all(each.kind < inspect.Parameter.VAR_POSITIONAL for each in parameters)
    return are_positional and len(parameters) == len(example.args)


def _children(value: Any) -> List[Tuple[Any, Any]]:
    """Return the keys and the values of a container, or the public attributes of an object such as a KV cache."""
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, (tuple, list)):
        return list(zip(getattr(value, "_fields", range(len(value))), value))
    if torch.is_tensor(value) or _is_code(value):
        return []
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__dataclass_fields__", ())]
    return [(name, getattr(value, name, None)) for name in dict.fromkeys(names) if not name.startswith("_")]


def _is_code(value: Any) -> bool:
    """Some releases of transformers derive their KV cache from `nn.Module`, although it is data."""
    return (callable(value) and not hasattr(value, "to_legacy_cache")) or inspect.ismodule(value)


def _leaves(value: Any, name: str, depth: int = 0) -> Iterator[Tuple[str, Any]]:
    """Yield each tensor and each plain value with its name, in order. An object's own settings are not listed."""
    is_container = isinstance(value, (Mapping, tuple, list))
    children = _children(value) if depth < _MAX_DEPTH else []
    found = [
        leaf for key, child in children for leaf in _leaves(child, f"{name}_{key}" if name else str(key), depth + 1)
    ]
    tensors = [leaf for leaf in found if torch.is_tensor(leaf[1])]
    if is_container or tensors:
        yield from found if is_container else tensors
    elif value is not None:
        yield name, value


def _result_leaves(result: Any) -> Iterator[Tuple[str, Any]]:
    has_names = any(isinstance(key, str) for key, _ in _children(result))
    return ((name or "output", each) for name, each in _leaves(result, "" if has_names else "output"))


def _replaced(value: Any, take: Callable[[], Any], depth: int = 0) -> Any:
    """Return a copy of a value with other tensors, in the order of `_leaves`. `forward` may change the copy."""
    if torch.is_tensor(value):
        return take()
    if not any(torch.is_tensor(each) for _, each in _leaves(value, "", depth)):
        return value if _is_code(value) else copy.deepcopy(value)
    children = [(key, _replaced(child, take, depth + 1)) for key, child in _children(value)]
    if isinstance(value, (tuple, list)):
        items = [child for _, child in children]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    changed = copy.copy(value)
    for key, child in children:
        if isinstance(value, Mapping):
            changed[key] = child
        else:
            object.__setattr__(changed, key, child)
    return changed


def _named(tensors: Iterable[Tuple[str, Any]], taken: Iterable[str] = ()) -> Dict[str, Any]:
    """All inputs and outputs of a graph need different names."""
    named: Dict[str, Any] = {}
    for name, tensor in tensors:
        name += "_out" if name in taken else ""
        while name in named or name in taken:
            name += "_"
        named[name] = tensor
    return named


def _real(tensor: Any) -> Any:
    """Exporters write a complex tensor with a last axis of two real numbers."""
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor

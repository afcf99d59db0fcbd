"""Carries a module from the program that calls the Python API to an exporter's worker.

`save` runs in that program, which has imported torch already. The file refers to nothing in this package, since a
worker knows the package by another name.
"""

import contextlib
import copy
import inspect
import io
import types
from typing import Any, List, NamedTuple, Tuple

import torch

from .modelfile import is_user_file
from .module_io import Example, FlatModule, as_example, without_fast_attention


class Pickled(NamedTuple):
    example: Example
    #: The outputs that the module gave in the caller's process, by name. None if it was not run there.
    outputs: Any


def save(module: Any, inputs: Any, path: str) -> None:
    """cloudpickle includes the code of classes that no other process can import, as in a script or a notebook."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, torch.jit.ScriptModule):
                return torch.jit.load, (io.BytesIO(value.save_to_buffer()), "cpu")
            if isinstance(value, torch.nn.Module) and "parametrizations" in value._modules:  # It refuses pickling.
                return object.__new__, (type(value),), vars(value)
            return super().reducer_override(value)

    pickling: Any = types.ModuleType("cloudpickle")
    pickling.Pickler = Pickler
    example = as_example((module, inputs), "the call")
    contents = {"example": tuple(example), "patches": _patches(example.module), "outputs": _own_outputs(example)}
    torch.save(contents, path, pickle_module=pickling, pickle_protocol=4)


def load(path: str) -> Pickled:
    options = {"weights_only": False} if "weights_only" in inspect.signature(torch.load).parameters else {}
    contents = torch.load(path, map_location="cpu", **options)
    for kind, name, method in contents["patches"]:
        setattr(kind, name, method)
    return Pickled(Example(*contents["example"]), contents["outputs"])


def _patches(module: Any) -> List[Tuple[type, str, Any]]:
    """Return the methods that the user has put into classes from elsewhere, as is often done to get an export."""
    kinds = dict.fromkeys(kind for layer in module.modules() for kind in type(layer).__mro__)
    return [
        (kind, name, method)
        for kind in kinds
        for name, method in vars(kind).items()
        if inspect.isfunction(method)
        and method.__globals__.get("__name__") != kind.__module__
        and is_user_file(method.__globals__.get("__file__") or "")
    ]


def _own_outputs(example: Example) -> Any:
    """Run a copy that shares the parameters, so that the caller's module and random numbers stay as they are.

    A module on a GPU, or under autocast, rounds too differently to be compared with its copy in the worker.
    """
    module = example.module
    is_autocast = getattr(torch, "is_autocast_cpu_enabled", bool)
    with contextlib.suppress(Exception), torch.random.fork_rng(devices=[]), torch.no_grad(), without_fast_attention():
        if all(each.device.type == "cpu" for each in (*module.parameters(), *module.buffers())) and not is_autocast():
            shared = {id(each): each for each in module.parameters()}
            flat = FlatModule(example._replace(module=copy.deepcopy(module, shared).eval()))
            return flat.run([each.clone() for each in flat.inputs.values()])
    return None  # If the module itself is at fault, the worker says so.

"""Loads a case's Python file and calls its functions."""

import importlib.util
import inspect
import os
import sys
import sysconfig
from typing import Any, Dict, List

import numpy as np

from .channel import exit_stray_forks
from .draw import Draw

WEIGHT_SEED, INPUT_SEED, OTHER_INPUT_SEED = 0, 1, 2

_INSTALLED = (
    os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep,
    *(sysconfig.get_paths()[place] for place in ("stdlib", "purelib", "platlib")),
)


class ModelFile:
    """Use it in a ``with`` block, after which the next case cannot see its modules."""

    def __init__(self, path: str, params: Dict[str, Any]) -> None:
        self._path = path
        self._params = params

    def __enter__(self) -> "ModelFile":
        self._modules_before, self._path_before = set(sys.modules), list(sys.path)
        sys.path.insert(0, os.path.dirname(self._path))
        importlib.invalidate_caches()
        return self

    def __exit__(self, *exception: Any) -> None:
        for name in self._own_modules():
            del sys.modules[name]
        sys.path[:] = self._path_before

    def defines(self, function: str) -> bool:
        return hasattr(self._module(), function)

    def call(self, function: str, seed: int = WEIGHT_SEED, **extra: Any) -> Any:
        """Call a function with those of the parameters that its signature names."""
        target = getattr(self._module(), function)
        offered = dict(self._params, draw=Draw(seed), **extra)
        with exit_stray_forks():
            return target(**{name: offered[name] for name in inspect.signature(target).parameters if name in offered})

    def samples(self, seed: int = INPUT_SEED) -> List[Dict[str, Any]]:
        given = self.call("inputs", seed)
        given = [given] if isinstance(given, dict) else given
        if not given or not all(isinstance(sample, dict) for sample in given):
            raise TypeError("inputs() must return a list of samples, each a dict of arrays by input name")
        return [{name: np.asarray(value) for name, value in sample.items()} for sample in given]

    def sources(self) -> List[str]:
        """Return the files that the case imported, apart from installed packages."""
        return sorted(self._own_modules().values())

    def _module(self) -> Any:
        if "trtmatrix_case" not in sys.modules:
            spec: Any = importlib.util.spec_from_file_location("trtmatrix_case", self._path)
            sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            # Cached bytecode would litter the case's folder, and miss an edit made within the same second.
            before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
            try:
                with exit_stray_forks():
                    spec.loader.exec_module(sys.modules[spec.name])
            finally:
                sys.dont_write_bytecode = before
        return sys.modules["trtmatrix_case"]

    def _own_modules(self) -> Dict[str, str]:
        return {
            name: path
            for name, path in module_files().items()
            if name not in self._modules_before
            and (
                name == "trtmatrix_case"
                or path.startswith(os.path.dirname(self._path))
                or (path.endswith(".py") and is_user_file(path))
            )
        }


def module_files() -> Dict[str, str]:
    """Return the file of each imported module that has one."""
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    return {name: path for name, path in files.items() if isinstance(path, str) and os.path.isfile(path)}


def is_user_file(path: str) -> bool:
    """Say whether a file belongs neither to Python, nor to an installed package, nor to trtmatrix."""
    return not path.startswith(_INSTALLED) and not any(folder in path for folder in ("site-packages", "dist-packages"))


def causes(error: BaseException) -> List[BaseException]:
    """Return an exception, followed by those that it was raised from."""
    chain = [error]
    while chain[-1].__cause__ is not None and chain[-1].__cause__ not in chain:
        chain.append(chain[-1].__cause__)
    return chain

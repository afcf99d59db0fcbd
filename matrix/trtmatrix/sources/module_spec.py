"""Names a user's torch module, in a file or in this process, and says where its code may import from."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trtmatrix.errors import InputError
from trtmatrix.sources.onnx_file import case_names
from trtmatrix.tempfiles import is_temporary, scratch

#: The suffix of a module that the Python API has pickled into a temporary folder.
PICKLED = ".module"

_USAGE = "Name a function that returns a torch module and a tuple of example inputs"


@dataclass(frozen=True)
class ModuleSpec:
    #: An absolute path.
    file: Path
    #: Empty for a pickled module.
    function: str

    @property
    def argument(self) -> Path:
        """The argument that names it from any folder."""
        return Path(f"{self.file}:{self.function}") if self.function else self.file

    @property
    def folder(self) -> Path:
        """The one folder that an exporter in a container can read."""
        here = Path.cwd()
        return here if self.file.is_relative_to(here) and here.parent != here else self.file.parent

    def loader_arguments(self, *, is_own_python: bool) -> dict[str, Any]:
        """Return the arguments of the worker's `ModuleLoader`. Another Python must not get this one's packages."""
        from trtmatrix.worker.modelfile import is_user_file

        given = os.environ.get("PYTHONPATH", "").split(os.pathsep) if self.function else sys.path
        folders = [os.path.abspath(each) for each in (str(self.file.parent), *given, os.curdir)]
        keeps_all = is_own_python and not self.function
        search_path = list(dict.fromkeys(each for each in folders if keeps_all or is_user_file(each)))
        return {"path": str(self.file), "function": self.function, "directory": os.getcwd(), "search_path": search_path}


def is_module(argument: Path) -> bool:
    """Say whether it is meant as a module, even if it is malformed. An ONNX file may have a colon in its name."""
    if argument.suffix == PICKLED and is_temporary(argument.parent):
        return True
    return argument.suffix == ".py" or (".py:" in argument.name and not os.path.isfile(argument))


def parse_module(argument: Path) -> ModuleSpec:
    """Read ``FILE.py:FUNCTION``."""
    if argument.suffix == PICKLED and is_temporary(argument.parent):
        return ModuleSpec(argument, "")
    stem, colon, function = argument.name.rpartition(".py:")
    file = argument.with_name(f"{stem}.py") if colon else argument
    if not os.path.isfile(file):
        raise InputError(f"{file} {'is not a plain file' if os.path.lexists(file) else 'does not exist'}.")
    if not colon or not function.isidentifier():
        raise InputError(f"{argument}: {_USAGE}, as in {file}:make.")
    return ModuleSpec(Path(os.path.abspath(file)), function)


def module_names(specs: Sequence[ModuleSpec]) -> list[str]:
    """Name each as ``net:make``, with as many of its folders as it takes to tell it from the others."""
    return case_names([each.file.with_name(f"{each.file.stem}:{each.function}".rstrip(":")) for each in specs])


def is_torch_module(model: object) -> bool:
    """A program that has a module has imported torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


@contextmanager
def pickled_module(module: Any, inputs: Any) -> Iterator[Path]:
    """Give an argument that names a module of this process. Only a worker exports it, since an export may crash."""
    import cloudpickle

    from trtmatrix.worker import module_pickle
    from trtmatrix.worker.module_io import UsageError

    with scratch() as folder:
        path = folder / f"{type(module).__name__}{PICKLED}"
        try:
            module_pickle.save(module, inputs, str(path))
        except UsageError:
            raise InputError("Give the module a tuple of example inputs, as in check(module, (x,)).") from None
        except OSError:
            raise
        except Exception as error:
            advice = "Write a function that returns it, and check FILE.py:FUNCTION."
            raise InputError(f"The module cannot be pickled: {str(error).rstrip('.')}. {advice}") from error
        # Another exporter's Python needs this package to read the file.
        shutil.copytree(Path(cloudpickle.__file__).parent, folder / "cloudpickle")
        yield path

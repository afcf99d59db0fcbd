"""Loads a user's torch module and its example inputs, and notes the files and variables that this reads.

It changes the process for good, so it runs only in a fork.
"""

import hashlib
import importlib.machinery
import importlib.util
import inspect
import os
import random
import sys
import traceback
from typing import Any, Dict, List, Set, Tuple

import numpy as np
import torch

from . import module_pickle
from .modelfile import causes, is_user_file, module_files
from .module_io import Example, UsageError, as_example

#: A larger file that the user's code reads is known by its size and times. The weights are fingerprinted anyway.
_LARGEST_READ = 32 << 20


class ModuleLoader:
    def __init__(self, path: str, function: str, directory: str, search_path: List[str]) -> None:
        """Without a `function`, the file is a pickle of what a function would return."""
        self._path, self._function, self._directory, self._search_path = path, function, directory, search_path
        self._opened: Set[str] = set()
        self._variables: Dict[str, Any] = {}
        #: For a pickle: the outputs that the module gave in the process that wrote it, if it was run there.
        self.callers_outputs: Any = None

    def load(self) -> Example:
        """Return the module in evaluation mode, on the CPU."""
        if os.path.isdir(self._directory):  # A container may not have it.
            os.chdir(self._directory)
        sys.path[:0], sys.argv = self._search_path, [self._path]
        _ignore_user_bytecode()
        if sys.version_info >= (3, 8):
            sys.addaudithook(self._note_open)
        self._note_variables()
        # Each export calls the function again, and must get the same weights and inputs if they are random.
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        if self._function:
            example = as_example(self._call(), self._function + "()")
        else:
            example, self.callers_outputs = module_pickle.load(self._path)
        module = example.module
        if any(each.device.type == "meta" for each in module.parameters()):
            raise UsageError("the module's parameters are on the meta device, so they have no values")
        module.cpu()
        try:
            module.eval()
        except NotImplementedError:  # The module of an exported program has no modes.
            module.training = False
        return example

    def imported_files(self) -> List[str]:
        return sorted({path for path in module_files().values() if is_user_file(path)})

    def files(self) -> List[str]:
        """Return the user's files that were imported or read so far, apart from the module's own."""
        paths = {path for path in self._opened if is_user_file(path) and not path.startswith(("/proc/", "/sys/"))}
        paths = (paths | set(self.imported_files())) - {self._path}
        return [path for path in sorted(paths) if os.path.isfile(path) and os.access(path, os.R_OK)]

    def digest(self) -> str:
        """Fingerprint the user's files, and the environment variables that the user's code has read."""
        digest = hashlib.sha256(ascii(sorted(self._variables.items())).encode())
        for path in (self._path, *self.files()):
            stat = os.stat(path)
            if stat.st_size > _LARGEST_READ and path != self._path:
                digest.update(ascii((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
                continue
            with open(path, "rb") as stream:
                while True:
                    block = stream.read(1 << 20)
                    digest.update(hashlib.sha256(block).digest())
                    if not block:
                        break
        return digest.hexdigest()

    def _note_variables(self) -> None:
        """A variable may choose between two ways to compute the same numbers, and so change only the graph."""
        kind: Any = type(os.environ)
        read = kind.__getitem__

        def noting(environ: Any, name: str) -> Any:
            frame: Any = sys._getframe(1)
            while frame.f_back and frame.f_globals.get("__name__") in ("os", "_collections_abc", "collections.abc"):
                frame = frame.f_back
            value = read(environ, name)
            if is_user_file(frame.f_code.co_filename):
                self._variables[ascii(name)] = ascii(value)
            return value

        kind.__getitem__ = noting

    def _note_open(self, event: str, arguments: Tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], (str, bytes, os.PathLike)):
            is_read_only = arguments[2] & os.O_ACCMODE == os.O_RDONLY
            if is_read_only:
                self._opened.add(os.path.abspath(os.fsdecode(arguments[0])))

    def _call(self) -> Any:
        source = _import_file(self._path)
        if not hasattr(source, self._function):
            own = [name for name, each in vars(source).items() if _is_function_of(each, source)]
            others = "Its functions are: " + ", ".join(own) if own else "It defines no function"
            raise UsageError(f"the file has no function '{self._function}'. {others}")
        function = getattr(source, self._function)
        if not callable(function) or isinstance(function, torch.nn.Module) or inspect.isclass(function):
            kind = "class" if inspect.isclass(function) else type(function).__name__
            raise UsageError(f"'{self._function}' is a {kind}. Name a function that returns a module and its inputs")
        try:
            inspect.signature(function).bind()
        except TypeError as error:
            raise UsageError(f"{self._function}() is called without arguments: {error}") from None
        return function()


def users_line(error: BaseException) -> str:
    """Return the innermost place in the user's code that an exception passed, as ``net.py:3: CODE``, or nothing."""
    if isinstance(error, SyntaxError) and error.filename and is_user_file(error.filename):
        return describe_place(error.filename, error.lineno, error.text)
    for cause in reversed(causes(error)):
        for frame in reversed(traceback.extract_tb(cause.__traceback__)):
            if os.path.isfile(frame.filename) and is_user_file(frame.filename):
                return describe_place(frame.filename, frame.lineno, frame.line)
    return ""


def describe_place(path: str, line: Any, code: Any = "") -> str:
    relative = os.path.relpath(path)
    shown = os.path.basename(path) if relative.startswith(os.pardir) else relative
    return f"{shown}:{line}: {(code or '').strip()}".rstrip(": ")


def _is_function_of(value: Any, source: Any) -> bool:
    return inspect.isfunction(value) and value.__module__ == source.__name__


def _ignore_user_bytecode() -> None:
    """Cached bytecode would litter the user's folders, and miss an edit that was made within the same second."""
    loader: Any = importlib.machinery.SourceFileLoader
    cached = loader.get_code

    def get_code(self: Any, name: str) -> Any:
        is_own = is_user_file(self.path)
        return self.source_to_code(self.get_data(self.path), self.path) if is_own else cached(self, name)

    loader.get_code = get_code


def _import_file(path: str) -> Any:
    """Import a file under the name that its siblings use for it. In a package, relative imports work too."""
    root, name = os.path.split(os.path.splitext(path)[0])
    packages: List[str] = []
    while os.path.isfile(os.path.join(root, "__init__.py")) and os.path.basename(root).isidentifier():
        root, package = os.path.split(root)
        packages.insert(0, package)
    importlib.invalidate_caches()
    if packages and packages[0] not in sys.modules and name.isidentifier():
        sys.path.insert(0, root)
        return importlib.import_module(".".join(packages if name == "__init__" else [*packages, name]))
    name = name if name.isidentifier() and name not in sys.modules else "trtmatrix_module"
    spec: Any = importlib.util.spec_from_file_location(name, path)
    source = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(source)
    return source

"""The suite's exports. They are written together, once, into one entry of the export cache."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from trtmatrix.environments.interpreter import run_child_process
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError, InputError, StoppedError
from trtmatrix.export.cache import ExportCache
from trtmatrix.export.manifest import Export
from trtmatrix.files import code_digest, digest
from trtmatrix.store.records import ModelId

SUITE = "onnx"
REALISTIC_VARIANT = "realistic"
#: Lists each test's name and variant. It is written last.
INDEX = "index.json"

_WRITING_SECONDS = 1800


@dataclass(frozen=True)
class SuiteSource:
    root: Path
    test: str
    variant: str

    @cached_property
    def label(self) -> ModelId:
        return ModelId(suite=SUITE, case=f"{SUITE}/{self.test}", variant=self.variant)

    @property
    def folder(self) -> Path:
        return self.root / f"{self.test}--{self.variant}"

    def make(self, export_service: object) -> Export:
        try:
            return Export.load(self.folder)
        except InputError:
            (self.root / INDEX).unlink(missing_ok=True)
            advice = "Run the same command again, which writes the tests again."
            raise HostError(f"the cached copy of {self.test} is damaged", advice=advice) from None


def suite_sources(report: Callable[[str], None] | None = None) -> list[SuiteSource]:
    """Return each test as ONNX wrote it, followed by its variant with constant inputs if it has one.

    `report` is given a sentence before the tests are written, which takes a while. Raises HostError.
    """
    cache = ExportCache()
    code = code_digest("export/*.py", "sources/onnx_suite/*.py", "graph/*.py", "reference/*.py", "worker/*.py")
    root = cache.root / f"suite-{digest(code, *map(version, ('onnx', 'onnxruntime', 'numpy')))}"
    if found := _listed(root):
        return found
    cache.root.mkdir(parents=True, exist_ok=True)
    with FileLock(cache.root.parent / "suite.lock"):
        if found := _listed(root):  # Another run wrote it while this one waited.
            return found
        if report:
            report(f"Writing the operator tests of onnx {version('onnx')} into the cache, once.")
        with cache.draft() as draft, cache.draft() as damaged:
            _write(draft)
            if root.exists():
                root.rename(damaged)
            draft.rename(root)
    return _listed(root)


def _listed(root: Path) -> list[SuiteSource]:
    try:
        model_sources = [SuiteSource(root, *each) for each in json.loads((root / INDEX).read_bytes())]
        os.utime(root)  # `trtmatrix clean` goes by this.
    except (OSError, ValueError, TypeError):
        return []
    return model_sources


def _write(folder: Path) -> None:
    """If ONNX Runtime crashes the program, the rewritten tests are checked without it."""
    for runtimes in (["onnxruntime", "onnx.reference"], ["onnx.reference"]):
        command = [sys.executable, "-P", "-m", f"{__package__}.generate", str(folder), *runtimes]
        try:
            status, log = run_child_process(command, os.environ, RunControl.within(_WRITING_SECONDS))
        except StoppedError:
            cause = f"no end within {_WRITING_SECONDS} s"
        else:
            if status == 0:
                return
            cause = f"killed by signal {-status}"
            if status > 0:
                cause = log.strip().rpartition("\n")[2]
                break
        shutil.rmtree(folder)
        folder.mkdir()
    advice = "Check that the cache's disk has room, and that `import onnx.backend.test.loader` works."
    raise HostError(f"ONNX's operator tests could not be written: {cause}", advice=advice)

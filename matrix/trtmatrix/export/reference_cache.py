"""The references that only a running engine needs. Each is computed once, and kept among the cached exports."""

from __future__ import annotations

import json
import os
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from trtmatrix.enums import Precision
from trtmatrix.errors import HostError
from trtmatrix.export.manifest import TENSORS, Export
from trtmatrix.export.service import TASK_SECONDS, ExportService
from trtmatrix.files import digest
from trtmatrix.tempfiles import discard

if TYPE_CHECKING:
    from trtmatrix.graph.arrays import Arrays
    from trtmatrix.reference.simulation import Simulation

Found = TypeVar("Found")

_INDEX = "reference.json"


class ReferenceCache:
    """Safe to use from several threads."""

    def __init__(self, export_service: ExportService) -> None:
        self._export_service = export_service
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def simulation(self, export: Export, precision: Precision) -> Simulation:
        """Return what rounding at this precision does to the outputs. Raises HostError if the host cannot tell."""
        from trtmatrix.reference.simulation import Simulation

        found = self._cached(export, precision, Simulation.read)
        return found or Simulation(precision, problem="the reference runtime crashed")

    def fallback_reference(self, export: Export) -> list[Arrays] | None:
        """Return the outputs of ONNX's reference implementation, or None if it cannot run the model."""
        from trtmatrix.graph.arrays import map_arrays

        with suppress(HostError):
            return self._cached(export, None, lambda path, slots: [map_arrays(path, s) for s in slots])
        return None

    def _cached(self, export: Export, precision: Precision | None, read: Callable[[Path, Any], Found]) -> Found | None:
        """Return the simulation at `precision`, or the fallback reference if that is None."""
        key = digest(export.reference_key, precision, self._export_service.code)
        folder = (export.folder if export.is_temporary else self._export_service.cache.root) / f"reference-{key}"
        with nullcontext() if export.is_temporary else self._locks[key]:
            with suppress(OSError, ValueError, KeyError, TypeError):  # It is not there, or is damaged.
                return _read(folder, read)
            with self._export_service.cache.draft() as draft:
                index = self._compute(export, precision, draft / TENSORS)
                (draft / TENSORS).touch()
                size = (draft / TENSORS).stat().st_size
                (draft / _INDEX).write_text(json.dumps({"size": size, "index": index}), encoding="utf-8")
                found = _read(draft, read)
                with suppress(OSError):  # Another run may be putting its own copy in place.
                    if folder.exists():
                        discard(folder)
                    draft.rename(folder)
                return found

    def _compute(self, export: Export, precision: Precision | None, destination: Path) -> Any:
        """Have the ONNX worker write the tensors, and return their index. It is None if the runtime crashed."""
        from trtmatrix.export import tasks

        if not export.reference_model.is_file():
            raise HostError(f"the model {export.reference_model} is missing", advice="Run the command again.")
        request = {"folder": str(export.folder), "manifest": export.manifest.model_dump(mode="json")}
        request |= {"precision": precision} if precision else {}
        self._export_service.control.step("simulating rounding errors" if precision else "running onnx.reference")
        with self._export_service.onnx_worker() as worker:
            function = tasks.simulate_export if precision else tasks.fallback_reference
            reply = worker.call(function, TASK_SECONDS, destination=str(destination), **request)
        if reply.ending == "reply" or (reply.ending == "exit" and not reply.out_of_memory):
            return reply.value
        advice = "Raise --memory or use smaller inputs, or give a fixed tolerance with `rtol`."
        cause = "the worker ran out of memory" if reply.out_of_memory else reply.message
        raise HostError(f"rounding could not be simulated: {cause}", advice=advice, log=reply.log)


def _read(folder: Path, read: Callable[[Path, Any], Found]) -> Found | None:
    saved = json.loads((folder / _INDEX).read_bytes())
    if (folder / TENSORS).stat().st_size != saved["size"]:
        raise ValueError("truncated")
    os.utime(folder)  # `trtmatrix clean` goes by this.
    return None if saved["index"] is None else read(folder / TENSORS, saved["index"])

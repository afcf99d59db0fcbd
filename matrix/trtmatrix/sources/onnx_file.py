"""How a user's file becomes an export. The file is never copied, and only a worker parses it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trtmatrix.enums import Precision
from trtmatrix.errors import HostError, InputError
from trtmatrix.export.manifest import Export, Manifest
from trtmatrix.export.service import TASK_SECONDS, ExportService
from trtmatrix.files import code_digest, digest, write_atomically
from trtmatrix.graph.file_type import check_file_type
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.store.records import ModelId
from trtmatrix.verdict.attempt import Record

if TYPE_CHECKING:
    import numpy as np

_INSPECTION = "inspection.json"


class Inspection(Record):
    """What a worker found in a user's file."""

    #: Why the file is refused, or why the options do not fit it. Each is a sentence.
    file_problem: str = ""
    options_problem: str = ""
    #: The model, followed by every other file that its export depends on.
    files: tuple[str, ...] = ()
    #: A fingerprint of their sizes and times.
    stamp: str = ""
    operators: tuple[str, ...] = ()
    #: The precision that the graph needs the builder flag of.
    precision: Precision = "fp32"
    #: ONNX's number for the element type of each output. 0 if it is not a tensor.
    output_types: dict[str, int] = {}


@dataclass(frozen=True)
class FileSource:
    label: ModelId
    check_options: CheckOptions
    inspection: Inspection
    #: Sentences about options that could not be applied.
    remarks: tuple[str, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that the export depends on."""
        return tuple(map(Path, self.inspection.files))

    @property
    def path(self) -> Path:
        return self.files[0]

    @property
    def operators(self) -> tuple[str, ...]:
        return self.inspection.operators

    @property
    def outputs(self) -> dict[str, np.dtype[Any] | None]:
        """The declared type of each output, if it is a tensor."""
        from trtmatrix.graph.arrays import numpy_type

        return {name: numpy_type(kind) if kind else None for name, kind in self.inspection.output_types.items()}

    def make(self, export_service: ExportService) -> Export:
        options = self.check_options.model_dump(mode="json")

        def fill(folder: Path) -> Manifest:
            from trtmatrix.sources.tasks import export_file

            return export_service.finalize(self.label, folder, export_file, path=str(self.path), check_options=options)

        key = [file_stamp(*self.files), options, code_digest("sources/*.py")]
        return export_service.get_or_create(self.label, key, fill)


def file_sources(paths: Sequence[Path], check_options: CheckOptions, export_service: ExportService) -> list[FileSource]:
    """Validate each file and the options for it. Raises InputError, with a line for each file that is refused."""
    paths = list({path.absolute(): path for path in paths}.values())
    sources, problems = [], []
    to_cache: dict[Path, Inspection] = {}
    for path, name in zip(paths, case_names(paths), strict=True):
        found = _inspect(path, check_options, export_service, to_cache)
        if found.options_problem:
            problems.append(found.options_problem if len(paths) == 1 else f"{path}: {found.options_problem}")
        elif found.file_problem:
            problems.append(found.file_problem)
        else:
            precision, remarks = _precision(check_options.precision, found.precision)
            options = check_options.model_copy(update={"precision": precision})
            sources.append(FileSource(ModelId(case=name, precision=precision), options, found, remarks))
    if problems:
        raise InputError("\n".join(problems))
    for file, found in to_cache.items():  # A refused command leaves nothing behind.
        with suppress(OSError):
            write_atomically(file, found.model_dump_json())
    return sources


def case_names(paths: Sequence[Path]) -> list[str]:
    """Name each file without ``.onnx``, and with as many of its folders as it takes to tell it from the others."""
    parts = [Path(os.path.abspath(path)).parts[1:] for path in paths]
    parts = [(*each[:-1], each[-1].removesuffix(".onnx") or each[-1]) if each else each for each in parts]
    names = []
    for path, own in zip(paths, parts, strict=True):
        others = [each for each in parts if each is not own]
        lengths = (count for count in range(1, len(own) + 1) if all(each[-count:] != own[-count:] for each in others))
        length = next(lengths, None)
        names.append("/".join(own[-length:]) if length else str(path))
    return names


def file_stamp(*paths: Path) -> str:
    """Fingerprint files by size and time. Reading gigabytes to find no change would take longer than a check."""
    return digest([(path, (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path in paths])


def _inspect(
    path: Path, check_options: CheckOptions, export_service: ExportService, to_cache: dict[Path, Inspection]
) -> Inspection:
    """Return the cached inspection if no file has changed. A new one is added to `to_cache`, by its file."""
    try:
        check_file_type(path)
    except InputError as error:
        return Inspection(file_problem=str(error))
    options = check_options.model_dump(mode="json")
    key = digest(file_stamp(path.absolute()), path.resolve(), options, code_digest("sources/*.py"), export_service.code)
    folder = export_service.cache.root / f"inspection-{key}"
    with suppress(OSError, ValueError):
        found = Inspection.model_validate_json((folder / _INSPECTION).read_bytes())
        if found.stamp == file_stamp(*map(Path, found.files)):
            os.utime(folder)  # `trtmatrix clean` goes by this.
            return found

    from trtmatrix.sources.tasks import inspect_file

    with export_service.onnx_worker() as worker:
        request = {"path": str(path.absolute()), "shown_as": str(path), "check_options": options}
        reply = worker.call(inspect_file, TASK_SECONDS, **request)
    if reply.ending == "lost":
        raise HostError(f"{path} could not be read: {reply.message}", advice="Run the command again.", log=reply.log)
    if reply.out_of_memory:
        return Inspection(file_problem=f"{path} takes more memory to parse than a worker may use; see --memory.")
    if reply.ending != "reply":
        return Inspection(file_problem=f"{path} cannot be parsed as an ONNX model: {reply.message.rstrip('.')}.")
    found = to_cache[folder / _INSPECTION] = Inspection(**reply.value)
    return found


def _precision(wanted: Precision | None, own: Precision) -> tuple[Precision, tuple[str, ...]]:
    """Weakly typed releases refuse a reduced-precision graph unless the matching flag is set, which is no bug."""
    if own == "int8" and wanted in ("fp16", "bf16"):
        return own, (f"Not applied: {wanted}. A quantized graph is built with int8 alone.",)
    if own != "int8" and wanted == "int8":
        return own, ("Not applied: int8. The graph has no Q/DQ nodes, and calibration is not checked.",)
    return (wanted if wanted and (own == "fp32" or wanted in ("fp16", "bf16")) else own), ()

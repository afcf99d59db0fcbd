"""How a user's file becomes an export. The file is never copied, and only a worker parses it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trtmatrix.enums import Outcome, Precision, Stage
from trtmatrix.environments import host_errors
from trtmatrix.errors import HostError, InputError
from trtmatrix.export.manifest import FP16_MODEL, FP16_RECORD, Export, Manifest, Workload
from trtmatrix.export.service import TASK_SECONDS, ExportService
from trtmatrix.files import code_digest, digest, file_stamp, write_atomically
from trtmatrix.graph.file_type import check_file_type
from trtmatrix.sources import file_tasks
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.sources.file_tasks import Inspection, Scope
from trtmatrix.store.records import ExportInfo, ModelId
from trtmatrix.verdict.attempt import Attempt

if TYPE_CHECKING:
    import numpy as np

#: How long ONNX Runtime may spend on a model that every target's parser refuses.
REFUSED_MODEL_SECONDS = 10

_INSPECTION = "inspection.json"
#: A model of this size is read and fingerprinted in a few milliseconds.
_TRIVIAL_BYTES = 1 << 20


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

    def for_parser(self, export_service: ExportService) -> Export:
        options, found = self.check_options, self.inspection
        workload = Workload(
            graph=found.stamp,
            data="",
            nodes=0,
            operators=found.operators,
            ports=(),
            graph_precision=found.precision,
            **options.model_dump(include={"precision", "settings", "timeout"}, exclude_none=True),
        )
        facts = ExportInfo(verdict=Attempt(outcome=Outcome.PASS, stage=Stage.EXPORT))
        model = str(self.path)
        manifest = Manifest(label=self.label, facts=facts, workload=workload, model=model)
        if options.precision != "fp16" or found.precision == "fp16":
            # The folder stays empty. A container is given its parent, as it is for the other exports.
            export_service.cache.root.mkdir(parents=True, exist_ok=True)
            fp16_model = model if options.precision == "fp16" else None
            return Export(export_service.cache.root / "none", manifest.model_copy(update={"fp16_model": fp16_model}))

        def convert(folder: Path) -> Manifest:
            with export_service.onnx_worker() as worker:
                reply = worker.call(file_tasks.convert_file, TASK_SECONDS, folder=str(folder), path=model)
            if reply.ending != "reply":
                raise host_errors.as_error(host_errors.verdict_without_reply(reply), "the conversion to FP16 failed")
            return manifest.model_copy(
                update={"fp16_problem": reply.value} if reply.value else {"fp16_model": FP16_MODEL}
            )

        return export_service.get_or_create(self.label, self._key("parser"), convert)

    def make(self, export_service: ExportService, reach: Stage = Stage.COMPARE) -> Export:
        """If every parser refuses the model, its own faults are still looked for, but not for long."""
        scope, seconds = self._work(reach)

        def fill(folder: Path) -> Manifest:
            if converted := export_service.find(self.label, self._key("parser")):
                _link_fp16_files(converted.folder, folder)
            options = self.check_options.model_dump(mode="json")
            request = {"path": str(self.path), "check_options": options, "scope": scope, "is_refused": bool(seconds)}
            return export_service.finalize(self.label, folder, file_tasks.export_file, TASK_SECONDS, seconds, **request)

        return export_service.get_or_create(self.label, self._key(scope, seconds), fill)

    def find(self, export_service: ExportService, reach: Stage) -> Export | None:
        try:
            return export_service.find(self.label, self._key(*self._work(reach)))
        except OSError:  # `make` reports the missing file.
            return None

    def is_trivial(self, reach: Stage) -> bool:
        return self._work(reach)[0] == "graph" and self.inspection.size <= _TRIVIAL_BYTES

    def _work(self, reach: Stage) -> tuple[Scope, float | None]:
        """Return what to find out, and the time limit for that. An overflow in FP16 is found from the reference."""
        seconds = REFUSED_MODEL_SECONDS if reach is Stage.PARSE else None
        if reach is Stage.COMPARE or self.check_options.precision == "fp16":
            return "reference", seconds
        return ("sizes", seconds) if self.inspection.needs_samples else ("graph", None)

    def _key(self, *work: object) -> object:
        return [file_stamp(*self.files), self.check_options.model_dump(mode="json"), code_digest("sources/*.py"), work]


def _link_fp16_files(source: Path, destination: Path) -> None:
    """The record comes last, since it says that the graph is there."""
    with suppress(OSError):
        for path in (*source.glob(f"{FP16_MODEL}*"), source / FP16_RECORD):
            os.link(path, destination / path.name)
        return
    for path in destination.iterdir():  # Converting again would write through the links.
        path.unlink()


def file_sources(
    paths: Sequence[Path], check_options: CheckOptions, export_service: ExportService, *, needs_inputs: bool = True
) -> list[FileSource]:
    """Validate each file and the options for it. Raises InputError, with a line for each file that is refused."""
    paths = list({path.absolute(): path for path in paths}.values())
    sources, problems = [], []
    to_cache: dict[Path, Inspection] = {}
    for path, name in zip(paths, case_names(paths), strict=True):
        found = _inspect(path, check_options, export_service, to_cache)
        if found.options_problem and needs_inputs:
            problems.append(found.options_problem if len(paths) == 1 else f"{path}: {found.options_problem}")
        elif found.file_problem:
            problems.append(found.file_problem)
        else:
            precision, remarks = build_precision(check_options.precision, found.precision)
            options = check_options.model_copy(update={"precision": precision})
            sources.append(FileSource(ModelId(case=name, precision=precision), options, found, remarks))
    if problems:
        raise InputError("\n".join(problems))
    for file, found in to_cache.items():  # A refused command leaves nothing behind.
        if not found.options_problem:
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

    with export_service.control.working_on(str(path), "reading it"), export_service.onnx_worker() as worker:
        request = {"path": str(path.absolute()), "shown_as": str(path), "check_options": options}
        reply = worker.call(file_tasks.inspect_file, TASK_SECONDS, **request)
    if reply.ending == "lost":
        raise HostError(f"{path} could not be read: {reply.message}", advice="Run the command again.", log=reply.log)
    if reply.out_of_memory:
        return Inspection(file_problem=f"{path} takes more memory to parse than a worker may use; see --memory.")
    if reply.ending != "reply":
        return Inspection(file_problem=f"{path} cannot be parsed as an ONNX model: {reply.message.rstrip('.')}.")
    found = to_cache[folder / _INSPECTION] = Inspection(**reply.value)
    return found


def build_precision(wanted: Precision | None, own: Precision) -> tuple[Precision, tuple[str, ...]]:
    """Weakly typed releases refuse a reduced-precision graph unless the matching flag is set, which is no bug."""
    if own == "int8" and wanted in ("fp16", "bf16"):
        return own, (f"Not applied: {wanted}. A quantized graph is built with int8 alone.",)
    if own != "int8" and wanted == "int8":
        return own, ("Not applied: int8. The graph has no Q/DQ nodes, and calibration is not checked.",)
    return (wanted if wanted and (own == "fp32" or wanted in ("fp16", "bf16")) else own), ()

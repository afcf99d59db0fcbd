"""How a user's file becomes an export. The file is read where it lies, and never copied."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from trtmatrix.enums import Precision
from trtmatrix.errors import InputError
from trtmatrix.export.manifest import Export
from trtmatrix.export.service import ExportService
from trtmatrix.files import code_digest
from trtmatrix.graph import queries
from trtmatrix.graph.validate import case_names, validate_model
from trtmatrix.sources.check_options import CheckOptions
from trtmatrix.sources.input_hints import describe_inputs
from trtmatrix.sources.user_inputs import read_input_spec
from trtmatrix.store.records import ModelId


@dataclass(frozen=True)
class FileSource:
    label: ModelId
    path: Path
    check_options: CheckOptions
    #: Every file that the export depends on.
    files: tuple[Path, ...]
    operators: tuple[str, ...]
    #: The declared type of each output, if it is a tensor.
    outputs: dict[str, np.dtype[Any] | None]
    #: Wishes that could not be honoured, in sentences.
    remarks: tuple[str, ...] = ()

    def make(self, export_service: ExportService) -> Export:
        check_options = self.check_options.model_dump(mode="json")
        # Reading gigabytes to find that nothing changed would take longer than the check. Results go by content.
        stamps = [(path, (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path in self.files]
        function = "trtmatrix.sources.tasks:export_file"
        return export_service.cached(
            self.label,
            [stamps, check_options, code_digest("sources/*.py")],
            lambda folder: export_service.finalize(
                self.label, folder, function, path=str(self.path), check_options=check_options
            ),
        )


def file_sources(paths: Sequence[Path], check_options: CheckOptions) -> list[FileSource]:
    """Vet each file and hold the wishes against it. Raises InputError, with a line for each file that is refused."""
    paths = list({path.absolute(): path for path in paths}.values())
    model_sources, problems = [], []
    for path, name in zip(paths, case_names(paths), strict=True):
        try:
            model_sources.append(_model_source(path, name, check_options, alone=len(paths) == 1))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    return model_sources


def _model_source(path: Path, name: str, check_options: CheckOptions, *, alone: bool) -> FileSource:
    validated = validate_model(path)
    try:
        read_input_spec(describe_inputs(validated.model), check_options)
    except InputError as error:
        raise (error if alone else InputError(f"{path}: {error}")) from None
    operators = tuple(queries.operators(validated.model))
    is_quantized = not {"QuantizeLinear", "DequantizeLinear"}.isdisjoint(operators)
    precision, remarks = _precision(
        check_options.precision, "int8" if is_quantized else queries.own_precision(validated.model)
    )
    files = (
        validated.path,
        *validated.weight_files,
        *map(Path, (*check_options.inputs, *check_options.raw_inputs.values())),
    )
    check_options = check_options.model_copy(update={"precision": precision})
    types = {value.name: value.type.tensor_type.elem_type for value in validated.model.graph.output}
    outputs = {output: helper.tensor_dtype_to_np_dtype(kind) if kind else None for output, kind in types.items()}
    return FileSource(
        ModelId(case=name, precision=precision), validated.path, check_options, files, operators, outputs, remarks
    )


def _precision(wanted: Precision | None, own: Precision) -> tuple[Precision, tuple[str, ...]]:
    """Weakly typed releases refuse a reduced graph unless the matching flag is set, and that is no finding."""
    if own == "int8" and wanted in ("fp16", "bf16"):
        return own, (f"Not honoured: {wanted}. A quantized graph is built with int8 alone.",)
    if own != "int8" and wanted == "int8":
        return own, ("Not honoured: int8. The graph has no Q/DQ nodes, and calibration is not checked.",)
    return (wanted if wanted and (own == "fp32" or wanted in ("fp16", "bf16")) else own), ()
